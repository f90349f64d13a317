package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/silt/silt/internal/status"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Long:    "Prints silt's version, the Go that built it, and its platform.",
		Example: "  silt version",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "silt %s (%s, %s/%s)\n", status.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
