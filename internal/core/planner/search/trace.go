package planner

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
)

type mark uint8

const (
	unmarked mark = iota
	suspected
	cleared
)

// examination traces one series' failures to their causes, oldest first.
type examination struct {
	commits []*commit
	// tasks and marks are by position.
	tasks []*spec.Task
	marks []mark
	// origins maps each failed commit so far to the one where its failure began.
	origins map[*commit]*commit
}

// trace is what lies behind a failed commit, less all that a passing commit was built on. Each list is newest first.
type trace struct {
	untested, failures, passes []*commit
	// cutOff is set if the history ends before a result does.
	cutOff bool
}

func (e *examination) runsAt(c *commit) *runs {
	if e.tasks[c.position] == nil {
		return &noRuns
	}
	return c.runsOf(e.tasks[c.position])
}

func (e *examination) fails(c *commit) bool {
	return e.runsAt(c).failures > 0 && e.runsAt(c).passes == 0
}

// trace walks back from a commit. Earlier failures end a path, unless they are taken as untested.
func (e *examination) trace(from *commit, throughFailures bool) (t trace) {
	marks := e.marks[:from.position+1]
	clear(marks)
	marks[from.position] = suspected
	for i, waiting := from.position, 1; waiting > 0; i-- {
		c := e.commits[i]
		if marks[i] == suspected {
			waiting--
			switch {
			case e.runsAt(c).passes > 0:
				marks[i], t.passes = cleared, append(t.passes, c)
			case c != from && e.fails(c) && !throughFailures:
				marks[i], t.failures = unmarked, append(t.failures, c)
			default:
				t.cutOff = t.cutOff || c.cutOff && (c.Role != history.Boundary || c == from)
				if c != from {
					t.untested = append(t.untested, c)
				}
			}
		}
		for _, parent := range c.parents {
			switch old := marks[parent.position]; {
			case marks[i] == suspected && old == unmarked:
				waiting++
			case marks[i] == cleared && old == suspected:
				waiting--
			}
			marks[parent.position] = max(marks[parent.position], marks[i])
		}
	}
	return t
}

// builtOn returns the roots, and those commits up to a position that descend from one.
func (e *examination) builtOn(roots []*commit, upTo *commit) map[*commit]bool {
	found, lowest := map[*commit]bool{}, upTo.position
	for _, c := range roots {
		found[c], lowest = true, min(lowest, c.position)
	}
	for _, c := range e.commits[lowest : upTo.position+1] {
		if slices.ContainsFunc(c.parents, func(parent *commit) bool { return found[parent] }) {
			found[c] = true
		}
	}
	return found
}

// wasFixed reports whether one of the passes came after a failure began. Such a
// failure lives on in a branch that forked too early, and explains nothing later.
func (e *examination) wasFixed(failure *commit, passes []*commit) bool {
	if len(passes) == 0 {
		return false
	}
	origin := e.origins[failure]
	// The window was built on its boundaries, though the commits between are not in it.
	if origin.Role == history.Boundary || origin.position > passes[0].position {
		return origin.Role == history.Boundary
	}
	later := e.builtOn([]*commit{origin}, passes[0])
	return slices.ContainsFunc(passes, func(pass *commit) bool { return later[pass] })
}

// suspectAt returns nil if an earlier failure explains this one.
func (e *examination) suspectAt(failed *commit) *suspect {
	t := e.trace(failed, false)
	live := slices.DeleteFunc(slices.Clone(t.failures), func(c *commit) bool { return e.wasFixed(c, t.passes) })
	if len(live) > 0 {
		return e.explain(failed, live, t.untested)
	}
	var testable map[*commit]bool
	if len(t.failures) > 0 {
		// Only commits that have the fix can tell the old failure from the new.
		t = e.trace(failed, true)
		testable = e.builtOn(t.passes, failed)
	}
	s := &suspect{failed: e.probeAt(failed), open: t.cutOff || len(t.passes) == 0}
	for _, c := range t.untested {
		other := probe{commit: c, spec: e.tasks[c.position]}
		if testable == nil || testable[c] && !e.fails(c) {
			other = e.probeAt(c)
		}
		s.others = append(s.others, other)
	}
	for _, parent := range failed.parents {
		if len(s.others) > 0 || e.runsAt(parent).passes > 0 {
			continue
		}
		if e.fails(parent) {
			e.origins[failed] = e.origins[parent]
			return nil
		}
		s.parents = append(s.parents, e.probeAt(parent))
	}
	passingChild := func(c *commit) bool { return slices.Contains(c.parents, failed) && e.runsAt(c).passes > 0 }
	s.doubtful = e.runsAt(failed).failures < loneFailures && slices.ContainsFunc(e.commits[failed.position:], passingChild)
	e.origins[failed] = failed
	return s
}

// explain puts a failure down to an earlier one. If that came in by a merge, the
// first-parent line may be broken as well, and a suspect is returned to check it.
func (e *examination) explain(failed *commit, earlier, untested []*commit) *suspect {
	var line []*commit
	for c := failed; len(c.parents) > 0; {
		if c = c.parents[0]; slices.Contains(earlier, c) {
			e.origins[failed] = e.origins[c]
			return nil
		}
		if _, found := slices.BinarySearchFunc(untested, c, func(a, b *commit) int { return cmp.Compare(b.position, a.position) }); !found {
			break
		}
		line = append(line, c)
	}
	e.origins[failed] = e.origins[earlier[0]]
	explained := e.builtOn(earlier, failed)
	for _, c := range line {
		if before := e.probeAt(c); !explained[c] && before.testable {
			return &suspect{failed: e.probeAt(failed), others: []probe{before}, aside: true}
		}
	}
	return nil
}

func (e *examination) probeAt(c *commit) probe {
	p := probe{commit: c, spec: e.tasks[c.position]}
	if t := p.spec; t != nil && !t.HeadOnly && c.Role != history.Past && c.priorities[t.Index] > 0 {
		p.route = c.routeTo(t)
		p.testable = p.route.blockedBy == nil
	}
	return p
}
