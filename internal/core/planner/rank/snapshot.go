package planner

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// QueuePosition is a candidate's score, and its place among all runs that wait for the same machines.
type QueuePosition struct {
	Score float64
	Terms []Term
	// Place counts from 1. Each start changes the scores, so it is no promise.
	Place, QueueLength int
}

// Term is a part of a score. Priority and decay multiply the sum of the others.
type Term struct {
	Name    string
	Value   float64
	Meaning string
}

// sampledMachines is how many of the machines that fit a task are looked at, to find what else wants them.
const sampledMachines = 8

// ranking scores every run that is due, and not just each series' best, as the queues do. It is good until the next event.
type ranking struct {
	*Planner
	runs   map[*series][]choice
	rivals map[*shape][]*candidate
}

func (p *Planner) newRanking(now time.Time) *ranking {
	p.now = now
	for _, s := range p.shapes {
		p.rescore(&s.queues[requestClass])
	}
	return &ranking{Planner: p, runs: map[*series][]choice{}, rivals: map[*shape][]*candidate{}}
}

// regularRuns returns all of a series' runs that could start, those of its searches aside.
func (p *Planner) regularRuns(s *series) (runs []choice) {
	p.measureRegions(s)
	for i, c := range s.repo.commits {
		if t := p.scratch.tasks[i]; t != nil && c.due(t) {
			if run := p.regularChoice(c, t, p.scratch.owners[i], p.scratch.counts[i]); run.score > 0 && p.admit(s, &run) && run.task == t {
				runs = append(runs, run)
			}
		}
	}
	return runs
}

func (k *ranking) runsOf(s *series) []choice {
	if _, known := k.runs[s]; !known {
		k.runs[s] = k.regularRuns(s)
	}
	return k.runs[s]
}

// candidateAt returns the best way in which a task of a scope could start, or nil.
func (k *ranking) candidateAt(s *scope, r *request, t *spec.Task) (best *candidate) {
	for _, q := range s.shapeFor(t).queues {
		for _, c := range q {
			if c.scope == s && c.task == t {
				best = k.better(best, c)
			}
		}
	}
	if series := s.graph.series[t.Index]; r == nil {
		for _, run := range k.runsOf(series) {
			if run.at == s.commit {
				best = k.better(best, k.candidateFor(series, run))
			}
		}
	}
	return best
}

// competing returns the shapes that want some of the same machines.
func (k *ranking) competing(s *shape) map[*shape]bool {
	shapes, sampled := map[*shape]bool{s: true}, 0
	for _, m := range s.pool.machines {
		if sampled == sampledMachines || !s.fits(&m) {
			continue
		}
		sampled++
		for _, other := range k.shapes {
			if !other.pool.paused && other.fits(&m) {
				shapes[other] = true
			}
		}
	}
	return shapes
}

func (k *ranking) rivalsOf(s *shape) []*candidate {
	if rivals, known := k.rivals[s]; known {
		return rivals
	}
	type run struct {
		scope *scope
		task  *spec.Task
	}
	var rivals []*candidate
	shapes, urgent, seen := k.competing(s), map[run]bool{}, map[*series]bool{}
	for shape := range shapes {
		for _, c := range slices.Concat(shape.queues[searchClass], shape.queues[requestClass]) {
			if key := (run{c.scope, c.task}); !urgent[key] {
				urgent[key], rivals = true, append(rivals, c)
			}
		}
	}
	for shape := range shapes {
		for _, best := range shape.queues[regularClass] {
			series := k.repos[best.scope.state.Repo].series[best.behalf]
			if seen[series] {
				continue
			}
			seen[series] = true
			for _, r := range k.runsOf(series) {
				if shapes[r.at.graph.shapes[r.task.Index]] && !urgent[run{&r.at.scope, r.task}] {
					rivals = append(rivals, k.candidateFor(series, r))
				}
			}
		}
	}
	k.rivals[s] = rivals
	return rivals
}

func (k *ranking) standingOf(c *candidate) QueuePosition {
	s := QueuePosition{Score: k.scoreOf(c), Terms: k.termsOf(c), Place: 1, QueueLength: 1}
	for _, rival := range k.rivalsOf(c.shape()) {
		if rival.scope != c.scope || rival.task != c.task {
			if s.QueueLength++; k.better(rival, c) == rival {
				s.Place++
			}
		}
	}
	return s
}

func (k *ranking) termsOf(c *candidate) []Term {
	if c.class == requestClass {
		return []Term{
			{"base", c.base, "what its kind of job starts with"},
			{"hours_waited", max(0, k.now.Sub(c.time).Hours()), "since its oldest job was made"},
			{"priority", c.hourly, "of the jobs that need it; a try job's falls with each failure"},
		}
	}
	at := c.scope.commit
	behalf := at.task(c.behalf)
	priority := Term{"priority", at.priorities[behalf.Index], "of the jobs that need it"}
	if c.class == searchClass {
		return []Term{{"gain", c.score / priority.Value, fmt.Sprintf("a step in the search for what broke %q", c.behalf)}, priority}
	}
	k.measureRegions(at.graph.series[behalf.Index])
	owner, n := k.scratch.owners[at.position], k.scratch.counts[at.position]
	terms := []Term{{"gain", c.score / priority.Value, fmt.Sprintf("a first result for %d of the commits", n)}}
	if c.purpose != types.PurposeCover {
		terms[0].Meaning = fmt.Sprintf("taking %d of a blamelist's %d commits", n, owner.region.size)
		if owner.didNotSucceed() {
			terms[0].Value = max(0, terms[0].Value-failureBonus)
			terms = append(terms, Term{"failure_bonus", failureBonus, "the result that stands for them is no success"})
		}
	}
	return append(terms, priority, Term{"decay", k.scoreOf(c) / c.score, "for the commit's age"})
}
