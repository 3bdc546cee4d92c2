package planner

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	leastFailures = 2
	// maxFailures bounds what a task that nearly always fails by chance can cost.
	maxFailures = 20
	// loneFailures is how often a culprit is tried if a child of it passes, which is what a flake looks like.
	loneFailures = 4
	// doubt is the chance of a wrong culprit that is put up with, for each series.
	// It is half of the 1 in 100 that is promised, since the rate of flakes is only an estimate.
	doubt = 0.005
)

// suspect is a failure that no earlier one explains, with the commits that may have caused it.
type suspect struct {
	failed probe
	// others are the rest of the range, newest first. None has passed.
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
	// aside is set if a failure on a merged branch explains this one, unless the
	// line that it was merged into fails too. others then holds one commit of that line.
	aside bool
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
func (s *suspect) solved() bool { return s.confirmed && !s.aside && s.narrowed() }

// single reports whether the answer is one commit.
func (s *suspect) single() bool { return s.solved() && !s.open && len(s.others) == 0 }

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
	var e *examination
	if len(failed) > 0 {
		e = &examination{commits: s.repo.commits, tasks: tasks, marks: p.scratch.marks, origins: map[*commit]*commit{}}
	}
	for _, c := range failed {
		if found, t := e.suspectAt(c), tasks[c.position]; found != nil && !t.HeadOnly {
			found.confirmed = c.runsOf(t).failures >= failuresNeeded(flakes, passes, tested)
			found.flaking = flakes > 0
			s.suspects = append(s.suspects, found)
			if found.single() {
				culprits = append(culprits, c.ID)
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
	return min(max(needed, leastFailures), maxFailures)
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
