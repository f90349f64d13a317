package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// results are all figures measured so far. A suite replaces the tables it measures.
type results struct {
	Tables map[string]*table
	fresh  map[string]bool
}

// A table keeps its rows and columns in the order in which they were measured.
type table struct {
	Columns []string
	Rows    []*row
}

type row struct {
	Name    string
	Samples map[string][]float64 // by column; none for a peer that is missing
}

func resultsPath() string { return filepath.Join(*docsFlag, "performance.json") }

func loadResults() (*results, error) {
	r := &results{Tables: map[string]*table{}, fresh: map[string]bool{}}
	text, err := os.ReadFile(resultsPath())
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err != nil {
		return nil, err
	}
	return r, json.Unmarshal(text, &r.Tables)
}

func (r *results) save() error {
	text, err := json.Marshal(r.Tables)
	if err != nil {
		return err
	}
	lines := strings.NewReplacer(`{"Name"`, "\n"+`{"Name"`, `]},"`, `]},`+"\n"+`"`).Replace(string(text))
	return os.WriteFile(resultsPath(), []byte(lines+"\n"), 0o666)
}

// add records samples of one figure.
func (r *results) add(tableName, rowName, column string, samples ...float64) {
	if !r.fresh[tableName] {
		r.Tables[tableName], r.fresh[tableName] = new(table), true
	}
	t := r.Tables[tableName]
	if !slices.Contains(t.Columns, column) {
		t.Columns = append(t.Columns, column)
	}
	at := slices.IndexFunc(t.Rows, func(r *row) bool { return r.Name == rowName })
	if at < 0 {
		at, t.Rows = len(t.Rows), append(t.Rows, &row{rowName, map[string][]float64{}})
	}
	for _, sample := range samples {
		t.Rows[at].Samples[column] = append(t.Rows[at].Samples[column], significant(sample, 4))
	}
	log.Printf("%s | %s | %s: %s", tableName, rowName, column, cell(samples))
}

func significant(v float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', digits, 64), 64)
	return rounded
}

// quantile returns the least sample that a share q of them do not exceed.
func quantile(samples []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(int(math.Ceil(q*float64(len(sorted))))-1, 0)]
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
