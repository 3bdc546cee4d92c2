package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

func cancelCommand() *cobra.Command {
	var reason, ref string
	r := newRemoteCommand(&cobra.Command{
		Use: "cancel [JOB...]", Short: "End jobs, and stop the tasks that no other job needs", Args: cobra.ArbitraryArgs,
		Long:    "Cancel takes job IDs or job names. A name selects every unfinished job of that name\nat --commit, or among the try jobs of --ref.",
		Example: "  scheduler cancel 9c1f04d2a7b35e68\n  scheduler cancel soak --commit 3f2a\n  scheduler cancel --ref my-branch",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		if len(args) == 0 && ref == "" {
			return errors.New(`give the IDs or the names of jobs, or --ref; see "scheduler cancel --help"`)
		}
		ids, err := r.jobsToCancel(ctx, args, ref)
		canceled := &pb.ListJobsResponse{}
		for _, id := range ids {
			answer, failure := r.CancelJob(ctx, &pb.CancelJobRequest{Id: id, Reason: reason})
			if failure != nil {
				// The other jobs are still canceled, and the first error is reported after them.
				err = cmp.Or(err, failure)
				continue
			}
			canceled.Jobs = append(canceled.Jobs, answer.Job)
		}
		if len(canceled.Jobs) == 0 {
			return err
		}
		return cmp.Or(r.show(canceled, nil, func(t *table) { printJobs(t, canceled.Jobs) }), err)
	}).withCommit(commitFlagUsage).completeArgs(jobNames)
	r.cmd.Flags().StringVar(&reason, "reason", "", "a `text` that is kept with the jobs")
	r.cmd.Flags().StringVar(&ref, "ref", "", "cancel the try jobs of this `ref`")
	return r.cmd
}

// jobsToCancel resolves job IDs and names to IDs. It fails if any argument matches no job, so that a mistyped call
// cancels nothing.
func (r *remoteCommand) jobsToCancel(ctx context.Context, args []string, ref string) (ids []string, _ error) {
	if len(args) == 0 {
		args = []string{""} // an empty name matches every job of the ref
	}
	for _, arg := range args {
		if _, err := r.GetJob(ctx, &pb.GetJobRequest{Id: arg}); err == nil {
			ids = append(ids, arg)
			continue
		}
		request := &pb.ListJobsRequest{Repo: r.repo, Commit: r.commit, Ref: ref, Name: arg, Status: string(types.JobInProgress)}
		place := "of " + ref
		if ref == "" {
			c, err := r.GetCommit(ctx, &pb.GetCommitRequest{Repo: r.repo, Commit: r.commit})
			if err != nil {
				return nil, err
			}
			request.Commit = c.Commit.Id
			place = "at " + shortCommit(c.Commit.Id)
		}
		jobs, _, err := fetchPages(0, "", func(size int32, token string) ([]*pb.Job, string, error) {
			request.PageSize, request.PageToken = size, token
			page, err := r.ListJobs(ctx, request)
			return page.GetJobs(), page.GetNextPageToken(), err
		})
		if err != nil {
			return nil, err
		}
		if len(jobs) == 0 {
			return nil, fmt.Errorf("there is no unfinished job %s", strings.TrimSpace(arg+" "+place))
		}
		ids = append(ids, mapToStrings(jobs, (*pb.Job).GetId)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}
