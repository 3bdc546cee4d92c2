package planner

import (
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

// AllowedFailurePrefix begins the Detail of a job that has passed although one of its tasks has not.
const AllowedFailurePrefix = scope.AllowedFailurePrefix

// AllowedFailureNote is the sentence that follows the explanation of a failure that is allowed.
const AllowedFailureNote = "It has allow_failure, so that fails no job."

// separateAllowed divides a branch's failures into those that count and those that are allowed. A failure is allowed
// if its own commit says so. It also is if the head does, because the head's result will then not fail a job either.
func separateAllowed(all []Failure, repo *window.Repo, head *window.Commit) (failures, allowed []Failure) {
	for _, f := range all {
		if head.Task(f.Task).AllowFailure || repo.Commit(f.Commit).Task(f.Task).AllowFailure {
			allowed = append(allowed, f)
		} else {
			failures = append(failures, f)
		}
	}
	return failures, allowed
}

// allowsFailureAt reports whether a task or a suite may fail at a commit. known is false if the window lacks the commit.
func (p *Planner) allowsFailureAt(series Series, id types.CommitID) (allowed, known bool) {
	c := p.windows.Repo(series.Repo).Commit(id)
	if c == nil || c.File == nil {
		return false, false
	}
	tasks := c.File.Suite(series.Task)
	return len(tasks) > 0 && tasks[0].AllowFailure, len(tasks) > 0
}
