// Command merge measures the merge engine and its planner. Each case runs as the
// planner chooses and with each plan forced, and must give the right row counts.
//
// It leaves its tables, its sources as Parquet and results.json in -dir, so that
// later runs and other engines can use the same data.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime/pprof"
)

type bench struct {
	dir                       string
	rows                      int64
	runs                      int
	cases                     *regexp.Regexp
	chosenOnly, cold, verbose bool
}

func main() {
	var b bench
	flag.Int64Var(&b.rows, "rows", 10_000_000, "rows in each table; the planner's cases merge a thousandth as many")
	flag.IntVar(&b.runs, "runs", 7, "timed runs of each plan")
	flag.StringVar(&b.dir, "dir", filepath.Join(os.TempDir(), "silt-merge-bench"), "where tables are built, and kept")
	flag.BoolVar(&b.chosenOnly, "chosen", false, "run only the plan that the planner chooses")
	flag.BoolVar(&b.cold, "cold", false, "count the loading of indexes and deletion vectors, as a new process must")
	flag.BoolVar(&b.verbose, "v", false, "print each plan's EXPLAIN ANALYZE")
	cases := flag.String("cases", "", "run only the cases whose names match this regular expression")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()
	if err := b.main(*cases, *profile); err != nil {
		log.Fatal(err)
	}
}

func (b bench) main(cases, profile string) (err error) {
	if b.rows < 10_000 || b.runs < 1 {
		return errors.New("-rows must be at least 10000, and -runs at least 1")
	}
	if b.cases, err = regexp.Compile(cases); err != nil {
		return err
	}
	if b.dir, err = filepath.Abs(filepath.Join(b.dir, fmt.Sprint(b.rows))); err != nil {
		return err
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	results, err := b.run(context.Background())
	if err != nil {
		return err
	}
	fmt.Println(report(results))
	text, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, "results.json"), text, 0o644)
}

func (b bench) run(ctx context.Context) (results []*result, err error) {
	for _, s := range scenarios(b.rows / 1000) {
		if !b.cases.MatchString(s.name) {
			continue
		}
		r, err := b.measure(ctx, s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		line := r.Name + ":"
		for _, t := range r.Plans {
			line += fmt.Sprintf("  %s %.1f ms (finding %.1f, CPU %.1f)", t.Plan, t.Millis, t.FindingMs, t.CPUMs)
		}
		log.Print(line)
		results = append(results, r)
	}
	if results == nil {
		return nil, errors.New("no case matches -cases")
	}
	return results, nil
}
