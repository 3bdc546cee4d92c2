// Package report presents the outcome of a run: as a grid with the culprits for
// people, and as JSON for programs.
package report

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Outcome is all that is known when a run ends.
type Outcome struct {
	Repos     []Repo
	HeadJobs  []types.Job
	Culprits  []planner.Culprit
	Flakes    []planner.Flake
	Obstacles []planner.Obstacle
	// Interrupted is set if the run did not reach its goal.
	Interrupted bool
	LogPath     func(*types.Task) string
}

// Repo is a repository's window, with the tasks that ran in it, oldest first.
type Repo struct {
	Name         types.Repo
	Snapshot     *repowatch.Snapshot
	Tasks        []*types.Task
	Descriptions map[types.CommitID]repo.Description
	Shallow      bool
}

// Verdict is the state of the heads.
type Verdict string

const (
	// Passes means that every job passes.
	Passes Verdict = "pass"
	// Fails means that some job does not, or cannot run.
	Fails Verdict = "fail"
	// Unusable means that a head's tasks file is broken, or that no head has a job.
	Unusable Verdict = "unusable"
)

// Verdict judges the heads.
func (o *Outcome) Verdict() Verdict {
	switch {
	case len(o.HeadJobs) == 0 || o.headIsBroken():
		return Unusable
	case len(o.jobsThatDoNotPass()) > 0:
		return Fails
	}
	return Passes
}

// HasTasks reports whether any task has run, now or earlier.
func (o *Outcome) HasTasks() bool {
	return slices.ContainsFunc(o.Repos, func(r Repo) bool { return len(r.Tasks) > 0 })
}

func (o *Outcome) headIsBroken() bool {
	return slices.ContainsFunc(o.Repos, func(r Repo) bool {
		return slices.ContainsFunc(r.Snapshot.Uses(), func(use repowatch.Use) bool { return use.AtHead && use.Err != nil })
	})
}

// jobsThatDoNotPass leaves out the canceled jobs, whose head-only task was not for this commit to run.
func (o *Outcome) jobsThatDoNotPass() []types.Job {
	return slices.DeleteFunc(slices.Clone(o.HeadJobs), func(j types.Job) bool {
		return j.Status == types.JobSuccess || j.Status == types.JobCanceled
	})
}
