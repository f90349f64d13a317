package pipeline

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/silt/silt/config"
)

// How the memory budget is divided. The rest is for the copies that a commit
// makes of its batch, for indexes and snapshots, and for the garbage collector.
const (
	fetchShare      = 8        // an eighth for fetched records
	batchShare      = 4        // a quarter for decoded changes
	committerMemory = 32 << 20 // one commit at a time for each so many bytes
)

// Memory is the budget of the process in bytes: the configured one, else three
// quarters of the container's limit, else half the machine's memory up to 4 GiB.
func Memory(cfg *config.Config) int64 {
	if cfg.Memory > 0 {
		return int64(cfg.Memory)
	}
	machine, err := memlimit.FromSystem()
	if err != nil {
		machine = 2 << 30
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit < machine {
		return int64(limit / 4 * 3)
	}
	return int64(min(machine/2, 4<<30))
}

// gcPercent is how far the heap may grow past what is live. Nearly all of it is
// columns with no pointers, so a collection is cheap, and Go's 100 would only cost memory.
const gcPercent = 65

// LimitHeap has Go's garbage collector keep the process small and within its budget,
// unless GOMEMLIMIT or GOGC says otherwise. It returns a function that undoes that.
func LimitHeap(cfg *config.Config) (restore func()) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	// The program's own text is resident too, and the runtime does not count it.
	const text = 32 << 20
	memory := Memory(cfg)
	limit, percent := debug.SetMemoryLimit(max(memory-text, memory/4*3)), debug.SetGCPercent(gcPercent)
	if os.Getenv("GOGC") != "" {
		debug.SetGCPercent(percent)
	}
	return func() {
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(percent)
	}
}
