package main

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const waitUsage = "wait until the jobs end, and exit with 1 unless all pass"

func triggerCommand() *cobra.Command {
	r := clientCommand(&cobra.Command{
		Use: "trigger JOB...", Short: "Run jobs anew at a commit", Args: needs(1, -1, "at least one job"),
		Example: "  scheduler trigger soak --commit 3f2a --wait",
	}, func(ctx context.Context, r *remote, args []string) error {
		made, err := r.TriggerJobs(ctx, &pb.TriggerJobsRequest{Repo: r.repo, Commit: r.commit, Jobs: args})
		if err != nil {
			return err
		}
		return r.follow(ctx, made, made.Jobs)
	}).withCommit(atCommit).completeArgs(jobNames)
	r.cmd.Flags().BoolVar(&r.unbounded, "wait", false, waitUsage)
	return r.cmd
}

func tryCommand() *cobra.Command {
	var jobs []string
	r := clientCommand(&cobra.Command{
		Use: "try [REF [JOB...]]", Short: "Test a branch, a pull request or a Gerrit change", Args: cobra.ArbitraryArgs,
		Long: `Try tests the commit that a ref of the watched repository has now, with its own tasks
file and without secrets. REF is a branch, a tag, a full ref or a pull request's number;
the default is this folder's branch, which must be pushed.
Without JOB it runs the jobs of every commit, but for those with a head_only task.`,
		Example: "  scheduler try --wait\n  scheduler try 123 test lint\n  scheduler try refs/changes/45/12345/3",
	}, func(ctx context.Context, r *remote, args []string) (err error) {
		var local types.CommitID
		if len(args) == 0 {
			args = make([]string, 1)
			if args[0], local, err = repo.CurrentBranch(ctx); err != nil {
				return err
			}
		}
		made, err := r.TryJobs(ctx, &pb.TryJobsRequest{Repo: r.repo, Ref: args[0], Commit: string(local), Jobs: slices.Concat(args[1:], jobs)})
		if err != nil {
			return err
		}
		return r.follow(ctx, made, made.Jobs)
	}).withRepo().completeArgs(func(ctx context.Context, r *remote) []string {
		if r.cmd.Flags().NArg() == 0 {
			return branchNames(ctx, r)
		}
		return jobNames(ctx, r)
	})
	r.cmd.Flags().StringArrayVar(&jobs, "job", nil, "run this `job`; may be repeated")
	r.cmd.Flags().BoolVar(&r.unbounded, "wait", false, waitUsage)
	r.completeFlag("job", jobNames)
	return r.cmd
}

// follow prints the jobs of an answer. With --wait it first brings them to their ends.
func (r *remote) follow(ctx context.Context, answer proto.Message, jobs []*pb.Job) (err error) {
	page := r.Server + "/jobs/" + jobs[0].Id
	if len(jobs) > 1 {
		page = r.Server + "/commits/" + jobs[0].Commit + "?" + url.Values{"repo": {jobs[0].Repo}}.Encode()
	}
	if say("%s: %s", report.Count(len(jobs), "job"), page); r.unbounded {
		err = r.await(ctx, jobs)
	}
	if err := r.show(answer, err, func(t *table) { printJobs(t, jobs) }); err != nil || !r.unbounded {
		return err
	}
	if i := slices.IndexFunc(jobs, func(j *pb.Job) bool { return j.Status != string(types.JobSuccess) }); i >= 0 {
		if jobs[i].Status != string(types.JobCanceled) {
			say("To see what happened: scheduler logs %s", jobs[i].Id)
		}
		return exitFailing
	}
	return nil
}

// await replaces each job with its end. They are all of one kind and one commit.
func (r *remote) await(ctx context.Context, jobs []*pb.Job) error {
	const longestPause, explainEvery = 2 * time.Second, 5 * time.Second
	isOpen := func(j *pb.Job) bool { return j.Status == string(types.JobInProgress) }
	told, explained := map[string]bool{}, time.Now().Add(time.Second-explainEvery)
	for pause := 50 * time.Millisecond; slices.ContainsFunc(jobs, isOpen); pause = min(pause*5/4, longestPause) {
		if !retry.Sleep(ctx, pause) {
			return ctx.Err()
		} else if err := r.patiently(ctx, func() error { return r.update(ctx, jobs) }); err != nil {
			return err
		}
		if i := slices.IndexFunc(jobs, isOpen); i >= 0 && time.Since(explained) > explainEvery {
			explained = time.Now()
			why, _ := r.explain(ctx, jobs[i].Id) // the wait goes on without it
			for _, x := range why.GetExplanations() {
				if key := x.Task + "\n" + x.State; !told[key] && !slices.Contains([]planner.State{planner.Succeeded, planner.Dependency, planner.Pending}, planner.State(x.State)) {
					told[key] = true
					say("%s: %s", x.Task, x.Summary)
				}
			}
		}
	}
	return nil
}

func (r *remote) update(ctx context.Context, jobs []*pb.Job) error {
	all, _, err := pages(0, "", func(size int32, token string) ([]*pb.Job, string, error) {
		page, err := r.ListJobs(ctx, &pb.ListJobsRequest{Repo: jobs[0].Repo, Commit: jobs[0].Commit, Kind: jobs[0].Kind, PageSize: size, PageToken: token})
		return page.GetJobs(), page.GetNextPageToken(), err
	})
	byID := map[string]*pb.Job{}
	for _, job := range all {
		byID[job.Id] = job
	}
	for i := 0; i < len(jobs) && err == nil; i++ {
		if fresh := byID[jobs[i].Id]; fresh == nil {
			err = fmt.Errorf("the service no longer has job %s", jobs[i].Id)
		} else {
			jobs[i] = fresh
		}
	}
	return err
}
