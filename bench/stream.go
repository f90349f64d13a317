package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/silt/silt/bench/internal/workload"
	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/pipeline"
)

// turnover is how many events, per row of the table, replace it twice: 85% of
// them retire a row.
const turnover = 2.4

// A race is one workload, run by silt and the floor in turn.
type race struct {
	*lab
	*topic
	results   string // the table of results
	label     string
	warehouse string  // silt's, as it was after the snapshot
	from      []int64 // the offsets after the snapshot
	events    int     // since the snapshot
	remove    func()
}

// newRace produces a snapshot, and times silt and the floor on it.
func (l *lab) newRace(ctx context.Context, results string, spec workload.Spec, runs int) (*race, error) {
	t, err := l.newTopic(ctx, workload.New(spec))
	if err != nil {
		return nil, err
	}
	r := &race{lab: l, topic: t, results: results, label: fmt.Sprintf("%s, %s rows", spec, count(spec.Rows)), from: make([]int64, partitions), events: spec.Rows}
	r.warehouse, r.remove = l.scratch()
	if err := t.produce(ctx, spec.Rows, t.Snapshot); err != nil {
		return nil, err
	}
	if runs == 0 {
		_, err = l.catchUp(ctx, t, r.warehouse, trial{})
	} else {
		var last string
		if last, err = r.heats(ctx, "Snapshot: "+r.label, runs); err == nil {
			r.warehouse = last
		}
	}
	r.from, r.events = slices.Clone(t.ends), 0
	return r, err
}

func (r *race) close(ctx context.Context) {
	r.topic.close(ctx)
	r.remove()
}

// extend produces changes until there are so many since the snapshot.
func (r *race) extend(ctx context.Context, events int) error {
	more := events - r.events
	r.events = events
	return r.produce(ctx, more, r.Change)
}

// first times silt and the floor on changes too few to wear the table out.
func (r *race) first(ctx context.Context, runs int) error {
	if err := r.extend(ctx, r.Rows*3/10); err != nil {
		return err
	}
	_, err := r.heats(ctx, "First changes: "+r.label, runs)
	return err
}

// steady times silt and the floor on changes that replace the table twice.
func (r *race) steady(ctx context.Context, runs int) (warehouse string, err error) {
	if err := r.extend(ctx, int(turnover*float64(r.Rows))); err != nil {
		return "", err
	}
	return r.heats(ctx, "Steady state: "+r.label, runs)
}

func (r *race) rate(u usage) float64 { return float64(r.events) / u.wall.Seconds() / 1000 }

// heats alternates the floor and silt, and returns silt's last warehouse.
func (r *race) heats(ctx context.Context, name string, runs int) (warehouse string, err error) {
	for range runs {
		floor, err := r.floor(ctx, r.topic, r.from, r.events)
		if err != nil {
			return "", err
		}
		broker := cpuTime(r.kafka.Brokers[0].PID())
		var silt usage
		if warehouse, silt, err = r.heat(ctx, trial{}); err != nil {
			return "", err
		}
		broker = cpuTime(r.kafka.Brokers[0].PID()) - broker
		r.record(name, silt, floor)
		r.lab.results.add(r.results, name, "Broker, cores", broker.Seconds()/silt.wall.Seconds())
	}
	return warehouse, nil
}

func (r *race) record(name string, silt, floor usage) {
	add := func(column string, v float64) { r.lab.results.add(r.results, name, column, v) }
	add("silt, K events/s", r.rate(silt))
	add("Floor, K events/s", r.rate(floor))
	add("Share of floor, %", 100*r.rate(silt)/r.rate(floor))
	add("silt, cores", silt.cpu.Seconds()/silt.wall.Seconds())
}

// heat runs silt on a copy of the warehouse, and checks the table.
func (r *race) heat(ctx context.Context, how trial) (warehouse string, u usage, err error) {
	if warehouse, err = r.copy(ctx); err != nil {
		return "", u, err
	}
	if u, err = r.catchUp(ctx, r.topic, warehouse, how); err != nil {
		return "", u, err
	}
	return warehouse, u, check(ctx, deltaTable(filepath.Join(warehouse, tableName)), r.Digest())
}

// copy returns a copy of the warehouse that goes when the race ends.
func (r *race) copy(ctx context.Context) (string, error) {
	dir, remove := r.scratch()
	others := r.remove
	r.remove = func() { others(); remove() }
	return dir, clone(ctx, r.warehouse, dir)
}

func standard(encoding workload.Encoding) workload.Spec {
	return workload.Spec{Rows: *rowsFlag, Key: workload.Integer, Encoding: encoding}
}

// streamStandard races silt and the floor on the standard table.
func streamStandard(results string, encoding workload.Encoding) func(context.Context, *lab) error {
	return func(ctx context.Context, l *lab) error {
		r, err := l.newRace(ctx, results, standard(encoding), *runsFlag)
		if err != nil {
			return err
		}
		defer r.close(ctx)
		if err := r.first(ctx, *runsFlag); err != nil {
			return err
		}
		_, err = r.steady(ctx, *runsFlag)
		return err
	}
}

// streamLatency measures delays on a table that a backlog has left due for compaction.
func streamLatency(ctx context.Context, l *lab) error {
	r, err := l.newRace(ctx, "latency", standard(workload.Avro), 0)
	if err != nil {
		return err
	}
	defer r.close(ctx)
	if err := r.extend(ctx, r.Rows/2); err != nil {
		return err
	}
	return r.latency(ctx)
}

// allocations runs the daemon in this process, where the runtime can be asked.
func (r *race) allocations(ctx context.Context) error {
	warehouse, err := r.copy(ctx)
	if err != nil {
		return err
	}
	path, err := r.configure(r.topic, warehouse, nil)
	if err != nil {
		return err
	}
	cfg, err := config.Load(path)
	if err != nil {
		return err
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if err := pipeline.Run(ctx, cfg, pipeline.Options{UntilCaughtUp: true}); err != nil {
		return err
	}
	runtime.ReadMemStats(&after)
	r.lab.results.add(r.results, "Steady state: "+r.label, "Allocations per event", float64(after.Mallocs-before.Mallocs)/float64(r.events))
	return nil
}

// streamVariants changes one thing at a time, on smaller tables.
func streamVariants(ctx context.Context, l *lab) error {
	rows := *rowsFlag
	for _, spec := range []workload.Spec{
		{Rows: rows / 5, Key: workload.Integer, Encoding: workload.Avro},
		{Rows: rows / 5, Key: workload.Integer, Encoding: workload.Avro, Skewed: true},
		{Rows: rows / 5, Key: workload.Integer, Encoding: workload.JSON, Skewed: true},
		{Rows: rows / 5, Key: workload.UUID, Encoding: workload.Avro},
		{Rows: rows / 5, Key: workload.Composite, Encoding: workload.Avro},
		{Rows: rows / 10, Key: workload.Integer, Encoding: workload.JSONSchema},
		{Rows: rows / 25, Key: workload.Integer, Encoding: workload.Avro, Wide: true},
	} {
		r, err := l.newRace(ctx, "variants", spec, 0)
		if err != nil {
			return err
		}
		if _, err = r.steady(ctx, *runsFlag); err == nil {
			err = r.allocations(ctx)
		}
		if r.close(ctx); err != nil {
			return err
		}
	}
	return streamS3(ctx, l)
}

// count writes a number of rows briefly.
func count(n int) string {
	if n >= 1_000_000 {
		return fmt.Sprintf("%gM", float64(n)/1e6)
	}
	return fmt.Sprintf("%gK", float64(n)/1e3)
}
