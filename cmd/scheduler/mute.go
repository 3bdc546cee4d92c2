package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

func muteCommand() *cobra.Command {
	group := newRemoteCommand(&cobra.Command{Use: "mute", Short: "List, add or delete the mutes that keep tests from failing their tasks"}, listMutes).withRepo().cmd
	group.AddCommand(addMuteCommand(), deleteMuteCommand(), newRemoteCommand(&cobra.Command{Use: "list", Short: "List the mutes"}, listMutes).withRepo().cmd)
	return group
}

func listMutes(ctx context.Context, r *remoteCommand, _ []string) error {
	found, err := r.ListMutes(ctx, &pb.ListMutesRequest{Repo: r.repo})
	return r.show(found, err, func(t *table) { printMutes(t, found.Mutes) })
}

func printMutes(t *table, mutes []*pb.Mute) {
	where := taskLabels(mutes)
	printList(t, mutes, "No test is muted.", "MUTED|TASK|ADDED BY|ENDS|REASON", func(m *pb.Mute) []string {
		return []string{m.Test, where(m.Repo, cmp.Or(m.Task, "all")), m.AddedBy, format.MuteExpiry(m), m.Reason}
	})
}

func addMuteCommand() *cobra.Command {
	request := &pb.AddMuteRequest{}
	var lifetime string
	r := newRemoteCommand(&cobra.Command{
		Use: "add TEST", Short: "Mute a test", Args: wantArgs(1, 1, "one test's name"),
		Long: "A muted test runs and is recorded, but its failure does not fail its task.\n" +
			"TEST is a test's name, with or without its package, file or class. It also selects the test's subtests and parameters.",
		Example: "  scheduler mute add TestCheckout --task unit --for 3d --reason 'the payment sandbox is down'",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Test, request.Repo = args[0], r.repo
		if r.cmd.Flags().Changed("for") {
			d, err := document.ParseDuration(lifetime)
			if err != nil {
				return fmt.Errorf("--for %w", err)
			}
			request.LifetimeSeconds = d.Seconds()
		}
		added, err := r.AddMute(ctx, request)
		if err == nil && added.MatchedTests == 0 {
			printNote("warning: %q selects no known test in %s", request.Test, cmp.Or(request.Task, "any task"))
		} else if err == nil && added.MatchedTests > 1 {
			printNote("The mute covers %d tests.", added.MatchedTests)
		}
		return r.show(added, err, func(t *table) { printMutes(t, []*pb.Mute{added.Mute}) })
	}).withRepo()
	flags := r.cmd.Flags()
	flags.StringVar(&request.Task, "task", "", "mute it only in this `task`, with all its shards and variants (default: in every task)")
	flags.StringVar(&lifetime, "for", "", "end the mute after this `time`, of at most 90d (default: 7d)")
	flags.StringVar(&request.Reason, "reason", "", "a `text` that says why; it is required")
	r.completeFlag("task", taskNames)
	return r.cmd
}

func deleteMuteCommand() *cobra.Command {
	var task string
	r := newRemoteCommand(&cobra.Command{
		Use: "delete TEST", Aliases: []string{"remove", "rm"}, Short: "Delete a mute", Args: wantArgs(1, 1, "one test's name"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		all, err := r.ListMutes(ctx, &pb.ListMutesRequest{Repo: r.repo})
		if err != nil {
			return err
		}
		mutes := all.Mutes
		if r.cmd.Flags().Changed("task") {
			mutes = slices.DeleteFunc(mutes, func(m *pb.Mute) bool { return m.Task != string(spec.SuiteOf(types.TaskName(task))) })
		}
		mute, err := chooseMute(mutes, args[0])
		if err != nil {
			return err
		}
		done, err := r.DeleteMute(ctx, &pb.DeleteMuteRequest{Repo: mute.Repo, Task: mute.Task, Test: mute.Test})
		return r.show(done, err, func(t *table) { t.line("The mute of %s is deleted.", describeMute(mute)) })
	}).withRepo().completeArgs(mutedTests)
	r.cmd.Flags().StringVar(&task, "task", "", "the mute's `task`, if the test has several mutes; '' for the mute in every task")
	r.completeFlag("task", taskNames)
	return r.cmd
}

// chooseMute returns the one mute that has a text as its test or, if none has, the one whose test the text selects.
func chooseMute(mutes []*pb.Mute, text string) (*pb.Mute, error) {
	found := slices.DeleteFunc(slices.Clone(mutes), func(m *pb.Mute) bool { return m.Test != text })
	if len(found) == 0 {
		found = slices.DeleteFunc(slices.Clone(mutes), func(m *pb.Mute) bool { return !testresult.Selects(text, types.TestName(m.Test)) })
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf(`there is no such mute of %q; "scheduler mute" lists them`, text)
	case 1:
		return found[0], nil
	}
	choices := mapToStrings(found, func(m *pb.Mute) string { return describeMute(m) + " of " + m.Repo })
	return nil, fmt.Errorf("%d mutes fit; choose one with its full name, --task or --repo:\n%s", len(found), strings.Join(choices, "\n"))
}

func describeMute(m *pb.Mute) string { return m.Test + " in " + cmp.Or(m.Task, "every task") }

func mutedTests(ctx context.Context, r *remoteCommand) []string {
	found, _ := r.ListMutes(ctx, &pb.ListMutesRequest{Repo: r.repo}) // like every completer, it offers nothing after an error
	return mapToStrings(found.GetMutes(), (*pb.Mute).GetTest)
}
