package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/silt/silt/bench/internal/workload"
)

// A shape is one case of bench/merge, as its results.json has it.
type shape struct {
	Name      string `json:"name"`
	Table     string `json:"table"`
	Source    string `json:"source"`
	On        string `json:"on"`
	Clauses   string `json:"clauses"`
	Revised   string `json:"revised"`
	RowsAfter int64  `json:"rows_after"`
	Inserted  int64  `json:"inserted"`
	Updated   int64  `json:"updated"`
	Plans     []struct {
		Millis float64 `json:"ms"`
	} `json:"plans"`
}

func mergeShapes(ctx context.Context, l *lab) error {
	dir, remove := l.scratch()
	defer remove()
	shapes, err := l.siltShapes(ctx, dir)
	if err != nil {
		return err
	}
	best := slices.Repeat([]float64{math.Inf(1)}, len(shapes))
	for _, s := range shapes {
		l.results.add("shapes", s.Name, "silt, ms", s.Plans[0].Millis)
	}
	for _, peer := range peers() {
		if peer != "Spark" && peer != "deltalake" {
			continue
		}
		millis, err := l.peerShapes(ctx, peer, shapes)
		if err != nil {
			return fmt.Errorf("%s: %w", peer, err)
		}
		for i, s := range shapes {
			best[i] = min(best[i], millis[i])
			l.results.add("shapes", s.Name, peer+", ms", millis[i])
		}
	}
	if math.IsInf(best[0], 1) {
		return nil
	}
	const column = "silt is faster than the better by"
	var logs float64
	for i, s := range shapes {
		l.results.add("shapes", s.Name, column, best[i]/s.Plans[0].Millis)
		logs += math.Log(best[i] / s.Plans[0].Millis)
	}
	l.results.add("shapes", "Geometric mean", column, math.Exp(logs/float64(len(shapes))))
	return nil
}

func (l *lab) siltShapes(ctx context.Context, dir string) (shapes []shape, err error) {
	program, err := l.program(ctx, "./bench/merge")
	if err != nil {
		return nil, err
	}
	rows := fmt.Sprint(*rowsFlag)
	if _, err := output(exec.CommandContext(ctx, program, "-dir", dir, "-rows", rows, "-runs", "3", "-chosen", "-cases", `_f\d`)); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, rows, "results.json"))
	if err != nil {
		return nil, err
	}
	return shapes, json.Unmarshal(text, &shapes)
}

func (l *lab) peerShapes(ctx context.Context, peer string, shapes []shape) (millis []float64, err error) {
	dir, remove := l.scratch()
	defer remove()
	var answers []struct {
		Seconds float64
		Table   string
	}
	if err := python(ctx, "peers", "shapes.py", toJSON(settings{"Peer": peer, "Dir": dir, "Jars": sparkJars(), "Cases": shapes}), &answers); err != nil {
		return nil, err
	}
	for i, s := range shapes {
		want := workload.Digest{Select: "count(*), count(*) filter (" + s.Revised + ")", Want: []int64{s.RowsAfter, s.Inserted + s.Updated}}
		if err := check(ctx, deltaTable(answers[i].Table), want); err != nil {
			return nil, fmt.Errorf("%s: %w", s.Name, err)
		}
		millis = append(millis, answers[i].Seconds*1000)
	}
	return millis, nil
}
