package planner

import (
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/types"
)

// naiveSuspect is a failure that no earlier one explains. It works with plain sets
// of commits, where package search walks the graph once.
type naiveSuspect struct {
	*naive
	name   types.TaskName
	failed types.CommitID
	// others and parents are oldest first.
	others, parents []types.CommitID
	// These fields have the same meanings as their namesakes in package search.
	openEnded, confirmed, flaky, mergeCheck bool
	// tainted are the commits that cannot be tested because of an old, fixed failure.
	tainted []types.CommitID
}

func (s naiveSuspect) key(id types.CommitID) types.TaskKey { return regularKey(id, s.name) }

func (s naiveSuspect) testable(id types.CommitID) bool {
	t, c := s.spec(s.key(id)), s.commit(id)
	return t != nil && !slices.Contains(s.tainted, id) && !t.HeadOnly && c.Role != history.Past && s.priority(c, t) > 0 && !s.route(s.key(id)).blocked
}

func (s naiveSuspect) busy(id types.CommitID) bool { return s.testable(id) && s.route(s.key(id)).busy }

func (s naiveSuspect) narrowed() bool {
	return !slices.ContainsFunc(slices.Concat(s.others, s.parents), s.testable)
}

func (s naiveSuspect) single() bool {
	return s.narrowed() && s.confirmed && !s.mergeCheck && !s.openEnded && len(s.others) == 0
}

func (n *naive) suspects() (all []naiveSuspect) {
	origins := map[types.TaskKey]types.CommitID{}
	for _, c := range n.commits {
		if c.File == nil || !n.Search {
			continue
		}
		for _, t := range c.File.Tasks {
			s, ok := n.suspectAt(c.ID, t.Name, origins)
			if ok && !t.HeadOnly {
				all = append(all, s)
			}
		}
	}
	return all
}

func (s naiveSuspect) good(id types.CommitID) bool { return s.passes(s.key(id)) > 0 }

func (s naiveSuspect) bad(id types.CommitID) bool { return !s.good(id) && s.failures(s.key(id)) > 0 }

func (s naiveSuspect) builtOn(id types.CommitID, roots []types.CommitID) bool {
	ancestors := s.ancestors(id, func(types.CommitID) bool { return true })
	return slices.ContainsFunc(roots, func(root types.CommitID) bool { return ancestors[root] })
}

// behind returns the commits that paths from the failed one reach before they
// stop, less the ancestors of the passes among them. They come oldest first.
func (s naiveSuspect) behind(stop func(types.CommitID) bool) (reached, passes []types.CommitID) {
	found := map[types.CommitID]bool{s.failed: true}
	for _, c := range slices.Backward(s.commits) {
		switch {
		case !found[c.ID]:
		case slices.ContainsFunc(passes, func(pass types.CommitID) bool { return s.builtOn(pass, []types.CommitID{c.ID}) }):
		case s.good(c.ID):
			passes = append(passes, c.ID)
		default:
			reached = slices.Insert(reached, 0, c.ID)
			for _, parent := range c.Parents {
				found[parent] = found[parent] || c.ID == s.failed || !stop(c.ID)
			}
		}
	}
	return reached[:len(reached)-1], passes
}

func (s naiveSuspect) knownParents(id types.CommitID) []types.CommitID {
	return filter(s.commit(id).Parents, func(parent types.CommitID) bool { return s.commit(parent) != nil })
}

func (s naiveSuspect) lineStart(id types.CommitID) types.CommitID {
	if parents := s.commit(id).Parents; len(parents) > 0 && s.commit(parents[0]) != nil {
		return s.lineStart(parents[0])
	}
	return id
}

// suspectAt reports whether a commit is a suspect. It records in origins where the failure began.
func (n *naive) suspectAt(failed types.CommitID, name types.TaskName, origins map[types.TaskKey]types.CommitID) (naiveSuspect, bool) {
	s := naiveSuspect{naive: n, name: name, failed: failed}
	good, bad := s.good, s.bad
	if !bad(failed) {
		return s, false
	}
	reached, met := s.behind(bad)
	live := filter(reached, func(id types.CommitID) bool {
		origin := origins[s.key(id)]
		fixes := func(pass types.CommitID) bool {
			start := s.lineStart(pass)
			follows := n.positions[start] > n.positions[origin] && (n.commit(pass).Role != history.Past || start == s.lineStart(failed))
			return n.commit(origin).Role == history.Boundary && follows || s.builtOn(pass, []types.CommitID{origin})
		}
		return bad(id) && !slices.ContainsFunc(met, fixes)
	})
	if len(live) > 0 {
		origins[s.key(failed)] = origins[s.key(live[len(live)-1])]
		s.mergeCheck = true
		for at := s.knownParents(failed); len(at) > 0 && slices.Contains(reached, at[0]); at = s.knownParents(at[0]) {
			if slices.Contains(live, at[0]) {
				origins[s.key(failed)] = origins[s.key(at[0])]
				return s, false
			}
			if bad(at[0]) {
				break
			}
			if s.others == nil && !s.builtOn(at[0], live) && s.testable(at[0]) {
				s.others = at[:1]
			}
		}
		return s, s.others != nil
	}
	s.others, met = s.behind(func(types.CommitID) bool { return false })
	if slices.ContainsFunc(reached, bad) {
		s.tainted = filter(s.others, func(id types.CommitID) bool { return bad(id) || !s.builtOn(id, met) })
	}
	s.openEnded = len(met) == 0 || slices.ContainsFunc(append(slices.Clone(s.others), failed), func(id types.CommitID) bool {
		return len(s.knownParents(id)) < len(n.commit(id).Parents) && (n.commit(id).Role != history.Boundary || id == failed)
	})
	if len(s.others) == 0 {
		s.parents = filter(s.knownParents(failed), func(id types.CommitID) bool { return !good(id) })
	}
	if i := slices.IndexFunc(s.parents, bad); i >= 0 {
		origins[s.key(failed)] = origins[s.key(s.parents[i])]
		return s, false
	}
	origins[s.key(failed)] = failed
	var flakes, passes, tested int
	for _, c := range n.commits {
		if good(c.ID) {
			flakes, passes = flakes+n.failures(s.key(c.ID)), passes+n.passes(s.key(c.ID))
		}
		if good(c.ID) || bad(c.ID) {
			tested++
		}
	}
	s.flaky = flakes > 0
	s.confirmed = n.failures(s.key(failed)) >= search.FailuresNeeded(flakes, passes, tested)
	return s, true
}

