package pipeline

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silt/silt/internal/status"
)

func TestBudgetFlushesTheLargestAndSparesTheQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1200, 0, status.New())
		large, small, quiet := b.open(0), b.open(0), b.open(0)
		large.adjust(300, 300)
		small.adjust(100, 100)
		if len(large.flush) > 0 {
			t.Error("a flush was asked for with memory to spare")
		}
		small.adjust(100, 200)
		if len(large.flush) != 1 || len(small.flush) != 0 {
			t.Error("the largest batch, and only it, should flush")
		}

		large.adjust(500, 0) // cut, and stuck in its commit
		var admitted bool
		go func() { admitted = small.reserve(t.Context(), 10) == nil }()
		must(t, quiet.reserve(t.Context(), 10))
		if synctest.Wait(); admitted {
			t.Error("a table above its floor went on with the budget spent")
		}
		large.close()
		if synctest.Wait(); !admitted || b.used != 220 {
			t.Errorf("admitted is %t with %d used, want true with 220", admitted, b.used)
		}
	})
}

func TestAHungHolderLosesItsPlaceInTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, began := make(gate, 1), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go g.do(ctx, func() error { <-ctx.Done(); return nil }) //nolint:errcheck // it returns nil
		synctest.Wait()
		must(t, g.do(ctx, func() error { return nil }))
		if waited := time.Since(began); waited != gateLease {
			t.Errorf("waited %s, want %s", waited, gateLease)
		}
	})
}
