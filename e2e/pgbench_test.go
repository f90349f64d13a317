//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/silt/silt/e2e/internal/harness"
)

// pgbench_history has no key, so it is appended to: a record applied twice would
// show there, where an upsert would hide it.
const pgbenchConfig = `
warehouse: %[1]s
batch: {max_rows: 2000, max_wait: 300ms}
upkeep: {checkpoint_interval: 10}
tables:
  - {name: accounts, topic: %[2]spgbench_accounts, on_error: stop}
  - {name: branches, topic: %[2]spgbench_branches, on_error: stop}
  - {name: tellers, topic: %[2]spgbench_tellers, on_error: stop}
  - {name: history, topic: %[2]spgbench_history, on_error: stop, mode: append}
`

// Two daemons follow pgbench through a snapshot and then the stream, one onto
// disk and one onto S3, and are killed again and again.
func TestPgbench(t *testing.T) {
	t.Parallel()
	db := harness.NewSource(t)
	if out, err := db.Server.Client(t.Context(), db.Name, "pgbench", "--initialize", "--quiet").CombinedOutput(); err != nil {
		t.Fatalf("pgbench: %v\n%s", err, out)
	}
	harness.Binary(t)
	harness.Connect(t)
	stopTraffic := db.Pgbench("--client=2", "--rate=50", "--builtin=tpcb-like", "--file=testdata/churn.sql")
	capture := harness.CapturePostgres(t, db, harness.JSON, nil)

	type follower struct {
		warehouse, group string
		silt             *harness.Silt
		daemon           *harness.Daemon
	}
	followers := map[string]*follower{"disk": {warehouse: t.TempDir()}, "S3": {warehouse: harness.S3Warehouse(t)}}
	for name, f := range followers {
		f.group, f.silt = harness.Name(t), harness.NewSilt(t)
		config := fmt.Sprintf(pgbenchConfig, f.warehouse, capture.Prefix) + harness.KafkaConfig(t, f.group)
		if name == "S3" {
			config += harness.StorageConfig(harness.S3(t).Endpoint)
		}
		f.silt.Write("silt.yaml", config)
		f.daemon = f.silt.Start("run", "-c", "silt.yaml")
	}
	crashEach := func(times int) {
		for range times {
			for _, f := range followers {
				f.daemon.AwaitCommit(f.group)
				time.Sleep(rand.N(300 * time.Millisecond)) // to hit any point of the next batch
				f.daemon.Crash()
			}
		}
	}
	crashEach(3)
	capture.AwaitStreaming()
	crashEach(4)
	for _, f := range followers {
		f.daemon.AwaitCommit(f.group)
	}
	stopTraffic()
	capture.Finish()

	if len(db.Query("select 1 from pgbench_accounts where aid > 100000").Cells) == 0 ||
		len(db.Query("select 1 from generate_series(99500, 100000) n where n not in (select aid from pgbench_accounts)").Cells) == 0 {
		t.Fatal("the traffic held no insert or no delete")
	}
	for name, f := range followers {
		f.daemon.Stop()
		f.silt.Run("run", "-c", "silt.yaml", "--until-caught-up")
		want := map[string]harness.Rows{}
		for _, table := range []string{"accounts", "branches", "tellers", "history"} {
			want[f.warehouse+"/"+table] = db.Query("table pgbench_" + table)
		}
		t.Run(name, func(t *testing.T) { harness.WantTables(t, want) })
	}
}
