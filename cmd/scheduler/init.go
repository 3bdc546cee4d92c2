package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/tools/scaffold"
)

func initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a first tasks.yaml for the current repository",
		Args:  cobra.NoArgs,
	}
	path := cmd.Flags().String("repo", ".", "a `path` in the repository's working copy")
	asJSON := cmd.Flags().Bool("json", false, "print what was written as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		origin, err := repo.Locate(cmd.Context(), *path)
		if err != nil {
			return err
		}
		if origin.WorkTree == "" {
			return fmt.Errorf("%s has no working copy to write to; run init in a clone", origin.Name)
		}
		if existing := tasksfile.Find(origin.WorkTree); existing != "" {
			return fmt.Errorf("%s already exists, and was left as it is", filepath.Join(origin.WorkTree, existing))
		}
		if err := tasksfile.CheckMisnamed(origin.WorkTree); err != nil {
			return err
		}
		content, basis := scaffold.Suggest(os.DirFS(origin.WorkTree))
		target := filepath.Join(origin.WorkTree, tasksfile.YAMLPath)
		file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		_, err = file.WriteString(content)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		switch {
		case *asJSON:
			err = printJSON(os.Stdout, map[string]string{"file": target, "based_on": basis})
		case basis == "":
			_, err = fmt.Printf("Wrote %s. Put in the command that tests the project, then: scheduler run\n", target)
		default:
			_, err = fmt.Printf("Wrote %s, going by %s. Look it over, then: scheduler run\n", target, basis)
		}
		return err
	}
	return cmd
}
