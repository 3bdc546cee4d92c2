package planner

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// scratch is working space, by commit position, for the series at hand.
type scratch struct {
	commits []*commit
	tasks   []*spec.Task
	owners  []*attempt
	counts  []int
	marks   []mark
	stamps  []int
	stamp   int
}

// load returns the series' definition at each commit, with nil where it has none.
func (w *scratch) load(s *series) []*spec.Task {
	commits := s.repo.commits
	if n := len(commits); len(w.tasks) < n {
		*w = scratch{
			tasks: make([]*spec.Task, 2*n), owners: make([]*attempt, 2*n),
			counts: make([]int, 2*n), marks: make([]mark, 2*n), stamps: make([]int, 2*n),
		}
	}
	w.commits = commits
	var g *graph
	var t *spec.Task
	for i, c := range commits {
		if c.graph != g {
			g, t = c.graph, c.task(s.name)
		}
		w.tasks[i] = t
	}
	return w.tasks[:len(commits)]
}

// count sets counts[c.position] to the number of commits that c reaches through
// parents of its own group, itself included. Its parents must have been counted.
func (w *scratch) count(c *commit, inGroup func(*commit) bool) {
	w.counts[c.position] = 1
	if i := slices.IndexFunc(c.parents, inGroup); i >= 0 {
		w.counts[c.position] += w.counts[c.parents[i].position]
		if len(c.parents) > i+1 {
			w.counts[c.position] += w.merged(c, c.parents[i], inGroup)
		}
	}
}

// merged counts the commits of the group that a merge reaches, and one of its parents does not.
func (w *scratch) merged(merge, base *commit, inGroup func(*commit) bool) (count int) {
	w.stamp += 2
	added, shared, waiting := w.stamp-1, w.stamp, 0
	paint := func(from *commit, stamp int) {
		for _, parent := range from.parents {
			if old := w.stamps[parent.position]; old < stamp && inGroup(parent) {
				w.stamps[parent.position] = stamp
				if stamp == added {
					waiting++
				} else if old == added {
					waiting--
				}
			}
		}
	}
	w.stamps[base.position] = shared
	paint(merge, added)
	for i := merge.position - 1; waiting > 0; i-- {
		if w.stamps[i] == added {
			count, waiting = count+1, waiting-1
		}
		if w.stamps[i] >= added {
			paint(w.commits[i], w.stamps[i])
		}
	}
	return count
}

// region is the scheduled commits that one task owns, and the best place to split them.
type region struct {
	size int
	best choice
}

// choice is a run at a commit, with its score before decay.
type choice struct {
	at      *commit
	task    *spec.Task
	purpose types.Purpose
	score   float64
}

// rank replaces a series' candidates: its best regular one for each shape, and those of its searches.
func (p *Planner) rank(s *series) {
	delete(s.repo.watchers, s)
	if len(s.suspects) > 0 {
		s.repo.watchers[s] = true
	}
	var candidates []*candidate
	if len(s.suspects) > 0 || s.isDueSomewhere() { // a search needs the scratch loaded
		for _, shape := range p.measureRegions(s) {
			if c := p.bestRegular(s, shape); c != nil {
				candidates = append(candidates, c)
			}
		}
	}
	for _, suspect := range s.suspects {
		for _, run := range p.nextRuns(s, suspect) {
			candidates = append(candidates, p.candidateFor(s, run))
		}
	}
	replace(&s.candidates, candidates)
}

// isDueSomewhere costs far less than ranking, which most series can do without: they wait for a dependency, or are done.
func (s *series) isDueSomewhere() bool {
	for _, c := range slices.Backward(s.repo.commits) {
		if t := c.task(s.name); t != nil && c.Role == history.Scheduled && c.priorities[t.Index] > 0 && (!c.tried || !c.cells[t.Index].isClosed()) && c.due(t) {
			return true
		}
	}
	return false
}

// measureRegions finds, for each scheduled commit, its owner and the size of
// the blamelist that a run there would get. It returns the shapes that the series has.
func (p *Planner) measureRegions(s *series) []*shape {
	w := &p.scratch
	tasks := w.load(s)
	var shapes []*shape
	var owner *attempt
	var previous *spec.Task
	sameOwner := func(c *commit) bool { return tasks[c.position] != nil && w.owners[c.position] == owner }
	for i, c := range s.repo.commits {
		if t := tasks[i]; t != nil && (c.Role != history.Scheduled || c.cells[t.Index].isClosed()) {
			tasks[i] = nil
		}
		t := tasks[i]
		if t == nil {
			continue
		}
		if t != previous && !slices.Contains(shapes, c.graph.shapes[t.Index]) {
			shapes = append(shapes, c.graph.shapes[t.Index])
		}
		previous, owner = t, c.cells[t.Index].owner
		w.owners[i] = owner
		if owner != nil {
			owner.region = region{}
		}
		w.count(c, sameOwner)
	}
	for i, t := range tasks {
		if t != nil && w.owners[i] != nil {
			w.owners[i].region.size++
		}
	}
	return shapes
}

