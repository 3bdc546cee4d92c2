package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/types"
)

// fetchWait is how long a request to run jobs waits for a fetch, before it goes on with the commits already known.
const fetchWait = 20 * time.Second

// triggerHandler starts and cancels jobs, and fetches new commits.
type triggerHandler struct {
	requests *loop.Requests
	repos    *repos
	records  *records
}

func (h *triggerHandler) Fetch(ctx context.Context, r *pb.FetchRequest) (*pb.FetchResponse, error) {
	watchers, err := h.repos.matching(r.Repo)
	if err != nil {
		return nil, err
	}
	var fetches errgroup.Group
	var names []types.Repo
	for _, w := range watchers {
		names = append(names, w.Name)
		fetches.Go(func() error { return w.Fetch(ctx) })
	}
	return &pb.FetchResponse{}, errors.Join(fetches.Wait(), h.requests.Sync(ctx, names...))
}

// fetchFirst fetches a request's repository, because people often push and then trigger at once. The request goes on
// even if this fails.
func (h *triggerHandler) fetchFirst(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	_, err := h.Fetch(ctx, &pb.FetchRequest{Repo: name})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %v", fetchWait)
	}
	return err
}

func (h *triggerHandler) TriggerJobs(ctx context.Context, r *pb.TriggerJobsRequest) (*pb.TriggerJobsResponse, error) {
	if len(r.Jobs) == 0 {
		return nil, invalid("name at least one job")
	}
	fetchErr := h.fetchFirst(ctx, r.Repo)
	w, err := h.repos.one(r.Repo, r.Commit)
	if err != nil {
		return nil, err
	}
	commit, err := h.repos.resolve(ctx, w, r.Commit)
	if err != nil {
		return nil, err
	}
	// A forced job gets secrets and its results count, so it must not run a commit that only a try ref has brought in.
	trusted, err := w.Trusts(ctx, commit)
	if err != nil {
		return nil, err
	}
	if !trusted {
		return nil, errorf(connect.CodeFailedPrecondition, "commit %s is on no branch or tag; try the ref that has it instead", commit.Short())
	}
	jobs, err := h.submit(ctx, types.RepoState{Repo: w.Name, Commit: commit}, w.RefsNaming(ctx, r.Commit, commit), r.Jobs)
	response := &pb.TriggerJobsResponse{Jobs: jobs}
	// A hash means the same commit however old the mirror is.
	namedByHash := r.Commit != "" && strings.HasPrefix(string(commit), strings.ToLower(r.Commit))
	if fetchErr != nil && !namedByHash {
		response.Warning = strings.ToValidUTF8(fmt.Sprintf("the jobs were started at %s, which may not be the newest commit, because the repository could not be fetched: %v", commit.Short(), fetchErr), "\uFFFD")
	}
	return response, err
}

func (h *triggerHandler) TryJobs(ctx context.Context, r *pb.TryJobsRequest) (*pb.TryJobsResponse, error) {
	if r.Ref == "" {
		return nil, invalid("name a branch, a ref or a pull request to try")
	}
	_ = h.fetchFirst(ctx, r.Repo) // FetchTry asks the origin itself, and fails if that does not answer.
	w, err := h.repos.one(r.Repo, "")
	if err != nil {
		return nil, err
	}
	state, err := w.FetchTry(ctx, r.Ref)
	if err != nil {
		return nil, err
	}
	if r.Commit != "" && r.Commit != string(state.Commit) {
		return nil, errorf(connect.CodeFailedPrecondition, "%s is at %s in %s, and not at %s; push it first, or name the ref to try it as it is",
			r.Ref, state.Commit.Short(), w.Name, types.CommitID(r.Commit).Short())
	}
	try, err := w.MergeTry(ctx, state)
	if err != nil {
		return nil, errorf(connect.CodeUnavailable, "%v", err)
	}
	if try.Unmergeable != "" {
		jobs, err := h.requests.Submit(ctx, loop.Submission{RepoState: try.RepoState, Refs: try.Refs(), Unmergeable: try.Unmergeable, By: access.CallerOf(ctx).Actor})
		return &pb.TryJobsResponse{Jobs: jobMessages(jobs)}, err
	}
	jobs, err := h.submit(ctx, try.RepoState, try.Refs(), r.Jobs)
	return &pb.TryJobsResponse{Jobs: jobs}, err
}

// submit hands the named jobs to the loop, and returns them once they are stored.
func (h *triggerHandler) submit(ctx context.Context, state types.RepoState, refs types.Refs, names []string) ([]*pb.Job, error) {
	file, err := h.repos.tasksFile(ctx, state.Repo, state.TestedCommit())
	if err != nil {
		return nil, err
	}
	file = h.repos.forChange(ctx, state, file)
	selected, err := selectJobs(file, state.Commit, refs.Target, names)
	if err != nil {
		return nil, err
	}
	jobs, err := h.requests.Submit(ctx, loop.Submission{RepoState: state, Refs: refs, File: file, Jobs: selected, By: access.CallerOf(ctx).Actor})
	return jobMessages(jobs), err
}

// selectJobs returns the jobs that some names or matrix selectors match, once each and in order of name. Without any
// names, it returns the default try jobs of a change to the target.
func selectJobs(file *spec.File, commit types.CommitID, target types.Ref, names []string) (jobs []*spec.Job, _ error) {
	if len(names) == 0 {
		jobs = loop.DefaultTryJobs(file, target)
		if len(jobs) == 0 {
			return nil, errorf(connect.CodeFailedPrecondition, "commit %s has no job that is tried by default; name one", commit.Short())
		}
		return jobs, nil
	}
	_, jobNames := taskAndJobNames(file)
	wanted := map[string]bool{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		matches := []string{name}
		if file.Job(types.JobName(name)) == nil {
			matches = selectNames(name, jobNames)
		}
		if len(matches) == 0 {
			return nil, errNoSuchJob(file, commit, name)
		}
		for _, match := range matches {
			wanted[match] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		jobs = append(jobs, file.Job(types.JobName(name)))
	}
	return jobs, nil
}

// errNoSuchJob points to the job that was probably meant: one that needs a task of that name, or one with a similar name.
func errNoSuchJob(file *spec.File, commit types.CommitID, name string) error {
	taskNames, jobNames := taskAndJobNames(file)
	if tasks := selectNames(name, taskNames); len(tasks) > 0 {
		if jobs := file.Task(types.TaskName(tasks[0])).Jobs; len(jobs) > 0 {
			return notFound("%q is a task, and not a job; the job %q needs it", tasks[0], jobs[0].Name)
		}
	}
	return notFound("commit %s has no job %q%s", commit.Short(), name, suggest(name, jobNames))
}

func (h *triggerHandler) CancelJob(ctx context.Context, r *pb.CancelJobRequest) (*pb.CancelJobResponse, error) {
	if err := cmp.Or(checkID("job", r.Id), checkText("the reason", r.Reason, maxTextBytes)); err != nil {
		return nil, err
	}
	by := access.CallerOf(ctx).Actor
	job, stopped, err := h.requests.Cancel(ctx, by, types.JobID(r.Id), r.Reason)
	if errors.Is(err, loop.ErrNotFound) {
		// A job that has failed is no longer in the loop, but some of its attempts may still be running.
		stored, _ := h.records.job(ctx, r.Id)
		if stored != nil && stored.Status.Done() {
			job = *stored
			stopped, err = h.requests.StopLeftovers(ctx, by, stored)
		}
	}
	return &pb.CancelJobResponse{Job: jobMessage(&job), StoppedTasks: toStrings(stopped)}, err
}
