package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/document"
	"github.com/scheduler/scheduler/internal/sim"
)

func simulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate FILE",
		Short: "Replay a scenario through the planner",
		Long: `Simulate replays a scenario of commits, machines and results through the planner
that the service uses, and prints what it starts in each round. Nothing is run.`,
		Args: cobra.ExactArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print every decision as JSON")
	noJobs := cmd.Flags().Bool("no-jobs", false, "leave out the jobs, of which large scenarios have many")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		data, err := document.ReadFile(args[0])
		if err != nil {
			return err
		}
		scenario, err := sim.Parse(args[0], data)
		if err != nil {
			return err
		}
		outcome, err := sim.Replay(scenario, !*noJobs)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(os.Stdout, outcome)
		}
		return outcome.WriteText(os.Stdout)
	}
	return cmd
}
