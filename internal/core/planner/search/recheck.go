package search

import (
	"math"
	"slices"
)

// The model takes runs to be independent, and an outage breaks that: a full disk or an expired certificate makes every run
// fail from some time on. The oldest commit that happens to run then looks just like a culprit.
//
// So a commit is named only after its failure has been seen on both sides of a pass of its parent: it fails, then the
// parent runs again and passes, and it fails once more. No single outage can do that, whenever it begins and ends.

// MaxFailedRechecks is how often the commits before a suspect may fail again before the search stops asking.
// By then the cause is not a commit, and package outage has said so.
const MaxFailedRechecks = 12

// recheck is how far the recheck of a suspect has come.
type recheck uint8

const (
	// recheckDone is also the state of a suspect that can have no recheck.
	recheckDone recheck = iota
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

// reviewRechecks sets a narrowed suspect's recheck.
func (e *examination) reviewRechecks(s *suspect) {
	if !slices.ContainsFunc(s.controls, isTestable) {
		return
	}
	firstFailure, lastFailure := int64(math.MaxInt64), int64(0)
	for _, a := range e.Prober.Attempts(s.failed.position) {
		firstFailure, lastFailure = min(firstFailure, a.Ended), max(lastFailure, a.Ended)
	}

	firstPass, failures := int64(math.MaxInt64), 0
	for _, control := range s.controls {
		for _, a := range e.Prober.Attempts(control.position) {
			switch {
			case a.Began < firstFailure:
			case a.Failed:
				failures++
			default:
				firstPass = min(firstPass, a.Began)
			}
		}
	}
	switch {
	case firstPass == math.MaxInt64 && failures >= MaxFailedRechecks:
		s.recheck = recheckFails
	case firstPass == math.MaxInt64:
		s.recheck = awaitsPass
	case lastFailure < firstPass && s.failed.Testable:
		s.recheck = awaitsFailure
	}
}
