package main

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/source/repo"
)

func landCommand() *cobra.Command {
	request := &pb.LandRequest{}
	r := newRemoteCommand(&cobra.Command{
		Use: "land [REF]", Short: "Queue a branch or a pull request, to be merged once it passes", Args: wantArgs(0, 1, "at most one branch or pull request"),
		Long: `Land puts a change into the merge queue. The service tests it on top of the target branch
and the changes ahead of it, and pushes it once every required job has passed.
REF is a branch, a full ref or a pull request's number; the default is this folder's
branch, which must be pushed. Only the commit that REF has at present can land.`,
		Example: "  scheduler land --wait\n  scheduler land 123 --into release-2\n  scheduler land fix-checkout --urgent",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		request.Repo = r.repo
		if len(args) == 1 {
			request.Ref = args[0]
			return r.land(ctx, request)
		}
		branch, commit, err := repo.CurrentBranch(ctx)
		if err != nil {
			return err
		}
		request.Ref, request.Commit = branch, string(commit)
		return r.land(ctx, request)
	}).withRepo().withInto(&request.Into, intoFlagUsage).completeArgs(branchNames)
	r.cmd.Flags().BoolVar(&request.Urgent, "urgent", false, "go ahead of the changes that are not urgent")
	r.cmd.Flags().BoolVar(&r.noTimeout, "wait", false, "wait until the change has landed, and exit with 1 if it is rejected or removed")
	return r.cmd
}

func (r *remoteCommand) land(ctx context.Context, request *pb.LandRequest) error {
	queued, err := r.Land(ctx, request)
	if err != nil {
		return err
	}
	printNote("The queue: %s/queue?%s", r.Server, url.Values{"repo": {queued.Entry.Repo}}.Encode())
	if pause := queued.Queue.GetPause(); pause != nil {
		printNote("%s", describePause(pause))
	}
	entry := queued.Entry
	if wait := r.noTimeout; wait { // --wait sets it
		entry, err = r.waitForEntry(ctx, entry)
		if err != nil {
			return err
		}
	}
	failures := r.failuresOf(ctx, entry)
	if err := r.show(&pb.GetQueueEntryResponse{Entry: entry}, nil, func(t *table) { printEntry(t, entry, failures) }); err != nil {
		return err
	}
	if state := mergequeue.State(entry.State); state == mergequeue.Rejected || state == mergequeue.Removed {
		return exitFailure
	}
	return nil
}

// waitForEntry polls until an entry has left the queue. Meanwhile it prints what the entry waits for, whenever that is
// something new.
func (r *remoteCommand) waitForEntry(ctx context.Context, entry *pb.QueueEntry) (*pb.QueueEntry, error) {
	const maxPause, reportEvery = 2 * time.Second, 5 * time.Second
	var lastReport string
	// The first report comes after a second, so that a change that lands quickly gets none.
	reported := time.Now().Add(time.Second - reportEvery)
	for pause := 50 * time.Millisecond; entry.State == string(mergequeue.Waiting); pause = min(pause*5/4, maxPause) {
		report := fmt.Sprintf("%s is number %d: %s", entry.Ref, entry.Place, entry.Reason)
		if report != lastReport && time.Since(reported) > reportEvery {
			lastReport, reported = report, time.Now()
			printNote("%s", report)
		}
		if !retry.Sleep(ctx, pause) {
			return nil, ctx.Err()
		}
		// The entry is asked for by its ID, since its name would also find a later commit that somebody has queued.
		request := &pb.GetQueueEntryRequest{Ref: entry.Id}
		var found *pb.GetQueueEntryResponse
		err := r.withRetries(ctx, func() (err error) {
			found, err = r.GetQueueEntry(ctx, request)
			return err
		})
		if err != nil {
			return nil, err
		}
		entry = found.Entry
	}
	return entry, nil
}
