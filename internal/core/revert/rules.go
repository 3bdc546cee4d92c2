package revert

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Candidate is a culprit that may be reverted.
type Candidate struct {
	planner.Culprit
	// FailsAt is the branch's newest commit with a result, at which the task fails because of the culprit. The revert
	// is built on it and not on the head, which may hold a fix. A pass is then owed to the revert alone.
	FailsAt types.CommitID
}

// Candidates returns the culprits that are single commits, that the search is sure of, and that explain a branch's
// newest failures. It leaves out a commit that was allowed to fail the task, even if the branch no longer is.
func Candidates(branch planner.Health) (all []Candidate) {
	for _, failure := range branch.Failures {
		for _, c := range failure.Culprits {
			if c.Kind == planner.CulpritCommit && c.Confidence >= search.Confidence && !c.Fixed && !c.Removed && !c.Allowed {
				all = append(all, Candidate{c, failure.Commit})
			}
		}
	}
	return all
}

// Candidate finds the revert's own culprit among a branch's Candidates.
func (r Revert) Candidate(branch planner.Health) (_ Candidate, found bool) {
	for _, c := range Candidates(branch) {
		if r.isFor(c.Culprit) {
			return c, true
		}
	}
	return Candidate{}, false
}

func (r Revert) isFor(c planner.Culprit) bool {
	return c.Repo == r.Repo && c.Task == r.Task && c.Kind == planner.CulpritCommit && c.Last() == r.Commit
}

// WhyUnneeded says why an automatic revert is to be withdrawn, or returns "". culprits are all current ones.
//
// A culprit counts as fixed only once every branch that has it passes, so the branch's own failures are looked at too.
func (r Revert) WhyUnneeded(branch planner.Health, culprits []planner.Culprit) string {
	named, unfixed := false, false
	for _, c := range culprits {
		if r.isFor(c) {
			named = true
			unfixed = unfixed || !c.Fixed && !c.Removed
		}
	}
	switch {
	case !named:
		return "the commit is no longer the culprit"
	case unfixed && slices.ContainsFunc(branch.AllowedFailures, r.mayBeBehind):
		return "the task is allowed to fail now"
	case !unfixed || !slices.ContainsFunc(branch.Failures, r.mayBeBehind):
		return "the failure has ended without it"
	}
	return ""
}

func (r Revert) mayBeBehind(f planner.Failure) bool {
	if f.Task != r.Task && spec.SuiteOf(f.Task) != r.Task {
		return false
	}
	return len(r.Tests) == 0 || len(f.Tests) == 0 || slices.ContainsFunc(f.Tests, func(test types.TestName) bool { return slices.Contains(r.Tests, test) })
}

// StartedWithinADay counts a repository's automatic reverts that are under way, or were released in the last 24 hours.
func StartedWithinADay(all []Revert, repo types.Repo, now time.Time) (count int) {
	for _, r := range all {
		if r.Repo == repo && r.Automatic() && (r.State == Testing || now.Sub(r.Released) < 24*time.Hour) {
			count++
		}
	}
	return count
}

// TasksToPass returns the tasks of the reverted files that must pass. Those are all shards of the broken task, since
// a test can move from one to another.
func (r Revert) TasksToPass(file *spec.File) []*spec.Task { return file.Suite(spec.SuiteOf(r.Task)) }

// JobsFor returns jobs that together run some tasks, and as few others as can be. It returns nil if one of the tasks
// is only in jobs with a head-only task, which must never run on files that no branch has.
func JobsFor(tasks []*spec.Task) (jobs []*spec.Job) {
	for _, t := range tasks {
		usable := slices.DeleteFunc(slices.Clone(t.Jobs), func(j *spec.Job) bool {
			return slices.ContainsFunc(j.Tasks, func(other *spec.Task) bool { return other.HeadOnly })
		})
		if len(usable) == 0 {
			return nil
		}
		if !slices.ContainsFunc(usable, func(j *spec.Job) bool { return slices.Contains(jobs, j) }) {
			jobs = append(jobs, slices.MinFunc(usable, func(a, b *spec.Job) int { return len(a.Tasks) - len(b.Tasks) }))
		}
	}
	return jobs
}

// HasPassed reports whether some attempts show that all of a task passes. A run of only some tests does not show that,
// unless it completes a whole run.
func HasPassed(t *spec.Task, attempts []*types.Task) bool {
	return slices.ContainsFunc(attempts, func(a *types.Task) bool {
		return a.Name == t.Name && a.Status == types.TaskSuccess && !a.Discarded && (!a.IsPartial() || a.Tests != nil && a.Tests.Completes != "")
	})
}
