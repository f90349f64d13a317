package pipeline

import (
	"context"
	"slices"
	"sync"

	"github.com/silt/silt/internal/status"
)

// A budget bounds the changes that all tables hold between fetch and commit.
//
// Three quarters are shared. Once open batches take half of that, the largest
// is told to commit, and once it is spent, tables wait their turn to decode
// more. The last quarter is split into floors: a table that holds less than its
// floor never waits, so a busy or stuck table cannot starve a quiet one.
type budget struct {
	limit   int64
	process int64 // the whole memory budget, for the status
	status  *status.Registry

	mu       sync.Mutex
	accounts map[*account]struct{}
	used     int64
	unasked  int64 // bytes of open batches that have not been told to commit
	waiting  []*account
}

// An account is one session's part of the budget.
type account struct {
	b *budget
	// flush is signalled when the open batch should commit to free memory.
	flush chan struct{}
	// floor is a floor above the usual one, for a table that cannot always commit when asked.
	floor int64

	held, open int64
	asked      bool
	wants      int64
	granted    chan struct{}
}

func newBudget(limit, process int64, s *status.Registry) *budget {
	s.SetMemory(0, process)
	return &budget{limit: limit, process: process, status: s, accounts: map[*account]struct{}{}}
}

func (b *budget) open(floor int64) *account {
	a := &account{b: b, floor: floor, flush: make(chan struct{}, 1), granted: make(chan struct{}, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts[a] = struct{}{}
	return a
}

func (b *budget) floor() int64 { return b.limit / 4 / int64(max(len(b.accounts), 1)) }

// pieceBytes is how much of a fetch to decode at once.
func (a *account) pieceBytes() int {
	a.b.mu.Lock()
	defer a.b.mu.Unlock()
	return int(min(max(a.b.floor(), 64<<10), 2<<20))
}

// reserve waits until the account may take n more bytes. One record may be
// larger than the whole budget, so it is what is already held that counts.
func (a *account) reserve(ctx context.Context, n int64) error {
	a.b.mu.Lock()
	a.wants = n
	a.b.waiting = append(a.b.waiting, a)
	a.b.grant()
	a.b.mu.Unlock()
	select {
	case <-a.granted:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// grant admits those who may go on, first come first served.
func (b *budget) grant() {
	floor := b.floor()
	b.waiting = slices.DeleteFunc(b.waiting, func(a *account) bool {
		if b.used >= b.limit/4*3 && a.held > max(floor, a.floor) {
			return false
		}
		a.held += a.wants
		b.used += a.wants
		a.granted <- struct{}{}
		return true
	})
	b.status.SetMemory(b.used, b.process)
}

// adjust changes what the account holds by delta, and says how much of it is
// now in the open batch. A batch that shrinks has been cut.
func (a *account) adjust(delta, open int64) {
	b := a.b
	b.mu.Lock()
	defer b.mu.Unlock()
	if !a.asked {
		b.unasked -= a.open
	}
	if a.asked = a.asked && open >= a.open; !a.asked {
		b.unasked += open
	}
	a.held, a.open = a.held+delta, open
	b.used += delta
	for b.unasked > b.limit/8*3 {
		b.askLargest()
	}
	b.grant()
}

func (b *budget) askLargest() {
	var largest *account
	for a := range b.accounts {
		if !a.asked && (largest == nil || a.open > largest.open) {
			largest = a
		}
	}
	largest.asked = true
	b.unasked -= largest.open
	signal(largest.flush)
}

// close gives everything back. No other call on the account is under way.
func (a *account) close() {
	b := a.b
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.accounts, a)
	b.waiting = slices.DeleteFunc(b.waiting, func(w *account) bool { return w == a })
	if b.used -= a.held; !a.asked {
		b.unasked -= a.open
	}
	b.grant()
}
