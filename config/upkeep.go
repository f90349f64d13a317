package config

import "time"

// Upkeep configures the housekeeping of tables.
type Upkeep struct {
	Retention          time.Duration `koanf:"retention" default:"2h" doc:"How long a replaced file stays, for readers of older versions."`
	Grace              time.Duration `koanf:"grace" default:"24h" doc:"How long a file that no commit names stays, for writers in flight."`
	LogRetention       time.Duration `koanf:"log_retention" default:"24h" doc:"How long log entries stay once a checkpoint covers them."`
	CheckpointInterval int           `koanf:"checkpoint_interval" default:"100" doc:"Commits between checkpoints."`
	CPUShare           float64       `koanf:"cpu_share" default:"0.25" doc:"The share of time that compaction may take, above 0 and up to 1."`
}

func (u Upkeep) validate(r *report, path string) {
	if u.CPUShare > 1 {
		r.add(path+".cpu_share", "is a share: give at most 1")
	}
}
