package outage

import (
	"iter"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// maxTests is how many of a control failure's tests are followed. They go into its record, and a few tell as much as all.
const maxTests = 20

// series is the attempts at one task name in one window.
type series struct {
	repo *window.Repo
	name types.TaskName
}

// at returns the attempts at one commit. Those at a commit that the task's paths rule out count for its origin.
func (s series) at(c *window.Commit) []*scope.Attempt {
	if !c.Tried() {
		return nil
	}
	if t := c.Task(s.name); t != nil && !c.IsRuledOut(t) {
		return c.Runs(t).Attempts()
	}
	return nil
}

// all yields every attempt with its commit, parents first.
func (s series) all() iter.Seq2[*window.Commit, *scope.Attempt] {
	return func(yield func(*window.Commit, *scope.Attempt) bool) {
		for _, c := range s.repo.Commits() {
			for _, a := range s.at(c) {
				if !yield(c, a) {
					return
				}
			}
		}
	}
}

// lastPass returns when the newest attempt began that has run and passed a subject, or 0 if there is none.
func (s series) lastPass(what subject) (began int64) {
	for _, a := range s.all() {
		if a.Order.Began > began && what.worksIn(a) {
			began = a.Order.Began
		}
	}
	return began
}

// subject is what has stopped working: some tests or, if it is empty, the task as a whole. Tests are followed by
// name so that an outage can begin and end in a suite that fails anyway, because of another test.
type subject []types.TestName

// passedIn reports whether all of the subject has passed in an attempt.
func (s subject) passedIn(a *scope.Attempt) bool {
	if a.Status == types.TaskSuccess && (!a.IsPartial() || a.Tests != nil && a.Tests.Completes != "") {
		return true
	}
	didNotPass := func(name types.TestName) bool { return !a.TestResults.Find(name).Status.IsPass() }
	return len(s) > 0 && a.IsEvidence() && !slices.ContainsFunc(s, didNotPass)
}

// worksIn is like passedIn, but leaves out a reused result, which says nothing about the present state of the world.
func (s subject) worksIn(a *scope.Attempt) bool { return a.ReusedFrom == "" && s.passedIn(a) }

// failedIn reports whether some of the subject has failed in an attempt, or was cut off by a crash.
func (s subject) failedIn(a *scope.Attempt) bool {
	failed := func(name types.TestName) bool { return a.TestResults.Find(name).Status == testresult.Failed }
	if a.FailedOnlyInTests() && len(s) > 0 {
		return slices.ContainsFunc(s, failed)
	}
	return a.Failed() && !s.passedIn(a)
}

// spares reports whether an attempt has passed the subject, or has failed only in other tests.
func (s subject) spares(a *scope.Attempt) bool {
	return s.passedIn(a) || len(s) > 0 && a.IsEvidence() && a.FailedOnlyInTests() && !s.failedIn(a)
}

// isCuredIn reports whether the subject has worked in an attempt, or has been removed from its suite or skipped.
func (s subject) isCuredIn(a *scope.Attempt) bool {
	return s.worksIn(a) || a.ReusedFrom == "" && !a.IsPartial() && s.spares(a)
}

// control is a failure of something that had passed at the same commit.
type control struct {
	*scope.Attempt
	subject subject
	// alike is set if the pass and the failure were both whole runs, or both partial ones. Otherwise the
	// difference may lie in the tests, as when one needs what another leaves behind.
	alike bool
}

// canSpoil reports whether an attempt is a failure that an outage can explain. A lack of memory explains itself.
func canSpoil(a *scope.Attempt) bool {
	return a.Failed() && a.ForcedJob == "" && a.Reason != types.ReasonOutOfMemory
}

// asControl returns an attempt as a control, and reports whether it is one, given all attempts at its commit.
func asControl(a *scope.Attempt, atCommit []*scope.Attempt) (c control, is bool) {
	if !canSpoil(a) {
		return control{}, false
	}
	c.Attempt = a
	for _, earlier := range atCommit {
		if !earlier.IsEvidence() || earlier.Order.Ended >= a.Order.Began {
			continue
		}
		lost, worse := compare(earlier, a)
		if alike := earlier.IsPartial() == a.IsPartial(); worse && (!is || alike) {
			c.subject, c.alike, is = lost, alike, true
		}
	}
	return c, is
}

// compare reports whether a failure has lost something that passed in an earlier attempt, and returns that.
func compare(earlier, failure *scope.Attempt) (lost subject, worse bool) {
	if !failure.FailedOnlyInTests() {
		// A partial run leaves tests out anyway, so it can only have lost the ones that it was asked to run.
		wasCutOff := func(name types.TestName) bool {
			return (!failure.IsPartial() || failure.Selected(name)) && !subject{name}.passedIn(failure)
		}
		// A crash is followed through one of the tests that it has cut off, where the task has reports.
		if earlier.TestResults != nil {
			for _, test := range earlier.TestResults.All() {
				if test.Status.IsPass() && wasCutOff(test.Name) {
					return subject{test.Name}, true
				}
			}
		}
		return nil, subject{}.passedIn(earlier)
	}
	for _, test := range failure.UnmutedFailures() {
		if len(lost) < maxTests && (subject{test.Name}).passedIn(earlier) {
			lost = append(lost, test.Name)
		}
	}
	return lost, len(lost) > 0
}
