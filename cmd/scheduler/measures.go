package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

func measuresCommand() *cobra.Command {
	request := &pb.ListMeasuresRequest{}
	r := newRemoteCommand(&cobra.Command{
		Use: "measures [NAME]", Short: "List the numbers that tasks report, and the commits at which they stepped", Args: wantArgs(0, 1, "at most one measure's name"),
		Example: "  scheduler measures\n  scheduler measures size --task build --points 100 --json",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Repo = r.repo
		if len(args) > 0 {
			request.Name = args[0]
		}
		found, err := r.ListMeasures(ctx, request)
		return r.show(found, err, func(t *table) { printMeasures(t, found.Measures) })
	}).withRepo()
	r.cmd.Flags().StringVar(&request.Task, "task", "", "only the measures of this `task`")
	r.cmd.Flags().Int32Var(&request.MaxPoints, "points", 0, "also print the newest `N` numbers of each measure, up to 1000")
	r.completeFlag("task", taskNames)
	return r.cmd
}

func printMeasures(t *table, measures []*pb.Measure) {
	printList(t, measures, `There is no such measure. Give a task "measures" in the tasks file.`, "MEASURE|TASK|LATEST|STATE", func(m *pb.Measure) []string {
		latest := "-"
		if m.Latest != nil {
			latest = format.Measured(m.From, m.Latest.Value)
		}
		return []string{m.Name, m.Task, latest, format.MeasureState(m)}
	})
	for _, m := range measures {
		if m.Warning != "" {
			t.row()
			t.line("warning: %s of %s: %s", m.Name, m.Task, m.Warning)
		}
		for _, step := range m.Steps {
			printStep(t, m, step)
		}
		if len(m.Points) > 0 {
			t.row()
			t.line("%s of %s:", m.Name, m.Task)
			printList(t, m.Points, "", "COMMIT|VALUE|MACHINE|ATTEMPT", func(p *pb.MeasurePoint) []string {
				return []string{shortCommit(p.Commit), format.Measured(m.From, p.Value), p.Machine, p.TaskId}
			})
		}
	}
}

func printStep(t *table, m *pb.Measure, step *pb.MeasureStep) {
	const maxCommits = 10
	place := "at"
	if len(step.Commits) > 1 {
		place = fmt.Sprintf("at one of %d commits", len(step.Commits))
	}
	t.row()
	t.line("%s of %s %s (%s of runs on %s), %s", m.Name, m.Task, format.MeasureStep(m.From, step), format.Count(int(step.Pairs), "pair"), step.Machine, place)
	for _, c := range step.Commits[max(0, len(step.Commits)-maxCommits):] {
		t.line("    %s  %s (%s)", shortCommit(c.Id), c.Subject, c.Author)
	}
}
