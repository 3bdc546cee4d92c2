package rpc

import (
	"cmp"
	"context"
	"slices"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// The verdicts of a head.
const (
	Pass     = "pass"
	Fail     = "fail"
	Pending  = "pending"
	Unusable = "unusable"
)

func (a *API) overview(ctx context.Context, repoName string) ([]*repowatch.Watcher, *loop.Overview, error) {
	found, err := a.Repos(repoName)
	if err != nil {
		return nil, nil, err
	}
	o, err := a.Requests.Overview(ctx)
	return found, o, err
}

// GetStatus implements the API.
func (a *API) GetStatus(ctx context.Context, r *pb.GetStatusRequest) (*pb.GetStatusResponse, error) {
	found, o, err := a.overview(ctx, r.Repo)
	paused, pausedErr := a.Requests.Paused(ctx)
	response, err := &pb.GetStatusResponse{PausedPools: texts(paused)}, cmp.Or(err, pausedErr)
	for i := 0; i < len(found) && err == nil; i++ {
		response.Repos = append(response.Repos, a.statusOf(ctx, found[i], o))
	}
	return response, err
}

func (a *API) statusOf(ctx context.Context, w *repowatch.Watcher, o *loop.Overview) *pb.Repo {
	status := &pb.Repo{Name: string(w.Name)}
	view, read := o.Repos[w.Name]
	if !read || w.Trouble() != nil {
		status.Error = unread(w)
	} else if len(view.Branches) == 0 {
		status.Error = "it has no commits " + w.Watching()
	}
	if !read {
		return status
	}
	var heads []types.CommitID
	for _, b := range view.Branches {
		heads = append(heads, b.Head)
	}
	culprits := a.culprits(ctx, w.Name, o)
	for i, d := range a.Describe(ctx, w.Name, heads...) {
		head := headOf(view, i, culprits)
		head.Commit = &pb.Commit{Id: string(heads[i]), Subject: d.Subject, Author: d.Author}
		status.Heads = append(status.Heads, head)
	}
	if file, err := view.Files[view.Main()].Usable(); err == nil {
		for _, j := range file.Jobs {
			if j.Schedule != nil {
				status.Schedules = append(status.Schedules, &pb.Schedule{Job: string(j.Name), Schedule: j.Schedule.String(), Next: timestamp(j.Schedule.Next(time.Now()))})
			}
		}
	}
	return status
}

func headOf(view loop.RepoView, index int, culprits []*pb.Culprit) *pb.Head {
	b, health := view.Branches[index], view.Healths[index]
	head := &pb.Head{Branch: b.Name, Verdict: Pending, Jobs: int32(health.Jobs), PassedJobs: int32(health.Passed), CanceledJobs: texts(health.Canceled)}
	for _, job := range health.Verdicts {
		if job.Status != types.JobSuccess {
			head.FailingJobs = append(head.FailingJobs, jobOf(&job))
		}
	}
	for _, o := range view.Obstacles {
		if o.Commit == b.Head {
			head.Obstacles = append(head.Obstacles, &pb.Obstacle{Task: string(o.Task), Cause: o.Cause})
		}
	}
	head.Failures = failuresOf(view.Snapshot, b.Head, health.Failures, culprits)
	switch _, err := view.Files[b.Head].Usable(); {
	case err != nil:
		head.Verdict, head.Error = Unusable, err.Error()
	case len(head.FailingJobs) > 0:
		head.Verdict = Fail
	case health.Jobs == 0:
		head.Verdict, head.Error = Unusable, "no job starts by itself at this commit"
	case health.Passed == health.Jobs:
		head.Verdict = Pass
	}
	return head
}

// failuresOf gives each failure the newest culprit of its task that the branch has, and has not fixed.
func failuresOf(snapshot *repowatch.Snapshot, head types.CommitID, failures []planner.Failure, culprits []*pb.Culprit) (all []*pb.Failure) {
	if len(failures) == 0 {
		return nil
	}
	ages, ofTask := map[string]int{}, map[string]*pb.Culprit{}
	for age, c := range snapshot.Ancestry(head) {
		ages[string(c.ID)] = age + 1
	}
	ageOf := func(c *pb.Culprit) int { return ages[c.Commits[len(c.Commits)-1]] }
	for _, c := range culprits {
		if other := ofTask[c.Task]; !c.Fixed && ageOf(c) > 0 && (other == nil || ageOf(c) < ageOf(other)) {
			ofTask[c.Task] = c
		}
	}
	for _, f := range failures {
		all = append(all, &pb.Failure{Task: string(f.Task), TaskId: string(f.Attempt), Commit: string(f.Commit), Culprit: ofTask[string(f.Task)]})
	}
	return all
}

func (a *API) culprits(ctx context.Context, name types.Repo, o *loop.Overview) (all []*pb.Culprit) {
	var last []types.CommitID
	for _, c := range o.Culprits {
		if c.Repo == name {
			last = append(last, c.Commits[len(c.Commits)-1])
			all = append(all, &pb.Culprit{Repo: string(name), Task: string(c.Task), Kind: string(c.Kind), Commits: texts(c.Commits), Fixed: c.Fixed, TaskId: string(c.Evidence)})
		}
	}
	for i, d := range a.Describe(ctx, name, last...) {
		all[i].Subject, all[i].Author = d.Subject, d.Author
	}
	return all
}

// ListCulprits implements the API.
func (a *API) ListCulprits(ctx context.Context, r *pb.ListCulpritsRequest) (*pb.ListCulpritsResponse, error) {
	found, o, err := a.overview(ctx, r.Repo)
	response := &pb.ListCulpritsResponse{}
	for i := 0; i < len(found) && err == nil; i++ {
		response.Culprits = append(response.Culprits, a.culprits(ctx, found[i].Name, o)...)
	}
	return response, err
}

// ListFlakes implements the API.
func (a *API) ListFlakes(ctx context.Context, r *pb.ListFlakesRequest) (*pb.ListFlakesResponse, error) {
	found, o, err := a.overview(ctx, r.Repo)
	if err != nil {
		return nil, err
	}
	response := &pb.ListFlakesResponse{}
	for _, f := range o.Flakes {
		if slices.ContainsFunc(found, func(w *repowatch.Watcher) bool { return w.Name == f.Repo }) {
			response.Flakes = append(response.Flakes, &pb.Flake{Repo: string(f.Repo), Task: string(f.Task), Commit: string(f.Commit)})
		}
	}
	return response, nil
}
