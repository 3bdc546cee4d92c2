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
	r := clientCommand(&cobra.Command{
		Use: "cancel [JOB...]", Short: "End jobs, and stop the tasks that no other job needs", Args: cobra.ArbitraryArgs,
		Long:    "Cancel takes IDs or names. A name stands for every unfinished job of that name at the commit, or of the ref.",
		Example: "  scheduler cancel 9c1f04d2a7b35e68\n  scheduler cancel soak --commit 3f2a\n  scheduler cancel --ref my-branch",
	}, func(ctx context.Context, r *remote, args []string) error {
		if len(args) == 0 && ref == "" {
			return errors.New(`give the IDs or the names of jobs, or --ref; see "scheduler cancel --help"`)
		}
		ids, err := r.jobsToCancel(ctx, args, ref)
		canceled := &pb.ListJobsResponse{}
		for _, id := range ids {
			answer, failure := r.CancelJob(ctx, &pb.CancelJobRequest{Id: id, Reason: reason})
			if err = cmp.Or(err, failure); failure == nil {
				canceled.Jobs = append(canceled.Jobs, answer.Job)
			}
		}
		if len(canceled.Jobs) == 0 {
			return err
		}
		return cmp.Or(r.show(canceled, nil, func(t *table) { printJobs(t, canceled.Jobs) }), err)
	}).withCommit(atCommit).completeArgs(jobNames)
	r.cmd.Flags().StringVar(&reason, "reason", "", "a `text` that is kept with the jobs")
	r.cmd.Flags().StringVar(&ref, "ref", "", "cancel the try jobs of this `ref`")
	return r.cmd
}

// jobsToCancel returns none unless every argument names some.
func (r *remote) jobsToCancel(ctx context.Context, args []string, ref string) (ids []string, _ error) {
	if len(args) == 0 {
		args = []string{""}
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
			request.Commit, place = c.Commit.Id, "at "+short(c.Commit.Id)
		}
		jobs, _, err := pages(0, "", func(size int32, token string) ([]*pb.Job, string, error) {
			request.PageSize, request.PageToken = size, token
			page, err := r.ListJobs(ctx, request)
			return page.GetJobs(), page.GetNextPageToken(), err
		})
		if err != nil || len(jobs) == 0 {
			return nil, cmp.Or(err, fmt.Errorf("there is no unfinished job %s", strings.TrimSpace(arg+" "+place)))
		}
		ids = append(ids, each(jobs, (*pb.Job).GetId)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids))), nil
}
