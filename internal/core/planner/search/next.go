package planner

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// nextRuns returns the runs that bring a suspect nearer to its answer.
func (p *Planner) nextRuns(series *series, s *suspect) []choice {
	if s.solved() && !s.doubtful || s.failed.Role == history.Past {
		return nil
	}
	var runs []choice
	size := 1 + len(s.others)
	add := func(at probe, underWay, size int) {
		if at.route.next != nil {
			score := searchGain(underWay, size) * at.priorities[at.spec.Index]
			runs = append(runs, choice{at: at.commit, task: at.route.next, purpose: types.PurposeSearch, score: score})
		}
	}
	if s.aside {
		add(s.others[0], 0, size)
		return runs
	}
	if s.narrowed() {
		add(s.failed, 0, 1)
		return runs
	}
	// One more run is cheaper than a search for a failure that may be chance.
	// Without backfill the head's retry is due anyway, so it may as well come first.
	if r := s.failed.runsOf(s.failed.spec); r.failures < leastFailures && s.failed.testable {
		if s.flaking || !p.settings.Backfill && s.failed.Head && !r.exhausted && !s.failed.route.busy {
			add(s.failed, 0, 1)
			return runs
		}
	}
	for _, parent := range s.parents {
		add(parent, 0, size)
	}
	underWay := 0
	for _, other := range s.others {
		if other.route.busy {
			underWay++
			add(other, 0, size) // another of its dependencies
		}
	}
	if guesses := s.guesses(series.repo); len(guesses) > 0 {
		if i := slices.IndexFunc(guesses, func(p probe) bool { return !p.route.busy }); i >= 0 {
			add(guesses[i], underWay, 2)
		}
	} else if split, found := p.bestSplit(s); found {
		add(split, underWay, size)
	}
	return runs
}

// guesses returns the commits to try before any split: the culprit of another
// task, and then its parents. Of several in the range it takes the middle one.
func (s *suspect) guesses(r *repo) []probe {
	parentsOf := func(c *commit) []probe {
		return slices.DeleteFunc(slices.Clone(s.others), func(p probe) bool {
			return !p.testable || !slices.Contains(c.parents, p.commit)
		})
	}
	if r.culprits[s.failed.ID] > 0 {
		if parents := parentsOf(s.failed.commit); len(parents) > 0 {
			return parents
		}
	}
	var known []probe
	for _, other := range s.others {
		if other.testable && r.culprits[other.ID] > 0 {
			known = append(known, other)
		}
	}
	if len(known) == 0 {
		return nil
	}
	guess := known[len(known)/2]
	return append([]probe{guess}, parentsOf(guess.commit)...)
}

// bestSplit picks the commit whose result is expected to rule out the most for
// each task that has to run there. Commits that are under way, or cannot be
// tested, cut the range into parts: the search then goes on in the middle of
// the largest, not next to them.
func (p *Planner) bestSplit(s *suspect) (best probe, found bool) {
	free := map[*commit]bool{}
	for _, other := range s.others {
		free[other.commit] = other.testable && !other.route.busy
	}
	parts, sizes := map[*commit]*commit{}, map[*commit]int{}
	cut := func(top *commit) {
		for part := []*commit{top}; sizes[top] < len(part); sizes[top]++ {
			for _, parent := range part[sizes[top]].parents {
				if free[parent] && parts[parent] == nil {
					parts[parent], part = top, append(part, parent)
				}
			}
		}
	}
	for _, other := range slices.Backward(s.others) {
		if !free[other.commit] {
			cut(other.commit)
		}
	}
	cut(s.failed.commit)

	bestWorth := 0.0
	for _, other := range slices.Backward(s.others) {
		top := parts[other.commit]
		if top == nil {
			continue
		}
		p.scratch.count(other.commit, func(c *commit) bool { return parts[c] == top })
		n, m := p.scratch.counts[other.position], sizes[top]
		if worth := float64(n*(m-n)) / float64(m*other.route.length); worth >= bestWorth {
			best, bestWorth, found = other, worth, true
		}
	}
	return best, found
}
