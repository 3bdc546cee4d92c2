package search

import (
	"iter"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
)

const (
	// minFailures is how often a commit must fail before it is named, however clean the task's history is.
	minFailures = 2
	// maxRunsAtCommit bounds the cost of a search for a task that fails most of the time anyway.
	maxRunsAtCommit = 60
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
	// controls are the commits with a pass that bound the range, newest first.
	controls []site
	// parents are the failed commit's parents that have no pass of their own, and are
	// cleared only by a descendant's. They are tested before the commit is named.
	parents []site
	// openEnded is set if the cause may lie before the range, because no pass bounds it.
	openEnded bool
	// passesNext is set if a child of the failed commit has passed.
	passesNext bool
	// mergeCheck is set if a failure on a merged branch explains this one, unless the
	// line that it was merged into fails too. others then holds one commit of that
	// line. Such a suspect asks for that one run, is not weighed, and never becomes a culprit.
	mergeCheck bool

	// belief is about a stretch of the window, which begins at the position offset.
	belief *changepoint.Belief
	offset int
	// confidence is the weight of the whole range, and isSure is set if that is enough for an answer.
	confidence float64
	isSure     bool
	// isSolvedAlone is set if the search would be over without the culprits of other tasks too.
	isSolvedAlone bool
	// needsFailure is set if the failed commit must fail again, whatever the confidence.
	needsFailure bool
	recheck      recheck
	// fix is the question of which commit has fixed the break, if that is being asked.
	fix *idleQuestion
}

// sites yields the commits of the range, newest first.
func (s *suspect) sites() iter.Seq[site] {
	return func(yield func(site) bool) {
		more := yield(s.failed)
		for i := 0; more && i < len(s.others); i++ {
			more = yield(s.others[i])
		}
	}
}

func (s *suspect) evidence() Evidence {
	return evidenceOf(s.belief.At(s.failed.position-s.offset), s.confidence)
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
func (s *suspect) isSolved() bool {
	return s.isSure && !s.needsFailure && s.recheck == recheckDone && s.isNarrowed()
}

// isSingleCommit reports whether the search is over, and its answer is one commit.
func (s *suspect) isSingleCommit() bool { return s.isSolved() && !s.openEnded && len(s.others) == 0 }

// findSuspects returns the subject's suspects in order of position.
func (e *examination) findSuspects() (suspects []*suspect) {
	for position, r := range e.Results {
		if !r.isBad() {
			continue
		}
		// A head-only failure is traced too, because later failures need its origin.
		found := e.suspectAt(position)
		if found != nil && !r.HeadOnly {
			found.failures = int(r.Failures)
			suspects = append(suspects, found)
		}
		byPosition := func(s *suspect, position int) int { return s.failed.position - position }
		if i, exists := slices.BinarySearchFunc(suspects, e.origins[position], byPosition); exists {
			suspects[i].explains = append(suspects[i].explains, position)
		}
	}
	for _, s := range suspects {
		if s.mergeCheck {
			continue
		}
		e.weigh(s)
		if e.TraceFixes && s.isSolved() && !s.openEnded {
			s.fix = e.askForFix(s)
		}
	}
	return suspects
}
