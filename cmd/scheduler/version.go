package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/workers/executable"
)

func versionLine() string {
	return fmt.Sprintf("scheduler %s %s %s\n", executable.Version(), executable.Platform(), runtime.Version())
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the program's version", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *asJSON {
			return printJSON(os.Stdout, map[string]string{"version": executable.Version(), "platform": executable.Platform(), "go": runtime.Version()})
		}
		_, err := fmt.Print(versionLine())
		return err
	}
	return cmd
}
