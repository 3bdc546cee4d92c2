package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/workers/agent"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// runnerCommand is the entry point of a task's Kubernetes pod. An init container calls it with --install to copy this
// program into the pod, and the task's container then runs that copy as a worker for one task.
func runnerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "runner", Short: "Run the one task of a Kubernetes pod", Args: cobra.NoArgs, Hidden: true}
	install := cmd.Flags().String("install", "", "only copy this program to a `file`")
	data := cmd.Flags().String("data", "", "`folder` for the task")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *install != "" {
			self, err := executable.Open()
			if err != nil {
				return err
			}
			return errors.Join(self.CopyTo(*install), self.Close())
		}
		o, err := agent.GuestOptions(os.Getenv)
		if err != nil {
			return err
		}
		o.Data, o.MemoryLimiter, o.Log = *data, process.ContainerMemory(), newLog(false)
		ctx := signalContext(cmd.Context())
		a, err := agent.Open(ctx, o)
		if err != nil {
			return err
		}
		_, err = a.Run(ctx)
		return errors.Join(err, a.Close())
	}
	return cmd
}
