// Package silt embeds the silt daemon, which keeps Delta Lake tables equal to
// the databases that feed a Kafka cluster.
package silt

import (
	"context"
	"log/slog"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/pipeline"
)

// Run does what `silt run` does: it keeps the configured tables up to date,
// exactly once, and serves HTTP if that is configured. It validates cfg and
// fills in its defaults, and logs to [slog.Default].
//
// When ctx ends, Run commits what it has read and returns nil. It returns an
// error only if it cannot start. A table that stops is logged, and the others go on.
//
// Run sizes its buffers by cfg.Memory. It leaves signals, and the garbage
// collector's memory limit, to the program that calls it.
func Run(ctx context.Context, cfg *config.Config) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	return pipeline.Serve(ctx, cfg, pipeline.Options{Logger: slog.Default()})
}
