package search

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/internal/core/planner/score"
)

// nextRuns returns the runs that bring a suspect nearer to its answer.
//
// It offers at most one new split. Once that run has started, the task is examined
// again, the commit is busy, and the next split is offered at a lower gain. That
// is how spare machines come to search one range in several places at once.
func (s *Searches) nextRuns(g *dag.Graph, suspect *suspect) (runs []Run) {
	failed := g.At(suspect.failed.position)
	if suspect.isSolved() && !suspect.isolated || failed.Role == history.Past {
		return nil
	}
	offer := func(at site, underWay, commitsLeft int) {
		if at.Ready {
			runs = append(runs, Run{Position: at.position, Gain: score.SearchGain(underWay, commitsLeft)})
		}
	}
	size := 1 + len(suspect.others)
	if suspect.mergeCheck {
		offer(suspect.others[0], 0, size)
		return runs
	}
	if suspect.isNarrowed() || s.repeatsFirst(suspect, failed.Head) {
		offer(suspect.failed, 0, 1)
		return runs
	}

	for _, parent := range suspect.parents {
		offer(parent, 0, size)
	}
	underWay := 0
	for _, other := range suspect.others {
		if other.Busy {
			underWay++
			// A commit that is both busy and ready has another dependency that can start.
			offer(other, 0, size)
		}
	}
	guesses := s.guesses(g, suspect)
	if len(guesses) == 0 {
		offer(s.bestSplit(g, suspect), underWay, size)
	} else if i := slices.IndexFunc(guesses, func(guess site) bool { return !guess.Busy }); i >= 0 {
		// If the guess is right, only it and its parent are left to test.
		offer(guesses[i], underWay, 2)
	}
	return runs
}

// repeatsFirst reports whether a single failure should be repeated before its range is
// searched. For a flaky task one more run is cheaper than a search for a failure that
// may be chance. And if a head's retry is due anyway, it may as well come first.
func (s *Searches) repeatsFirst(suspect *suspect, atHead bool) bool {
	failed := suspect.failed
	if suspect.failures >= minFailures || !failed.Testable {
		return false
	}
	return suspect.flaky || s.retryHeadFirst && atHead && failed.HasAttemptsLeft && !failed.Busy
}

// guesses returns the commits to try before any split. One commit often breaks
// many tasks, so these are the culprit of another task and then its parents. Of
// several such culprits in the range it takes the middle one.
func (s *Searches) guesses(g *dag.Graph, suspect *suspect) []site {
	isBlamed := func(at site) bool { return s.blamed[g.At(at.position).ID] > 0 }
	parentsOf := func(child site) (parents []site) {
		for _, other := range suspect.others {
			if other.Testable && g.IsParent(other.position, child.position) {
				parents = append(parents, other)
			}
		}
		return parents
	}
	if isBlamed(suspect.failed) {
		if parents := parentsOf(suspect.failed); len(parents) > 0 {
			return parents
		}
	}
	var blamed []site
	for _, other := range suspect.others {
		if other.Testable && isBlamed(other) {
			blamed = append(blamed, other)
		}
	}
	if len(blamed) == 0 {
		return nil
	}
	guess := blamed[len(blamed)/2]
	return append([]site{guess}, parentsOf(guess)...)
}

// bestSplit picks the commit whose result is expected to rule out the most
// commits for each task that has to run there. If no commit is free to be tested
// it returns the zero site, which is not Ready.
//
// Take a part of m commits, and a commit that reaches n of them, itself included.
// It fails with the chance n/m, which rules out the other m-n, and otherwise rules
// out those n. The expected number is thus in proportion to n*(m-n)/m, which is
// highest in the middle of the largest part. Of equal commits the newest wins.
func (s *Searches) bestSplit(g *dag.Graph, suspect *suspect) (best site) {
	partOf, sizes := divide(g, suspect)
	bestWorth := 0.0
	for _, other := range slices.Backward(suspect.others) {
		part := partOf[other.position]
		if part < firstPart {
			continue
		}
		n, m := s.counter.Count(g, partOf, other.position), sizes[part-firstPart]
		worth := float64(n*(m-n)) / float64(m*other.Cost)
		if worth >= bestWorth {
			best, bestWorth = other, worth
		}
	}
	return best
}

// These are the values that divide gives a commit. Parts are numbered from firstPart on.
const (
	notFree = iota
	unassigned
	firstPart
)

// divide cuts a suspect's range into parts at the commits that are busy or cannot be
// tested. A part is such a commit, or the failed one, with the free commits below it.
// The search then goes on in the middle of a part rather than right next to a run that
// is about to give the same information, or to a commit that does not build.
//
// It returns the part of each free commit, by position, and the size of each part.
func divide(g *dag.Graph, suspect *suspect) (partOf, sizes []int) {
	partOf = make([]int, suspect.failed.position+1)
	for _, other := range suspect.others {
		if other.Testable && !other.Busy {
			partOf[other.position] = unassigned
		}
	}
	var members []int
	addPart := func(top int) {
		members = append(members[:0], top)
		for i := 0; i < len(members); i++ {
			for _, parent := range g.Parents(members[i]) {
				if partOf[parent] == unassigned {
					partOf[parent] = firstPart + len(sizes)
					members = append(members, parent)
				}
			}
		}
		sizes = append(sizes, len(members))
	}
	for _, other := range slices.Backward(suspect.others) {
		if partOf[other.position] == notFree {
			addPart(other.position)
		}
	}
	addPart(suspect.failed.position)
	return partOf, sizes
}
