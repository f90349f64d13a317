package main

import (
	"context"
	"log"
	"path/filepath"
	"strings"

	"github.com/silt/silt/bench/workload"
	"github.com/silt/silt/e2e/servers"
)

// A task is the argument of peers/run.py.
type task struct {
	Kind, Peer, Dir, Jars string
	Base                  string // a folder of Parquet files with the table's first rows
	Key                   []string
	Sources               string `json:",omitempty"`
	Broker, Topic         string `json:",omitempty"`
	From, To              []int64
}

// peers returns those of the chosen peers that are installed.
func peers() (names []string) {
	for name := range strings.SplitSeq(*peersFlag, ",") {
		_, err := servers.Installed("peers")
		if err == nil && name == "Spark" {
			_, err = servers.Installed("spark")
		}
		if name != "" && err != nil {
			log.Printf("%s is missing, and is left out: %v", name, err)
		} else if name != "" {
			names = append(names, name)
		}
	}
	return names
}

func sparkJars() string {
	dir, _ := servers.Installed("spark") // only Spark needs it, and peers has checked
	return filepath.Join(dir, "lib")
}

// runPeer returns the seconds that a peer timed, once its table has proved right.
func (l *lab) runPeer(ctx context.Context, t task, want workload.Digest) ([]float64, error) {
	dir, remove := l.scratch()
	defer remove()
	t.Dir, t.Jars = dir, sparkJars()
	var answer struct {
		Seconds []float64
		Table   string
	}
	if err := python(ctx, "peers", "run.py", toJSON(t), &answer); err != nil {
		return nil, err
	}
	return answer.Seconds, check(ctx, answer.Table, want)
}
