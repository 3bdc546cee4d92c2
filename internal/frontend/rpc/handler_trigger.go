package rpc

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// catchUpTime is how long a request waits for a look at the origin, before it makes do with what is known.
const catchUpTime = 20 * time.Second

// freshRepo first looks for new commits, since people push and then ask.
func (a *API) freshRepo(ctx context.Context, name, hash string) (*repowatch.Watcher, error) {
	fetching, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	_, _ = a.Fetch(fetching, &pb.FetchRequest{Repo: name}) // what matters of an error comes again below
	return a.oneRepo(name, hash)
}

// TriggerJobs implements the API.
func (a *API) TriggerJobs(ctx context.Context, r *pb.TriggerJobsRequest) (*pb.TriggerJobsResponse, error) {
	if len(r.Jobs) == 0 {
		return nil, invalid("name at least one job")
	}
	w, err := a.freshRepo(ctx, r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	commit, err := a.resolve(ctx, w, r.Commit)
	if err != nil {
		return nil, err
	}
	// A forced job gets secrets, and its results count.
	if trusted, err := w.Trusts(ctx, commit); err != nil || !trusted {
		return nil, cmp.Or(err, errorf(connect.CodeFailedPrecondition, "commit %s is on no branch or tag; try the ref that has it instead", commit.Short()))
	}
	jobs, err := a.submit(ctx, types.RepoState{Repo: w.Name, Commit: commit}, r.Jobs)
	return &pb.TriggerJobsResponse{Jobs: jobs}, err
}

// TryJobs implements the API.
func (a *API) TryJobs(ctx context.Context, r *pb.TryJobsRequest) (*pb.TryJobsResponse, error) {
	if r.Ref == "" {
		return nil, invalid("name a branch, a ref or a pull request to try")
	}
	w, err := a.freshRepo(ctx, r.Repo, "")
	if err != nil {
		return nil, err
	}
	state, err := w.FetchTry(ctx, r.Ref)
	if err != nil {
		return nil, err
	} else if r.Commit != "" && r.Commit != string(state.Commit) {
		return nil, errorf(connect.CodeFailedPrecondition, "%s is at %s in %s, and not at %s; push it first, or name the ref to try it as it is",
			r.Ref, state.Commit.Short(), w.Name, types.CommitID(r.Commit).Short())
	}
	jobs, err := a.submit(ctx, state, r.Jobs)
	return &pb.TryJobsResponse{Jobs: jobs}, err
}

func (a *API) submit(ctx context.Context, state types.RepoState, names []string) ([]*pb.Job, error) {
	file, err := a.fileAt(ctx, state.Repo, state.Commit)
	if err != nil {
		return nil, err
	}
	sub := loop.Submission{RepoState: state, File: file, By: access.CallerOf(ctx).Actor}
	tasks, known := namesOf(file)
	wanted := map[string]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		found := []string{name}
		if file.Job(types.JobName(name)) == nil {
			found = selected(name, known)
		}
		if len(found) == 0 {
			if tasks := selected(name, tasks); len(tasks) > 0 {
				if jobs := file.Task(types.TaskName(tasks[0])).Jobs; len(jobs) > 0 {
					return nil, notFound("%q is a task, and not a job; the job %q needs it", tasks[0], jobs[0].Name)
				}
			}
			return nil, notFound("commit %s has no job %q%s", state.Commit.Short(), name, suggest(name, known))
		}
		for _, job := range found {
			wanted[job] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		sub.Jobs = append(sub.Jobs, file.Job(types.JobName(name)))
	}
	if len(names) == 0 {
		if sub.Jobs = loop.DefaultTryJobs(file); len(sub.Jobs) == 0 {
			return nil, errorf(connect.CodeFailedPrecondition, "commit %s has no job that is tried by default; name one", state.Commit.Short())
		}
	}
	jobs, err := a.Requests.Submit(ctx, sub)
	return jobsOf(jobs), err
}

// CancelJob implements the API.
func (a *API) CancelJob(ctx context.Context, r *pb.CancelJobRequest) (*pb.CancelJobResponse, error) {
	if err := cmp.Or(checkID("job", r.Id), checkText("the reason", r.Reason, longestText)); err != nil {
		return nil, err
	}
	job, stopped, err := a.Requests.Cancel(ctx, access.CallerOf(ctx).Actor, types.JobID(r.Id), r.Reason)
	if errors.Is(err, loop.ErrNotFound) {
		if stored, _ := a.findJob(ctx, r.Id); stored != nil && stored.Status.Done() {
			job = *stored
			stopped, err = a.Requests.StopLeftovers(ctx, access.CallerOf(ctx).Actor, stored)
		}
	}
	return &pb.CancelJobResponse{Job: jobOf(&job), StoppedTasks: texts(stopped)}, err
}

// ListChanges implements the API.
func (a *API) ListChanges(ctx context.Context, _ *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
	state, err := a.DB.State(ctx, db.Changes)
	response := &pb.ListChangesResponse{}
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(state.Changes))) {
		c := state.Changes[key]
		response.Changes = append(response.Changes, &pb.Change{Time: timestamp(c.Time), By: string(c.By), Action: string(c.Action), Subject: c.Subject})
	}
	return response, err
}
