package pipeline

import (
	"context"
	"sync"
	"time"
)

// A gate bounds how many tables do one kind of work at once. They enter in the
// order they came.
type gate chan struct{}

// gateLease is how long a holder keeps others out. Without it, a few tables on
// hung storage would stop all the rest.
const gateLease = 30 * time.Second

func (g gate) do(ctx context.Context, work func() error) error {
	select {
	case g <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	leave := sync.OnceFunc(func() { <-g })
	defer leave()
	defer time.AfterFunc(gateLease, leave).Stop()
	return work()
}

// A broadcast wakes everyone who waits on it. The zero value is ready.
type broadcast struct {
	mu sync.Mutex
	ch chan struct{}
}

// next returns a channel that the next send closes.
func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch == nil {
		b.ch = make(chan struct{})
	}
	return b.ch
}

func (b *broadcast) send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ch != nil {
		close(b.ch)
		b.ch = nil
	}
}

// signal leaves a wake-up in ch, which has room for one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// backoff is how long to wait after so many failures in a row: 0.1 s, doubling
// to 12.8 s, less up to half so that tables and daemons fall out of step.
func backoff(failures int) time.Duration {
	wait := 100 * time.Millisecond << min(max(failures-1, 0), 7)
	// The clock is random enough, and under simulation it keeps runs alike.
	return wait - time.Duration(time.Now().UnixNano())%(wait/2)
}
