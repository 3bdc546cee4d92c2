// Package report presents the outcome of a run: as a grid with the culprits for
// people, and as JSON for programs.
package report

import (
	"slices"

	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/watch"
	"github.com/scheduler/scheduler/types"
)

// Outcome is all that is known when a run ends.
type Outcome struct {
	Repos     []Repo
	HeadJobs  []types.Job
	Culprits  []planner.Culprit
	Flakes    []planner.Flake
	Obstacles []planner.Obstacle
	LogPath   func(*types.Task) string
}

// Repo is a repository's window, with the tasks that ran in it, oldest first.
type Repo struct {
	Name         types.Repo
	Snapshot     *watch.Snapshot
	Tasks        []*types.Task
	Descriptions map[types.CommitID]repo.Description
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
	for _, r := range o.Repos {
		for _, c := range r.Snapshot.Commits {
			if file := r.Snapshot.Files[c.ID]; c.Head && file != nil && file.Err != nil {
				return Unusable
			}
		}
	}
	switch {
	case len(o.HeadJobs) == 0:
		return Unusable
	case len(o.jobsThatDoNotPass()) > 0:
		return Fails
	}
	return Passes
}

// jobsThatDoNotPass leaves out the canceled jobs, whose head-only task was not for this commit to run.
func (o *Outcome) jobsThatDoNotPass() []types.Job {
	return slices.DeleteFunc(slices.Clone(o.HeadJobs), func(j types.Job) bool {
		return j.Status == types.JobSuccess || j.Status == types.JobCanceled
	})
}
