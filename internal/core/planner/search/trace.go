package search

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// mark is a commit's state during a walk. Where two paths meet, the higher mark wins.
type mark uint8

const (
	unmarked mark = iota
	suspected
	cleared
)

// examination traces the failures of one subject to their causes. It must be
// given them oldest first, because each builds on the origins of earlier ones.
type examination struct {
	Subject
	space *workspace
	// marks is working space, with room for every position.
	marks []mark
	// blamed is Searches.blamed.
	blamed map[types.CommitID]int
	// origins maps each bad commit so far to the commit where its failure began.
	origins map[int]int
}

// trace is the ancestors of a failed commit, less the ancestors of the passes
// among them. Each list holds positions, newest first.
type trace struct {
	untested, failures, passes []int
	// cutOff is set if some path leaves the window before it meets a result.
	cutOff bool
}

// trace walks back from a failed commit. An earlier failure ends its path, unless
// throughFailures is set, in which case it is listed as untested.
//
// The walk goes down the positions and hands each commit's mark to its parents. A
// pass turns "suspected" into "cleared", which overrides it. All children of a
// commit come before it, so a commit that a pass clears by any path is known to be
// cleared when the walk reaches it. The walk stops when no suspected commit is left.
func (e *examination) trace(from int, throughFailures bool) (t trace) {
	marks := e.marks[:from+1]
	clear(marks)
	marks[from] = suspected
	for i, waiting := from, 1; waiting > 0; i-- {
		if marks[i] == suspected {
			waiting--
			switch {
			case e.Results[i].isGood():
				marks[i] = cleared
				t.passes = append(t.passes, i)
			case i != from && e.Results[i].isBad() && !throughFailures:
				marks[i] = unmarked
				t.failures = append(t.failures, i)
			default:
				// An untested boundary does not count as cut off, because the search can still run there.
				if e.Graph.IsCutOff(i) && (e.Graph.At(i).Role != history.Boundary || i == from) {
					t.cutOff = true
				}
				if i != from {
					t.untested = append(t.untested, i)
				}
			}
		}
		for _, parent := range e.Graph.Parents(i) {
			switch {
			case marks[i] == suspected && marks[parent] == unmarked:
				waiting++
			case marks[i] == cleared && marks[parent] == suspected:
				waiting--
			}
			marks[parent] = max(marks[parent], marks[i])
		}
	}
	return t
}

// wasFixed reports whether one of the passes, which come newest first, descends
// from the commit where a failure began. Such a failure lives on only in a branch
// that forked before the fix, and explains nothing in a commit that has the fix.
func (e *examination) wasFixed(failed, failure int, passes []int) bool {
	if len(passes) == 0 {
		return false
	}
	origin := e.origins[failure]
	// A line that starts after a boundary descends from it, even though the commits between are not in the window.
	// But a merged branch that has left the window has no boundary of its own, and may have forked at any time.
	follows := func(pass int) bool {
		start := e.Graph.LineStart(pass)
		return start > origin && (e.Graph.At(pass).Role != history.Past || start == e.Graph.LineStart(failed))
	}
	if e.Graph.At(origin).Role == history.Boundary && slices.ContainsFunc(passes, follows) {
		return true
	}
	if origin > passes[0] {
		return false
	}
	later := e.Graph.Descendants([]int{origin}, passes[0])
	return slices.ContainsFunc(passes, func(pass int) bool { return later[pass] })
}

// suspectAt returns the suspect for a bad commit, or nil if an earlier failure
// explains it and nothing is left to check. It records the failure's origin.
func (e *examination) suspectAt(failed int) *suspect {
	t := e.trace(failed, false)
	unfixed := slices.DeleteFunc(slices.Clone(t.failures), func(i int) bool { return e.wasFixed(failed, i, t.passes) })
	if len(unfixed) > 0 {
		return e.explainBy(failed, unfixed, t.untested)
	}

	// If the trace met only fixed failures, the new break may hide among them, so they
	// join the range. But a commit without the fix fails either way, so only commits
	// that descend from a pass can tell the old failure from the new.
	var hasFix map[int]bool
	if len(t.failures) > 0 {
		t = e.trace(failed, true)
		hasFix = e.Graph.Descendants(t.passes, failed)
	}
	s := &suspect{failed: e.siteAt(failed), openEnded: t.cutOff || len(t.passes) == 0}
	s.others = make([]site, len(t.untested))
	for n, i := range t.untested {
		if hasFix == nil || hasFix[i] && !e.Results[i].isBad() {
			s.others[n] = e.siteAt(i)
		} else {
			s.others[n] = site{position: i}
		}
	}

	// A commit is named only once its own parents have passed, where they can be tested.
	for _, parent := range e.Graph.Parents(failed) {
		if len(s.others) > 0 || e.Results[parent].isGood() {
			continue
		}
		if e.Results[parent].isBad() {
			e.origins[failed] = e.origins[parent]
			return nil
		}
		s.parents = append(s.parents, e.siteAt(parent))
	}
	for _, pass := range t.passes {
		s.controls = append(s.controls, e.siteAt(pass))
	}
	e.origins[failed] = failed
	return s
}

func (e *examination) hasGoodChild(parent int) bool {
	for i := parent + 1; i < len(e.Results); i++ {
		if e.Results[i].isGood() && e.Graph.IsParent(parent, i) {
			return true
		}
	}
	return false
}

// explainBy attributes a failure to earlier ones. If they all came in by a merge, the
// first-parent line may have a break of its own, which they would hide. It then returns
// a suspect that tests the newest commit of that line which does not descend from them.
// Otherwise it returns nil.
func (e *examination) explainBy(failed int, earlier, untested []int) *suspect {
	newestFirst := func(a, b int) int { return cmp.Compare(b, a) }
	var line []int
	for i := failed; len(e.Graph.Parents(i)) > 0; {
		i = e.Graph.Parents(i)[0]
		if slices.Contains(earlier, i) {
			e.origins[failed] = e.origins[i]
			return nil
		}
		if _, isUntested := slices.BinarySearchFunc(untested, i, newestFirst); !isUntested {
			break
		}
		line = append(line, i)
	}
	e.origins[failed] = e.origins[earlier[0]]
	explained := e.Graph.Descendants(earlier, failed)
	for _, i := range line {
		if before := e.siteAt(i); !explained[i] && before.Testable {
			return &suspect{failed: e.siteAt(failed), others: []site{before}, mergeCheck: true}
		}
	}
	return nil
}

func (e *examination) siteAt(position int) site {
	s := site{position: position}
	if r := e.Results[position]; r.Defined && !r.HeadOnly && e.Graph.At(position).Role != history.Past {
		s.Probe = e.Prober.Probe(position)
	}
	return s
}
