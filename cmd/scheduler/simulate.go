package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/tools/sim"
)

func simulateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "simulate FILE | --history",
		Short: "Replay a scenario, or a service's history with more or fewer machines",
		Long: `Simulate replays a scenario of commits, machines and results through the planner
that the service uses, and prints what it starts in each round. Nothing is run.

With --history it replays the commits, durations and failures of a service's store
with more or fewer machines, and reports the wait for a result and for a culprit,
and how busy the machines are. The service may be running.`,
		Args: cobra.MaximumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, which for a scenario includes every decision")
	noJobs := cmd.Flags().Bool("no-jobs", false, "leave out the jobs, of which large scenarios have many")
	history := addHistoryFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if history.enabled == (len(args) == 1) {
			return errors.New("give a scenario's FILE, or --history")
		}
		if history.enabled {
			return history.compare(signalContext(cmd.Context()), *asJSON)
		}
		if stray := slices.IndexFunc(historyFlagNames(), cmd.Flags().Changed); stray >= 0 {
			return fmt.Errorf("--%s is for --history", historyFlagNames()[stray])
		}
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
