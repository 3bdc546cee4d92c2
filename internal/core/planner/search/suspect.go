package search

import (
	"math"
	"slices"
)

const (
	// minFailures is how often a commit must fail before it is named.
	minFailures = 2
	// maxFailures bounds the cost of confirming a culprit for a task that nearly always fails by chance.
	maxFailures = 20
	// isolatedFailures is how often a commit is tried if a child of it passes, because
	// a failure between two passes suggests a flake.
	isolatedFailures = 4
	// errorRate is the accepted chance of naming a wrong culprit for one task. It is
	// half of the 1 in 100 that is promised, because the flake rate is only an estimate.
	errorRate = 0.005
)

// suspect is a failure that no earlier one explains, with the commits that may have caused it.
type suspect struct {
	failed site
	// failures counts the failures at the failed commit.
	failures int
	// explains holds the positions of the failed commit and of the later failures that began there.
	explains []int
	// others are the rest of the range, newest first. None of them has passed.
	others []site
	// parents are the failed commit's parents that have no pass of their own, and are
	// cleared only by a descendant's. They are tested before the commit is named.
	parents []site
	// openEnded is set if the cause may lie before the range, because no pass bounds it.
	openEnded bool
	// confirmed is set once the commit has failed often enough to rule out chance.
	confirmed bool
	// flaky is set if the task has both passed and failed at some commit.
	flaky bool
	// isolated is set if a child passes, and the commit has failed fewer than
	// isolatedFailures times. It is tried again, but its culprit is reported meanwhile.
	isolated bool
	// mergeCheck is set if a failure on a merged branch explains this one, unless the
	// line that it was merged into fails too. others then holds one commit of that
	// line. Such a suspect asks for that one run, and never becomes a culprit.
	mergeCheck bool
}

// site is a commit, with the Prober's answer about running the task there.
type site struct {
	position int
	Probe
}

func isTestable(s site) bool { return s.Testable }

// isNarrowed reports whether no commit but the failed one is left to test.
func (s *suspect) isNarrowed() bool {
	return !slices.ContainsFunc(s.others, isTestable) && !slices.ContainsFunc(s.parents, isTestable)
}

// isSolved reports whether the search is over, with an answer.
func (s *suspect) isSolved() bool { return s.confirmed && !s.mergeCheck && s.isNarrowed() }

// isSingleCommit reports whether the search is over, and its answer is one commit.
func (s *suspect) isSingleCommit() bool { return s.isSolved() && !s.openEnded && len(s.others) == 0 }

// findSuspects returns a subject's suspects in order of position.
func (s *Searches) findSuspects(subject Subject) (suspects []*suspect) {
	if !slices.ContainsFunc(subject.Results, Result.isBad) {
		return nil
	}
	// Only failures at good commits are known to be chance, so the flake rate comes from those commits.
	var flakes, passes, tested int
	for _, r := range subject.Results {
		if r.isGood() {
			flakes += int(r.Failures)
			passes += int(r.Passes)
		}
		if r.isGood() || r.isBad() {
			tested++
		}
	}
	needed := FailuresNeeded(flakes, passes, tested)

	s.marks = slices.Grow(s.marks[:0], len(subject.Results))
	e := &examination{Subject: subject, marks: s.marks, origins: map[int]int{}}
	for position, r := range subject.Results {
		if !r.isBad() {
			continue
		}
		// A head-only failure is traced too, because later failures need its origin.
		found := e.suspectAt(position)
		if found != nil && !r.HeadOnly {
			found.failures = int(r.Failures)
			found.confirmed = found.failures >= needed && !r.Unconfirmed
			found.flaky = flakes > 0
			suspects = append(suspects, found)
		}
		byPosition := func(s *suspect, position int) int { return s.failed.position - position }
		if i, exists := slices.BinarySearchFunc(suspects, e.origins[position], byPosition); exists {
			suspects[i].explains = append(suspects[i].explains, position)
		}
	}
	return suspects
}

// FailuresNeeded returns how often a commit must fail before chance is ruled out, for a
// task with the given numbers of flaky failures, passes and tested commits.
//
// A good commit fails n times in a row with the chance rate^n. Every tested commit
// was an opportunity for that, so n must make tested * rate^n less than errorRate.
func FailuresNeeded(flakes, passes, tested int) int {
	if flakes == 0 {
		return minFailures
	}
	// Adding two of each outcome prevents a rate that is based on few runs from looking certain.
	rate := float64(flakes+2) / float64(flakes+passes+4)
	needed := int(math.Log(errorRate/float64(tested))/math.Log(rate)) + 1
	return min(max(needed, minFailures), maxFailures)
}
