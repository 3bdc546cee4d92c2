package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
)

// isProven reports whether the suspect has broken the task beyond doubt.
//
// The model takes runs to be independent, and in an outage they are not. So the suspect must fail, its parent must then
// pass, and the suspect must fail once more. An outage may have begun right after that pass, so all failures since
// count as only one.
func (n *inquiry) isProven() bool {
	s, seen := &n.spots[n.suspect], n.q.Commits[n.suspect].Counts
	if n.suspect == 0 || s.lastWholeFailure() == nil || seen.Failures <= 2*seen.Passes || n.belief.Weights[n.suspect] < confidence {
		return false
	}
	// A later change may have mended it, and the two can then land together.
	if slices.ContainsFunc(n.spots[n.suspect:n.end+1], func(s spot) bool { return s.awaitsRepeat() }) {
		return false
	}
	if n.spots[n.suspect-1].task == nil {
		return true
	}
	control := n.lastControl()
	if control == nil {
		return false
	}
	q := n.q.Clone()
	for number := n.suspect; number <= n.end; number++ {
		for _, a := range n.failuresAt(number) {
			if a.Order.Ended > control.Order.Began {
				q.Commits[number].Failures--
			}
		}
	}
	q.Commits[n.suspect].Failures++
	if changepoint.Weigh(q).Weights[n.suspect] < confidence {
		return false
	}
	// A task that has flaked lately may be much flakier than its longer history says.
	if n.recent.Failures == 0 && !slices.ContainsFunc(q.Commits[:n.suspect], func(c changepoint.Commit) bool { return c.Failures > 0 }) {
		return true
	}
	q.Before = n.recent
	return changepoint.Weigh(q).Weights[n.suspect] >= confidence
}

// mayBeTheMachine reports whether the suspect has failed on only one machine, and its parent has not passed there since.
func (n *inquiry) mayBeTheMachine() bool {
	failures, s, parent := n.failuresAt(n.suspect), &n.spots[n.suspect], &n.spots[n.suspect-1]
	first := failures[0]
	if slices.ContainsFunc(failures, func(a *scope.Attempt) bool { return a.Machine != first.Machine }) {
		return false
	}
	sharesMachines := parent.task != nil && parent.site.Shape(parent.task) == s.site.Shape(s.task)
	if !sharesMachines && len(failures) >= maxFailuresOnOneMachine {
		return false
	}
	return !slices.ContainsFunc(slices.Concat(parent.results, parent.partial), func(a *scope.Attempt) bool {
		return a.Machine == first.Machine && a.Order.Began > first.Order.Ended && n.isRealPass(parent, a)
	})
}

// isRealPass reports whether one of a spot's attempts has run, and has passed the task or the followed tests.
func (n *inquiry) isRealPass(s *spot, a *scope.Attempt) bool {
	if slices.Contains(s.results, a) {
		return a.ReusedFrom == "" && !a.Failed()
	}
	return a.ReusedFrom == "" && n.showsOfTests(a).Passes > 0
}

// failuresAt returns the failures that the question counts at a commit after good.
func (n *inquiry) failuresAt(number int) (failures []*scope.Attempt) {
	s := &n.spots[number]
	for _, a := range slices.Concat(s.results, s.partial) {
		if a.Failed() && (slices.Contains(s.results, a) || n.showsOfTests(a).Failures > 0) {
			failures = append(failures, a)
		}
	}
	return failures
}

// lastControl returns the newest pass of the suspect's parent that has failures of the suspect on both sides, or nil.
// A partial run is a control only for a failure that a partial run has repeated.
func (n *inquiry) lastControl() (control *scope.Attempt) {
	failures, parent := n.failuresAt(n.suspect), &n.spots[n.suspect-1]
	for _, a := range slices.Concat(parent.results, parent.partial) {
		if !n.isRealPass(parent, a) {
			continue
		}
		isPartial := !slices.Contains(parent.results, a)
		before := func(failure *scope.Attempt) bool { return failure.Order.Ended < a.Order.Began }
		after := func(failure *scope.Attempt) bool {
			return failure.Order.Began > a.Order.Began && (!isPartial || failure.IsPartial())
		}
		isNewest := control == nil || a.Order.Began > control.Order.Began
		if isNewest && slices.ContainsFunc(failures, before) && slices.ContainsFunc(failures, after) {
			control = a
		}
	}
	return control
}
