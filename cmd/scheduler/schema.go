package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
)

func schemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "schema tasks|config", Short: "Print a JSON Schema, with which editors complete and check a file",
		Long: `Schema prints the JSON Schema of a tasks file, or of a configuration. An editor with
a YAML language server uses it for a file that begins with this line:

  # yaml-language-server: $schema=tasks.schema.json`,
		Example: "  scheduler schema tasks >tasks.schema.json",
		Args:    wantArgs(1, 1, `"tasks" or "config"`), ValidArgs: []string{"tasks", "config"},
	}
	cmd.Flags().Bool("json", false, "has no effect: a schema is JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		schema, known := map[string]func() string{"tasks": tasksfile.Schema, "config": config.Schema}[args[0]]
		if !known {
			return fmt.Errorf(`there is no schema %q; give "tasks" or "config"`, args[0])
		}
		_, err := fmt.Print(schema())
		return err
	}
	return cmd
}
