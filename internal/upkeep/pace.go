package upkeep

import (
	"cmp"
	"sync"
	"time"
)

const defaultCPUShare = 0.25

// burst is how much unused time a Pace saves up, so that work which is due
// together need not be spread out.
const burst = 10 * time.Second

// A Pace holds compaction to a share of the time. It is safe for concurrent use.
type Pace struct {
	share float64
	mu    sync.Mutex
	until time.Time // when the work so far is paid for
}

// NewPace returns a pace for the given share, or the default if that is 0.
func NewPace(share float64) *Pace { return &Pace{share: cmp.Or(share, defaultCPUShare)} }

// Resting reports whether the share is used up for now.
func (p *Pace) Resting() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.until)
}

// charge records work from start until now. Urgent work that overran the share
// is not held against the future for long.
func (p *Pace) charge(start time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	cost := time.Duration(float64(time.Since(start)) / p.share)
	p.until = start.Add(min(max(p.until.Sub(start), -burst), burst) + cost)
}
