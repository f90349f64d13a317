package main

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/silt/silt/config"
)

const defaultConfigFile = "silt.yaml"

// configFlags are the flags by which a command gets its config.
type configFlags struct {
	path      string
	warehouse string
	overrides []string
}

// addConfigFlags gives cmd the flags -c and --set.
func addConfigFlags(cmd *cobra.Command) *configFlags {
	var f configFlags
	cmd.Flags().StringVarP(&f.path, "config", "c", "", "the config `file` (default $SILT_CONFIG, or "+defaultConfigFile+")")
	cmd.Flags().StringArrayVar(&f.overrides, "set", nil, "override a config key, as `key=value`; may be repeated")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json") // these fail only if there is no such flag
	_ = cmd.RegisterFlagCompletionFunc("set", completeSettings)
	if strings.Contains(cmd.Use, "TABLE") {
		cmd.ValidArgsFunction = f.completeTables
	}
	return &f
}

// withWarehouse also gives cmd the flag -w, with which it needs no config file.
func (f *configFlags) withWarehouse(cmd *cobra.Command) *configFlags {
	cmd.Flags().StringVarP(&f.warehouse, "warehouse", "w", "", "the `folder` or URL that holds the tables, in place of the config's")
	return f
}

// load reads and validates the config, afresh at each call.
func (f *configFlags) load() (*config.Config, error) {
	var overrides []string
	if f.warehouse != "" {
		overrides = append(overrides, "warehouse="+f.warehouse)
	}
	overrides = append(overrides, f.overrides...)
	path := f.path
	if path == "" {
		path = os.Getenv("SILT_CONFIG")
	}
	if path != "" {
		return config.Load(path, overrides...)
	}
	if _, err := os.Stat(defaultConfigFile); !errors.Is(err, fs.ErrNotExist) {
		return config.Load(defaultConfigFile, overrides...)
	}
	if len(overrides) == 0 && os.Getenv("SILT_WAREHOUSE") == "" {
		return nil, usagef("there is no %s here: name a config with -c, or write one with 'silt init'", defaultConfigFile)
	}
	return config.Load("", overrides...)
}

// newLogger returns a logger that writes to the command's standard error.
func newLogger(cmd *cobra.Command, c config.Log) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(c.Level)) // validated; unset means info
	options := &slog.HandlerOptions{Level: level}
	if c.Format == "json" {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}
