package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repowatch"
)

// validateCounts is the output of "validate --json". Tasks and Jobs are set for a tasks file, and Repos and Pools for a
// configuration.
type validateCounts struct {
	Tasks *int `json:"tasks,omitempty"`
	Jobs  *int `json:"jobs,omitempty"`
	Repos *int `json:"repos,omitempty"`
	Pools *int `json:"pools,omitempty"`
}

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Check a tasks file, a configuration or a test report",
		Long: `Validate lists every problem of a tasks file as file:line: cause, and exits with 2
if there is an error. Without FILE or --config it checks this folder's tasks file.

With --report it reads a test report as the service would, and counts its tests.`,
		Args: cobra.MaximumNArgs(1),
	}
	configFile := cmd.Flags().String("config", "", "check the service configuration `file`")
	reportFile := cmd.Flags().String("report", "", "read the test report `file`, in JUnit XML, TRX, TAP or the format of go test -json")
	asJSON := cmd.Flags().Bool("json", false, "print the counts as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		defer func() {
			if problems, ok := errors.AsType[document.Problems](err); ok && *asJSON {
				err = cmp.Or(printJSON(os.Stdout, map[string]document.Problems{"errors": problems}), err)
			}
		}()
		if cmd.Flags().Changed("report") {
			if len(args) > 0 || *configFile != "" {
				return errors.New("--report reads one file, and cannot be combined with another file or with --config")
			}
			return validateReport(*reportFile, *asJSON)
		}
		if len(args) == 0 && *configFile == "" {
			args = []string{tasksfile.Find(".")}
			if args[0] == "" {
				return cmp.Or(tasksfile.CheckMisnamed("."), errors.New("there is no "+tasksfile.YAMLPath+" here; name the file to check"))
			}
		}
		var found validateCounts
		var text string
		if *configFile != "" {
			c, err := config.Read(*configFile)
			if err != nil {
				return err
			}
			printWarnings(c.Warnings)
			found.Repos, found.Pools = new(len(c.Repos)), new(len(c.Pools))
			text += fmt.Sprintf("%s is valid: %s, %s\n", *configFile, format.Count(len(c.Repos), "repo"), format.Count(len(c.Pools), "pool"))
		}
		for _, path := range args {
			file, err := repowatch.ReadTasksFile(path, config.DefaultPool)
			if err != nil {
				return err
			}
			printWarnings(file.Warnings)
			printWarnings(file.UnmatchedPathsIn(cmd.Context(), filepath.Dir(path)))
			if file.Err != nil {
				return file.Err
			}
			found.Tasks, found.Jobs = new(len(file.File.Tasks)), new(len(file.File.Jobs))
			text += fmt.Sprintf("%s is valid: %s, %s\n", path, format.Count(*found.Tasks, "task"), format.Count(*found.Jobs, "job"))
		}
		if *asJSON {
			return printJSON(os.Stdout, found)
		}
		_, err = fmt.Print(text)
		return err
	}
	return cmd
}

func printWarnings(warnings document.Problems) {
	for _, warning := range warnings {
		warning.Cause = "warning: " + warning.Cause
		fmt.Fprintln(os.Stderr, warning)
	}
}
