// Package fanout runs numbered tasks side by side.
package fanout

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each calls task for 0 to n-1, at most limit at a time, and returns the first
// error. That error ends the context of the others, and no more are started.
func Each(ctx context.Context, n, limit int, task func(ctx context.Context, i int) error) error {
	if n == 1 {
		return task(ctx, 0)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return task(ctx, i)
		})
	}
	return group.Wait()
}
