package planner

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/history"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	leastFailures = 2
	// mostFailures bounds what a task that nearly always fails by chance can cost.
	mostFailures = 20
	// loneFailures is how often a culprit is tried if a child of it passes, which is what a flake looks like.
	loneFailures = 4
	// doubt is the chance of a wrong culprit that is put up with, for each series.
	// It is half of the 1 in 100 that is promised, since the rate of flakes is only an estimate.
	doubt = 0.005
)

// suspect is a failure that no earlier one explains, with the commits that may have caused it.
type suspect struct {
	failed probe
	// others are the rest of the range, newest first. None has a result.
	others []probe
	// parents are those of the failed commit that are cleared only by a descendant's pass.
	parents []probe
	// open is set if the cause may lie before the range.
	open bool
	// confirmed is set once the commit has failed often enough.
	confirmed bool
	flaking   bool
	// doubtful is set while a lone failure is short of loneFailures. An answer stands meanwhile.
	doubtful bool
}

// probe is a commit, with the way to running the series there.
type probe struct {
	*commit
	// spec is nil if the commit lacks the task.
	spec  *spec.Task
	route route
	// testable is unset if the search has to step around the commit.
	testable bool
}

func (s *suspect) narrowed() bool {
	testable := func(p probe) bool { return p.testable }
	return !slices.ContainsFunc(s.others, testable) && !slices.ContainsFunc(s.parents, testable)
}

// solved reports whether the search is over, with an answer.
func (s *suspect) solved() bool { return s.confirmed && s.narrowed() }

// single reports whether the answer is one commit.
func (s *suspect) single() bool { return s.solved() && !s.open && len(s.others) == 0 }

type mark uint8

const (
	unmarked mark = iota
	suspected
	cleared
)

// examine finds a series' suspects from its results.
func (p *Planner) examine(s *series) {
	if !p.settings.Search {
		return
	}
	s.suspects = nil
	tasks := p.scratch.load(s)
	var failed []*commit
	var flakes, passes, tested int
	for i, c := range s.repo.commits {
		if tasks[i] == nil {
			continue
		}
		switch r := c.runsOf(tasks[i]); {
		case r.passes > 0:
			flakes, passes, tested = flakes+r.failures, passes+r.passes, tested+1
		case r.failures > 0:
			failed, tested = append(failed, c), tested+1
		}
	}
	var culprits []types.CommitID
	for _, c := range failed {
		if t := tasks[c.position]; !t.HeadOnly {
			if found := p.suspectAt(c, s.repo.commits, tasks); found != nil {
				found.confirmed = c.runsOf(t).failures >= failuresNeeded(flakes, passes, tested)
				found.flaking = flakes > 0
				s.suspects = append(s.suspects, found)
				if found.single() {
					culprits = append(culprits, c.ID)
				}
			}
		}
	}
	p.setCulprits(s, culprits)
}

// failuresNeeded returns how often a commit must fail before chance is ruled
// out. Every tested commit was a chance to be unlucky, so their number counts.
func failuresNeeded(flakes, passes, tested int) int {
	if flakes == 0 {
		return leastFailures
	}
	// Two more of each outcome keep a few runs from looking certain.
	rate := float64(flakes+2) / float64(flakes+passes+4)
	needed := int(math.Log(doubt/float64(tested))/math.Log(rate)) + 1
	return min(max(needed, leastFailures), mostFailures)
}

// suspectAt walks back from a failed commit, leaving out all that a passing
// commit was built on. It returns nil if it meets an earlier failure.
func (p *Planner) suspectAt(failed *commit, commits []*commit, tasks []*spec.Task) *suspect {
	runsAt := func(c *commit) *runs {
		if tasks[c.position] == nil {
			return &noRuns
		}
		return c.runsOf(tasks[c.position])
	}
	fails := func(c *commit) bool { return runsAt(c).failures > 0 && runsAt(c).passes == 0 }
	if slices.ContainsFunc(failed.parents, fails) {
		return nil
	}
	marks := p.scratch.marks[:failed.position+1]
	clear(marks)
	marks[failed.position] = suspected
	var others []*commit
	foundPass, cutOff := false, false
	for i, waiting := failed.position, 1; waiting > 0; i-- {
		c := commits[i]
		if marks[i] == suspected {
			waiting--
			switch {
			case runsAt(c).passes > 0:
				marks[i], foundPass = cleared, true
			case c != failed && fails(c):
				return nil
			default:
				cutOff = cutOff || c.cutOff && (c.Role != history.Boundary || c == failed)
				if c != failed {
					others = append(others, c)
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
	s := &suspect{failed: probeAt(failed, tasks), open: cutOff || !foundPass}
	passingChild := func(c *commit) bool { return slices.Contains(c.parents, failed) && runsAt(c).passes > 0 }
	s.doubtful = runsAt(failed).failures < loneFailures && slices.ContainsFunc(commits[failed.position:], passingChild)
	for _, c := range others {
		s.others = append(s.others, probeAt(c, tasks))
	}
	for _, parent := range failed.parents {
		if len(others) == 0 && runsAt(parent).passes == 0 {
			s.parents = append(s.parents, probeAt(parent, tasks))
		}
	}
	return s
}

func probeAt(c *commit, tasks []*spec.Task) probe {
	p := probe{commit: c, spec: tasks[c.position]}
	if t := p.spec; t != nil && !t.HeadOnly && c.Role != history.Past && c.priorities[t.Index] > 0 {
		p.route = c.routeTo(t)
		p.testable = p.route.blockedBy == nil
	}
	return p
}

// setCulprits tells the other searches of the repository when a commit becomes, or ceases to be, a culprit.
func (p *Planner) setCulprits(s *series, culprits []types.CommitID) {
	r, changed := s.repo, false
	for _, id := range culprits {
		r.culprits[id]++
		changed = changed || r.culprits[id] == 1
	}
	for _, id := range s.culprits {
		if r.culprits[id]--; r.culprits[id] == 0 {
			delete(r.culprits, id)
			changed = true
		}
	}
	s.culprits = culprits
	if changed {
		for watcher := range r.watchers {
			p.markStale(watcher)
		}
	}
}
