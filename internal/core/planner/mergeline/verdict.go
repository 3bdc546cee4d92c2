package mergeline

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// maxNamedTests is how many failing tests a Failure or a Wait names.
const maxNamedTests = 100

// Verdict returns what the results say about a target's line. Refresh must be called first.
//
// It rejects at most one step, since the steps behind that one are about to be built again without it.
func (s *Set) Verdict(target mergequeue.Target) mergequeue.Verdict {
	l := s.find(target)
	if l == nil {
		return mergequeue.Verdict{}
	}
	r := l.review
	verdict := mergequeue.Verdict{Passed: r.passed}
	for number := r.passed + 1; number <= len(l.Steps); number++ {
		if rejection, rejects := r.rejection(number); rejects {
			verdict.Rejections = []mergequeue.Rejection{rejection}
			break
		}
	}
	if n := r.firstSuspicion(); n != nil {
		verdict.Suspect = l.step(n.suspect).Entry
	}
	return verdict
}

func (r *review) rejection(number int) (rejection mergequeue.Rejection, rejects bool) {
	rejection.Entry = r.step(number).Entry
	if r.isToBlameForFault(number) {
		rejection.Reason = "it " + r.required[number].fault
		return rejection, true
	}
	if t := r.taskClosedTo(number); t != nil {
		rejection.Reason = fmt.Sprintf("it is an untrusted change, and the required task %s needs the pool %q, which does not have allow_try", t.Name, t.Dimensions.Pool())
		return rejection, true
	}
	n := r.proofAgainst(number)
	if n == nil || !r.isNextInTurn(number) && !n.failsAlone() {
		return rejection, false
	}
	clash := n.findClash()
	rejection.Reason, rejection.Failure = n.describeProof(clash.with)
	return rejection, len(clash.toRun) == 0
}

// isToBlameForFault reports whether a step's tasks file has a fault, and would have it whatever becomes of the steps
// ahead. That is not so if one of those takes the job off the list of required ones.
func (r *review) isToBlameForFault(number int) bool {
	required, before := r.required[number], r.sites[number-1].file()
	switch {
	case required.fault == "":
		return false
	case number == 1 || before == r.sites[0].file():
		return true
	case required.lacks == "" || !r.required[number-1].isKnown():
		return false
	}
	return slices.ContainsFunc(r.listedIn(before), func(job listed) bool { return job.name == required.lacks && !job.rule.Experimental })
}

// taskClosedTo returns a required task that can never run for an untrusted step, or nil. Such a step would hold up
// all others for good. If a step ahead of it may be why the task is required, the answer waits until that has left.
func (r *review) taskClosedTo(number int) *spec.Task {
	site := r.sites[number]
	isFiltered := func(job listed) bool { return len(job.rule.Locations) > 0 }
	if !r.step(number).Untrusted || !r.required[number].isKnown() {
		return nil
	}
	if number > 1 && (r.sites[number-1].file() != r.sites[0].file() || slices.ContainsFunc(r.listedIn(r.listFor(number)), isFiltered)) {
		return nil
	}
	for _, t := range r.required[number].tasks {
		// An untouched task may be required only for the sake of a step ahead.
		if !r.mayRun(site, t) && (number == 1 || !r.step(number).Untouched.Has(t)) {
			return t
		}
	}
	return nil
}

// proofAgainst returns an inquiry that has proven a step to break a task that it requires, or nil.
func (r *review) proofAgainst(number int) *inquiry {
	for _, n := range r.searches {
		if n.proven && n.suspect == number && r.requires(number, n.name) {
			return n
		}
	}
	return nil
}

// firstSuspicion returns the inquiry with the earliest step that is likely to be the cause, or nil.
func (r *review) firstSuspicion() *inquiry {
	for _, n := range slices.Backward(r.searches) {
		if n.suspect > r.passed && n.belief.Weights[n.suspect] >= likely {
			return n
		}
	}
	return nil
}

// isNextInTurn reports whether nothing ahead of a step can still be rejected. A change may fail only together
// with one ahead of it, and must not be rejected for the sake of a change that never lands.
//
// So it must be the first step, or the steps ahead must have passed everything but what the target fails too.
func (r *review) isNextInTurn(number int) bool {
	if number == 1 {
		return true
	}
	ahead, stalled := number-1, false
	for _, t := range r.required[ahead].tasks {
		if r.accepts(ahead, t) {
			continue
		}
		if r.stallOf(ahead, t) == nil {
			return false
		}
		stalled = true
	}
	return stalled
}

// describeProof returns the reason and the evidence for rejecting the suspect.
func (n *inquiry) describeProof(clashesWith []types.Ref) (string, *mergequeue.Failure) {
	const steps = 10_000
	attempt, answer := n.spots[n.suspect].lastWholeFailure(), n.belief.At(n.suspect)
	failure := &mergequeue.Failure{
		Task: n.name, Tests: failedTests(attempt), Attempt: attempt.ID, ClashesWith: clashesWith,
		Confidence: min(math.Floor(answer.Confidence*steps), steps-1) / steps,
	}
	reason := fmt.Sprintf("it breaks %s, which failed %d of %d runs with it, and %d of %d without it (%s sure)",
		search.DescribeSubject(n.name, failure.Tests), answer.After.Failures, answer.After.Runs(), answer.Before.Failures, answer.Before.Runs(),
		search.Evidence{Confidence: failure.Confidence}.Percent())
	if len(clashesWith) > 0 {
		var names []string
		for _, ref := range clashesWith {
			names = append(names, mergequeue.ShortRef(ref))
		}
		reason += "; it clashes with " + strings.Join(names, " or ") + ", without which it passes"
	}
	if attempt.Queue.Untrusted && len(n.spots[n.suspect].task.Secrets) > 0 {
		reason += "; as an untrusted change, it ran without the task's secrets"
	}
	return reason, failure
}

func failedTests(a *scope.Attempt) []types.TestName {
	names := testresult.Names(a.UnmutedFailures())
	return names[:min(len(names), maxNamedTests)]
}
