package search

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
)

// The model takes runs to be independent, and an outage breaks that: a full disk or an expired certificate makes every run
// fail from some time on. The oldest commit that happens to run then looks just like a culprit.
//
// So a commit is named only after its failure has been seen on both sides of a pass of its parent: it fails, then the
// parent runs again and passes, and it fails once more. No single outage can do that, whenever it begins and ends.
//
// A failure by chance, followed by an outage, can. So the failures after the parent's pass count as only one, and the
// suspect must have the confidence even so. If it lacks that, the parent is run again later.
//
// So can one bad machine. The suspect must therefore fail on two machines, or on one where its parent has passed since.

// MaxFailedRechecks is how often the commits before a suspect may fail again before the search stops asking.
// By then the cause is not a commit, and package outage has said so.
const MaxFailedRechecks = 12

// maxFailuresOnOneMachine is how often a suspect fails on one machine before the search stops waiting for another.
// The commit may have asked for a kind of machine of which there is only one, and which its parent does not use.
const maxFailuresOnOneMachine = 10

// recheck is how far the recheck of a suspect has come.
type recheck uint8

const (
	// recheckDone is also the state of a suspect that can have no recheck.
	recheckDone recheck = iota
	// tooEarly means that the suspect would lack the confidence even after a recheck, so other runs come first.
	tooEarly
	// awaitsPass means that a commit before the suspect must pass again.
	awaitsPass
	// awaitsFailure means that it has, and the suspect must fail again.
	awaitsFailure
	// recheckFails means that the commits before the suspect only fail now.
	recheckFails
)

// wasNamedByFirstRelease reports whether the first release, whose records have no order, has named a narrowed suspect. It did
// so after two failures if the task had never flaked. Such a culprit stands after an upgrade, with the confidence that it has.
func (e *examination) wasNamedByFirstRelease(s *suspect) bool {
	failures := 0
	for _, a := range e.Prober.Attempts(s.failed.position) {
		if a.Ended == 0 {
			failures++
		}
	}
	return failures >= minFailures && !slices.ContainsFunc(e.Results, func(r Result) bool { return r.isGood() && r.Failures > 0 })
}

// rechecks sums up the runs at a narrowed suspect's controls that began after its first failure.
type rechecks struct {
	// lastPass is when the latest pass began, and lastFollowed is the same for the latest pass
	// after which the suspect has failed again. Both are noPass if there is none.
	lastPass, lastFollowed int64
	// failures counts the failures since lastPass.
	failures int
	// mayBeTheMachine is set if one bad machine could explain the suspect's failures.
	mayBeTheMachine bool
}

const noPass = -1

func (e *examination) rechecksOf(s *suspect) rechecks {
	firstFailure, lastFailure := int64(math.MaxInt64), int64(0)
	failures := e.Prober.Attempts(s.failed.position)
	for _, a := range failures {
		firstFailure, lastFailure = min(firstFailure, a.Ended), max(lastFailure, a.Began)
	}
	isElsewhere := func(a Attempt) bool { return a.Machine != failures[0].Machine }
	var attempts []Attempt
	for _, control := range s.controls {
		attempts = append(attempts, e.Prober.Attempts(control.position)...)
	}
	r := rechecks{lastPass: noPass, lastFollowed: noPass}
	r.mayBeTheMachine = len(failures) > 0 && len(failures) < maxFailuresOnOneMachine && !slices.ContainsFunc(failures, isElsewhere) && s.failed.Testable
	for _, a := range attempts {
		if a.Failed || a.Began < firstFailure {
			continue
		}
		r.lastPass = max(r.lastPass, a.Began)
		r.mayBeTheMachine = r.mayBeTheMachine && isElsewhere(a)
		if a.Began <= lastFailure || !s.failed.Testable {
			r.lastFollowed = max(r.lastFollowed, a.Began)
		}
	}
	for _, a := range attempts {
		if a.Failed && a.Began >= max(firstFailure, r.lastPass) {
			r.failures++
		}
	}
	return r
}

// reviewRechecks returns how far the recheck of a narrowed suspect has come. The question is the one that it was weighed with.
func (e *examination) reviewRechecks(s *suspect, q *changepoint.Question) recheck {
	control := slices.IndexFunc(s.controls, isTestable)
	if control < 0 {
		return recheckDone
	}
	r := e.rechecksOf(s)
	switch {
	case s.isSure && r.lastFollowed != noPass && !r.mayBeTheMachine && s.wouldBeSure(e.withOneFailureAfter(r.lastFollowed, s, q)):
		return recheckDone
	case r.lastPass > r.lastFollowed && s.wouldBeSure(e.withOneFailureAfter(r.lastPass, s, q)):
		return awaitsFailure
	case r.failures >= MaxFailedRechecks:
		return recheckFails
	case s.isSure, r.failures > 0:
		// A control that has failed is run again at once, because that is how an outage is noticed.
		return awaitsPass
	}
	hoped := q.Clone()
	if i := s.controls[control].position - s.offset; i >= 0 {
		hoped.Commits[i].Passes++
	} else {
		hoped.Before.Passes++
	}
	s.addFailure(hoped)
	if s.wouldBeSure(hoped) {
		return awaitsPass
	}
	return tooEarly
}

// withOneFailureAfter returns a question in which a suspect's break has caused exactly one failure since some moment.
func (e *examination) withOneFailureAfter(moment int64, s *suspect, q *changepoint.Question) *changepoint.Question {
	q = q.Clone()
	for _, position := range s.explains {
		counts := &q.Commits[position-s.offset].Counts
		for _, a := range e.Prober.Attempts(position) {
			if a.Failed && a.Ended > moment && counts.Failures > 0 {
				counts.Failures--
			}
		}
	}
	s.addFailure(q)
	return q
}

// addFailure counts one more failure at the suspect, unless it cannot run.
func (s *suspect) addFailure(q *changepoint.Question) {
	if s.failed.Testable {
		q.Commits[s.failed.position-s.offset].Failures++
	}
}

func (s *suspect) wouldBeSure(q *changepoint.Question) bool {
	return s.shareOf(changepoint.Weigh(q)) >= Confidence
}
