package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/status"
)

// The exit codes.
const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// commands holds a constructor for each command; each file adds its own from
// init. A fresh tree for every execution keeps flags apart in tests.
var commands []func() *cobra.Command

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "silt",
		Short: "Keep Delta Lake tables equal to the databases that feed Kafka",
		Long: `silt reads change data capture from Kafka and applies it to Delta Lake tables, exactly once.

Results go to standard output, logs and progress to standard error.
Exit 0 is success, 1 a failure, and 2 a mistake in the command or the config.`,
		Example: `  silt demo                            # see it work, with nothing installed
  silt init --brokers localhost:9092   # write silt.yaml from the broker's topics
  silt check                           # test it, and preview the tables
  silt run                             # start the daemon`,
		Version:       status.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("silt {{.Version}}\n")
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// execute runs one command line and returns the exit code.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// What fails before a command starts is a mistake in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	_, _ = fmt.Fprintf(stderr, "silt: %v\n", err)
	if _, ok := errors.AsType[*config.Error](err); ok {
		return exitUsage
	}
	if _, ok := errors.AsType[usageError](err); ok || !started {
		_, _ = fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

type usageError struct{ error }

// usagef returns an error that exits with exitUsage.
func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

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
	_ = cmd.MarkFlagFilename("config", "yaml", "yml", "json") // fails only if there is no such flag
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

// isTerminal reports whether a command's input or output is a terminal.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