func (n *naive) searchCandidates() (all []naiveCandidate) {
	suspects := n.suspects()
	culprits := map[types.CommitID]bool{}
	for _, s := range suspects {
		culprits[s.failed] = culprits[s.failed] || s.single()
	}
	for _, s := range suspects {
		if n.commit(s.failed).Role != history.Past {
			all = append(all, s.candidates(culprits)...)
		}
	}
	return all
}

func (s naiveSuspect) candidates(culprits map[types.CommitID]bool) (all []naiveCandidate) {
	add := func(id types.CommitID, underWay, size int) {
		if !s.testable(id) {
			return
		}
		if c, next := s.commit(id), s.route(s.key(id)).next; next != "" {
			value := score.SearchGain(underWay, size) * s.priority(c, s.spec(s.key(id)))
			all = append(all, naiveCandidate{regularKey(id, next), s.name, types.PurposeSearch, value, c.Time, s.positions[id]})
		}
	}
	failed, size := s.key(s.failed), len(s.others)+1
	if s.mergeCheck {
		add(s.others[0], 0, size)
		return all
	}
	headRetry := !s.Backfill && s.commit(s.failed).Head && !s.exhausted(failed) && !s.busy(s.failed)
	if s.narrowed() || s.failures(failed) < 2 && s.testable(s.failed) && (s.flaky || headRetry) {
		passingChild := func(c Commit) bool { return slices.Contains(c.Parents, s.failed) && s.passes(s.key(c.ID)) > 0 }
		if !s.confirmed || s.failures(failed) < 4 && slices.ContainsFunc(s.commits, passingChild) {
			add(s.failed, 0, 1)
		}
		return all
	}
	busy := filter(s.others, s.busy)
	for _, id := range slices.Concat(s.parents, busy) {
		add(id, 0, size)
	}
	testable := filter(s.others, s.testable)
	slices.Reverse(testable)
	parentsOf := func(child types.CommitID) []types.CommitID {
		return filter(testable, func(id types.CommitID) bool { return slices.Contains(s.commit(child).Parents, id) })
	}
	var guesses []types.CommitID
	known := filter(testable, func(id types.CommitID) bool { return culprits[id] })
	if culprits[s.failed] && len(parentsOf(s.failed)) > 0 {
		guesses = parentsOf(s.failed)
	} else if len(known) > 0 {
		guesses = append([]types.CommitID{known[len(known)/2]}, parentsOf(known[len(known)/2])...)
	}
	if idle := filter(guesses, func(id types.CommitID) bool { return !s.busy(id) }); len(idle) > 0 {
		add(idle[0], len(busy), 2)
	} else if split := s.split(); len(guesses) == 0 && split != "" {
		add(split, len(busy), size)
	}
	return all
}

func (s naiveSuspect) split() (best types.CommitID) {
	left := map[types.CommitID]bool{}
	for _, id := range s.others {
		left[id] = s.testable(id) && !s.busy(id)
	}
	bestWorth := 0.0
	for _, top := range append(filter(s.others, func(id types.CommitID) bool { return !left[id] }), s.failed) {
		part := s.ancestors(top, func(id types.CommitID) bool { return left[id] })
		maps.DeleteFunc(left, func(id types.CommitID, _ bool) bool { return part[id] })
		for id := range part {
			if id == top {
				continue
			}
			below := len(s.ancestors(id, func(id types.CommitID) bool { return part[id] }))
			worth := float64(below*(len(part)-below)) / float64(len(part)*len(s.route(s.key(id)).unstarted))
			if worth > bestWorth || worth == bestWorth && s.positions[id] > s.positions[best] {
				best, bestWorth = id, worth
			}
		}
	}
	return best
}

func filter[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}
