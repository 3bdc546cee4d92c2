package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

const intoFlagUsage = "the target `branch` (default: the first that has a queue)"

// withInto adds the flag --into, which selects a merge queue by its branch.
func (r *remoteCommand) withInto(into *string, usage string) *remoteCommand {
	r.cmd.Flags().StringVar(into, "into", "", usage)
	r.completeFlag("into", queueBranches)
	return r
}

func queueCommand() *cobra.Command {
	group := listQueuesCommand(&cobra.Command{Use: "queue", Short: "List the merge queue, remove a change from it, or pause it"})
	group.AddCommand(listQueuesCommand(&cobra.Command{Use: "list", Short: "List the merge queue"}), removeEntryCommand(), pauseQueueCommand(), resumeQueueCommand())
	return group
}

func listQueuesCommand(cmd *cobra.Command) *cobra.Command {
	// shownEnded is how many ended changes of each queue the table has. The JSON has all that the service keeps.
	const shownEnded = 10
	request := &pb.ListQueuesRequest{}
	return newRemoteCommand(cmd, func(ctx context.Context, r *remoteCommand, _ []string) error {
		request.Repo = r.repo
		if !r.json {
			request.MaxEnded = shownEnded
		}
		found, err := r.ListQueues(ctx, request)
		return r.show(found, err, func(t *table) { printQueues(t, found) })
	}).withRepo().withInto(&request.Into, "list only the queue of this `branch`").cmd
}

func printQueues(t *table, found *pb.ListQueuesResponse) {
	if len(found.Queues) == 0 {
		t.line(`No branch has a merge queue. The key "queue" of a repository in the configuration adds one.`)
	}
	label := taskLabels(found.Queues)
	for i, queue := range found.Queues {
		if i > 0 {
			t.row()
		}
		t.line("%s: %s waiting", label(queue.Repo, queue.Into), format.Count(int(queue.Length), "change"))
		if p := queue.Pause; p != nil {
			t.row(describePause(p))
		}
		entries := slices.DeleteFunc(slices.Clone(found.Entries), func(e *pb.QueueEntry) bool { return e.Repo != queue.Repo || e.Into != queue.Into })
		printList(t, entries, `"scheduler land" queues one.`, "PLACE|CHANGE|COMMIT|STATE|QUEUED|ESTIMATE|REASON", entryRow)
	}
}

func describePause(p *pb.Pause) string {
	return strings.TrimSpace(fmt.Sprintf("Paused by %s, %s. %s", p.PausedBy, ago(p.Since), p.Reason))
}

func entryRow(e *pb.QueueEntry) []string {
	place, state, reason := "", e.State, e.Reason
	if e.Place > 0 {
		place = fmt.Sprint(e.Place)
		if e.Urgent {
			state += " (urgent)"
		}
	}
	if e.LandedAs != "" && reason == "" {
		reason = "as " + shortCommit(e.LandedAs)
	}
	// A host's refusal may have several lines.
	return []string{place, e.Ref, shortCommit(e.Commit), state, ago(e.Queued), format.Estimate(e), strings.Join(strings.Fields(reason), " ")}
}

// printEntry says how one change stands. failures may be nil.
func printEntry(t *table, e *pb.QueueEntry, failures *pb.ListTestFailuresResponse) {
	t.line("%s at %s %s", e.Ref, shortCommit(e.Commit), format.EntryState(e))
	for line := range strings.Lines(e.Reason) {
		t.line("  %s", strings.TrimSpace(line))
	}
	if estimate := format.Estimate(e); estimate != "" {
		t.line("  Going by recent landings, it should land in %s.", estimate)
	}
	printTestFailures(t, failures)
	if id := e.Failure.GetTaskId(); id != "" {
		t.line("To see what happened: scheduler logs %s", id)
	}
}

// failuresOf returns the messages of the tests that have rejected a change. It returns nil if they are not to be
// printed, or cannot be read; the entry's reason names the tests in any case.
func (r *remoteCommand) failuresOf(ctx context.Context, e *pb.QueueEntry) *pb.ListTestFailuresResponse {
	if r.json || len(e.GetFailure().GetTests()) == 0 {
		return nil
	}
	failures, _ := r.ListTestFailures(ctx, &pb.ListTestFailuresRequest{TaskId: e.Failure.TaskId})
	return failures
}

func removeEntryCommand() *cobra.Command {
	request := &pb.RemoveQueueEntryRequest{}
	r := newRemoteCommand(&cobra.Command{
		Use: "remove REF", Aliases: []string{"delete", "rm"}, Short: "Take a change out of the merge queue", Args: wantArgs(1, 1, "one branch or pull request"),
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Repo, request.Ref = r.repo, args[0]
		done, err := r.RemoveQueueEntry(ctx, request)
		return r.show(done, err, func(t *table) { printEntry(t, done.Entry, nil) })
	}).withRepo().withInto(&request.Into, "the target `branch`, if the change waits in several queues").completeArgs(waitingChanges)
	r.cmd.Flags().StringVar(&request.Reason, "reason", "", "a `text` that is shown with the removed change")
	return r.cmd
}

func pauseQueueCommand() *cobra.Command {
	request := &pb.PauseQueueRequest{}
	r := newRemoteCommand(&cobra.Command{
		Use: "pause", Short: "Let no change land, until the queue is resumed",
	}, func(ctx context.Context, r *remoteCommand, _ []string) error {
		request.Repo = r.repo
		done, err := r.PauseQueue(ctx, request)
		return r.show(done, err, func(t *table) {
			t.line("The queue of %s is paused. Its changes are still tested, but none lands.", done.Queue.Into)
		})
	}).withRepo().withInto(&request.Into, intoFlagUsage)
	r.cmd.Flags().StringVar(&request.Reason, "reason", "", "a `text` that is shown with the paused queue")
	return r.cmd
}

func resumeQueueCommand() *cobra.Command {
	request := &pb.ResumeQueueRequest{}
	return newRemoteCommand(&cobra.Command{
		Use: "resume", Short: "Let the changes of a paused queue land again",
	}, func(ctx context.Context, r *remoteCommand, _ []string) error {
		request.Repo = r.repo
		done, err := r.ResumeQueue(ctx, request)
		return r.show(done, err, func(t *table) { t.line("The queue of %s is running.", done.Queue.Into) })
	}).withRepo().withInto(&request.Into, intoFlagUsage).cmd
}

// Like every completer, these two offer nothing after an error.

func queueBranches(ctx context.Context, r *remoteCommand) []string {
	found, _ := r.ListQueues(ctx, &pb.ListQueuesRequest{Repo: r.repo, MaxEnded: 1})
	return mapToStrings(found.GetQueues(), (*pb.Queue).GetInto)
}

func waitingChanges(ctx context.Context, r *remoteCommand) []string {
	found, _ := r.ListQueues(ctx, &pb.ListQueuesRequest{Repo: r.repo, MaxEnded: 1})
	waiting := slices.DeleteFunc(found.GetEntries(), func(e *pb.QueueEntry) bool { return e.State != string(mergequeue.Waiting) })
	return mapToStrings(waiting, (*pb.QueueEntry).GetRef)
}