// bestRegular picks among the commits where the series has that shape. Decay
// ranks one blamelist against another, but has no say in where one is split.
func (p *Planner) bestRegular(s *series, shape *shape) *candidate {
	w := &p.scratch
	var best choice
	bestRank := math.Inf(-1)
	weigh := func(run choice) (rank float64, wins bool) {
		rank = p.rankOf(run)
		return rank, rank > bestRank || rank == bestRank && run.at.position > best.at.position
	}
	var owners []*attempt
	// Of unowned commits the newest tend to be best, and spare the others the check.
	for i := len(s.repo.commits) - 1; i >= 0; i-- {
		c, t, owner := s.repo.commits[i], w.tasks[i], w.owners[i]
		if t == nil || c.graph.shapes[t.Index] != shape {
			continue
		}
		run := p.regularChoice(c, t, owner, w.counts[i])
		switch {
		case run.score == 0:
		case owner == nil:
			if run.score <= best.score || !p.admit(s, &run) {
				continue
			}
			if rank, wins := weigh(run); wins {
				best, bestRank = run, rank
			}
		case run.score > owner.region.best.score && p.admit(s, &run):
			if owner.region.best.at == nil {
				owners = append(owners, owner)
			}
			owner.region.best = run
		}
	}
	for _, owner := range owners {
		if rank, wins := weigh(owner.region.best); wins {
			best, bestRank = owner.region.best, rank
		}
		owner.region.best = choice{}
	}
	if best.at == nil {
		return nil
	}
	return p.candidateFor(s, best)
}

// regularChoice scores a run that would get a blamelist of n commits.
func (p *Planner) regularChoice(c *commit, t *spec.Task, owner *attempt, n int) choice {
	var gain float64
	purpose := types.PurposeCover
	switch {
	case owner == nil:
		gain = coverGain(n)
	case owner.commit == c && owner.Status == types.TaskMishap && !owner.Failed():
		// Here and below the attempt said nothing about its commits, so they still wait for a first result.
		gain = coverGain(owner.region.size)
	case owner.Reason == types.ReasonSkipped && owner.Purpose == types.PurposeCover:
		gain = coverGain(n)
	case !p.settings.Backfill && !c.Head && !c.last[t]:
	default:
		purpose = types.PurposeRetry
		if owner.commit != c {
			purpose, gain = types.PurposeBackfill, splitGain(n, owner.region.size)
		}
		if owner.didNotSucceed() {
			gain += failureBonus
		}
	}
	return choice{at: c, task: t, purpose: purpose, score: gain * c.priorities[t.Index]}
}

// admit reports whether a regular run can start. If a dependency's outputs were
// lost, it turns the run into that of the dependency.
func (p *Planner) admit(s *series, run *choice) bool {
	c, t := run.at, run.task
	if !c.due(t) || t.HeadOnly && (c.superseded(t) || s.repo.running[t.Name] > 0) {
		return false
	}
	if c.lacksOutputs(t) {
		s.repo.watchers[s] = true
		run.task = c.routeTo(t).next
	}
	return run.task != nil
}

// superseded reports whether a head-only task's time at this commit is over.
func (c *commit) superseded(t *spec.Task) bool {
	owner := c.cells[t.Index].owner
	return !c.Head || slices.Contains(c.Overtaken, t.Name) || owner != nil && owner.commit != c
}

func (p *Planner) rankOf(run choice) float64 { return math.Log(run.score) + p.youth(run.at.Time) }

func (p *Planner) candidateFor(s *series, run choice) *candidate {
	c := &candidate{
		scope: &run.at.scope, task: run.task, behalf: s.name, purpose: run.purpose,
		score: run.score, time: run.at.Time, position: run.at.position,
	}
	if run.purpose == types.PurposeSearch {
		c.class, c.rank = searchClass, run.score
	} else {
		c.class, c.rank = regularClass, p.rankOf(run)
	}
	return c
}
