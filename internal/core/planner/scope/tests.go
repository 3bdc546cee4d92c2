package scope

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// MaxFailedTests is the most failed tests of one attempt that are followed one by one. More than
// that have a common cause, and count as a failure of the task as a whole.
const MaxFailedTests = 500

// IsEvidence reports whether the attempt says something about its commit, because it has passed or failed.
func (a *Attempt) IsEvidence() bool { return a.Status == types.TaskSuccess || a.Failed() }

// FailedTests returns the tests that failed in the attempt, muted or not. It returns
// nil if there are too many to follow. The caller must not change the slice.
func (a *Attempt) FailedTests() []testresult.Test {
	if failed := a.TestResults.Failed(); len(failed) <= MaxFailedTests {
		return failed
	}
	return nil
}

// UnmutedFailures returns the failed tests that were not muted.
func (a *Attempt) UnmutedFailures() []testresult.Test {
	return slices.DeleteFunc(slices.Clone(a.FailedTests()), func(test testresult.Test) bool { return a.IsMuted(test.Name) })
}

// IsMuted reports whether a test of the attempt has failed and was muted.
func (a *Attempt) IsMuted(name types.TestName) bool {
	_, muted := slices.BinarySearch(a.Tests.Muted, name)
	return muted
}

// FailedOnlyInTests reports whether some tests failed in the attempt, all the others have run, and nothing else
// is known to have gone wrong. Only such a failure can be made up for, by a mute or by a partial run.
func (a *Attempt) FailedOnlyInTests() bool {
	return a.Reason == types.ReasonExit && len(a.FailedTests()) > 0 && len(a.Tests.Errors) == 0 && !a.Tests.Incomplete
}

// Selected reports whether a partial run was asked to run a test.
func (a *Attempt) Selected(name types.TestName) bool {
	_, found := slices.BinarySearchFunc(a.OnlyTests, name, func(test types.SelectedTest, name types.TestName) int {
		return cmp.Compare(test.Name, name)
	})
	return found
}

// RepeatedAFailure reports whether one of the tests that a partial run was asked to run has failed in it.
func (a *Attempt) RepeatedAFailure() bool {
	return a.Failed() && slices.ContainsFunc(a.OnlyTests, func(test types.SelectedTest) bool {
		return a.TestResults.Find(test.Name).Status == testresult.Failed
	})
}

// Partial returns the attempts that run only some tests.
func (r *Runs) Partial() []*Attempt {
	return slices.DeleteFunc(slices.Clone(r.attempts), (*Attempt).isWhole)
}

// Whole returns the attempts that run the whole task. The caller must not change the slice.
func (r *Runs) Whole() []*Attempt {
	if !slices.ContainsFunc(r.attempts, (*Attempt).IsPartial) {
		return r.attempts
	}
	return slices.DeleteFunc(slices.Clone(r.attempts), (*Attempt).IsPartial)
}

func (a *Attempt) isWhole() bool { return !a.IsPartial() }

// LastWholeResult returns the newest attempt that ran the whole task and has passed or failed, or nil.
func (r *Runs) LastWholeResult() (last *Attempt) {
	for _, a := range r.attempts {
		if a.isWhole() && a.IsEvidence() && (last == nil || CompareAge(a, last) > 0) {
			last = a
		}
	}
	return last
}

// countsForTask reports whether an attempt's result counts for the task as a whole. A partial run says nothing about
// the tests that it left out. Its success therefore counts only if it completes a whole run. Its failure counts only as
// a repeat of the same test's failure in a whole run, or else a search could use up the attempts of a task that can pass.
func (r *Runs) countsForTask(a *Attempt) bool {
	switch {
	case a.isWhole():
		return true
	case a.Status == types.TaskSuccess:
		return a.Tests != nil && a.Tests.Completes != ""
	}
	return a.Failed() && slices.ContainsFunc(r.Whole(), func(whole *Attempt) bool {
		return whole.Failed() && slices.ContainsFunc(a.FailedTests(), func(test testresult.Test) bool {
			return a.Selected(test.Name) && whole.TestResults.Find(test.Name).Status == testresult.Failed
		})
	})
}

// FailureDetail names the tests that have made a job fail, as in "TestA and TestB failed". It is empty if there are none.
func (s *Scope) FailureDetail(j *spec.Job) string {
	var failed []testresult.Test
	for _, t := range j.Tasks {
		if r := s.Runs(t); t.HasReports() && !t.AllowFailure && r.passes == 0 && r.failures > 0 {
			failed = append(failed, r.Representative().UnmutedFailures()...)
		}
	}
	if len(failed) == 0 {
		return ""
	}
	return testresult.Describe(testresult.Names(failed)) + " failed"
}

// Outcome returns the tasks and the tests that have made a job fail or end in a mishap. If there are none, it returns
// the tasks that the job was defined with.
func (s *Scope) Outcome(j *spec.Job) (o changeset.Outcome) {
	for _, t := range j.Tasks {
		r := s.Runs(t)
		if t.AllowFailure || r.passes > 0 || !r.exhausted && !r.spoiled && r.failures == 0 {
			continue
		}
		o.Tasks = append(o.Tasks, t.Name)
		if t.HasReports() && r.failures > 0 {
			o.Tests = append(o.Tests, testresult.Names(r.Representative().UnmutedFailures())...)
		}
	}
	if o.Tasks == nil {
		o.Tasks = j.TaskNames
	}
	return o
}
