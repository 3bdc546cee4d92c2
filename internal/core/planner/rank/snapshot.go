package rank

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/score"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// QueuePosition is a candidate's score, and its place among all runs that wait for the same machines.
type QueuePosition struct {
	Score float64
	// Terms are the parts that the score is made of.
	Terms []Term
	// Place counts from 1. Each start changes the scores, so the actual order of starts may differ.
	Place int
	// QueueLength counts the waiting runs, this one included.
	QueueLength int
}

// Term is a part of a score. The terms named priority and decay multiply the sum of the others.
type Term struct {
	Name  string
	Value float64
	// Meaning is a phrase for people.
	Meaning string
}

// sampledMachines is how many of the machines that fit a task are looked at, to find the other shapes that
// compete for them.
const sampledMachines = 8

// Snapshot answers questions about every run that could start, where the queues
// hold only the best of each series. It scores the others when they are first
// needed. It changes no decision, and is good until the next event.
type Snapshot struct {
	now     time.Time
	catalog *catalog.Catalog
	windows *window.Set
	queues  *queue.Set
	pools   *pools.Registry
	regular *regularRanker

	// runs and rivals cache the answers of runsOf and rivalsOf.
	runs   map[*catalog.Series][]run
	rivals map[*pools.Shape][]*queue.Candidate
}

// Snapshot returns a Snapshot with the scores at a time. Refresh must be called first.
func (r *Ranker) Snapshot(now time.Time, registry *pools.Registry) *Snapshot {
	r.queues.SetTime(now)
	for shape := range registry.Shapes() {
		r.queues.Rescore(r.queues.Of(shape))
	}
	return &Snapshot{
		now: now, catalog: r.catalog, windows: r.windows, queues: r.queues, pools: registry, regular: &r.regular,
		runs: map[*catalog.Series][]run{}, rivals: map[*pools.Shape][]*queue.Candidate{},
	}
}

// Candidate returns the best way in which a task of a scope could start, or nil if it cannot.
func (s *Snapshot) Candidate(in *scope.Scope, t *spec.Task) (best *queue.Candidate) {
	for c := range s.queues.Of(in.Shape(t)).All {
		if c.Scope == in && c.Task == t {
			best = s.queues.Better(best, c)
		}
	}
	commit := s.windows.Commit(in.State())
	if commit == nil || in != &commit.Scope {
		return best // all candidates of a request are queued
	}
	series := in.TasksFile().Series(t)
	for _, r := range s.runsOf(series) {
		if r.at == commit {
			best = s.queues.Better(best, s.queues.Rate(r.candidate(series)))
		}
	}
	return best
}

// Position returns a candidate's score and its place in the queue.
func (s *Snapshot) Position(c *queue.Candidate) QueuePosition {
	position := QueuePosition{Score: s.queues.PresentScore(c), Terms: s.termsOf(c), Place: 1, QueueLength: 1}
	for _, rival := range s.rivalsOf(c.Shape()) {
		if rival.Scope == c.Scope && rival.Task == c.Task {
			continue
		}
		position.QueueLength++
		if s.queues.Better(rival, c) == rival {
			position.Place++
		}
	}
	return position
}

// runsOf returns all regular runs of a series that could start.
func (s *Snapshot) runsOf(series *catalog.Series) []run {
	runs, known := s.runs[series]
	if !known {
		runs = s.regular.allRuns(s.windows.Repo(series.Repo().Name()), series)
		s.runs[series] = runs
	}
	return runs
}

// competing returns a shape and the others that want some of the same machines.
func (s *Snapshot) competing(shape *pools.Shape) map[*pools.Shape]bool {
	shapes, sampled := map[*pools.Shape]bool{shape: true}, 0
	machines := shape.Pool().Machines()
	for i := 0; i < len(machines) && sampled < sampledMachines; i++ {
		if !shape.Fits(&machines[i]) {
			continue
		}
		sampled++
		for other := range s.pools.Shapes() {
			if !other.Pool().Paused() && other.Fits(&machines[i]) {
				shapes[other] = true
			}
		}
	}
	return shapes
}

// rivalsOf returns a candidate for every task that waits for the machines of a shape.
func (s *Snapshot) rivalsOf(shape *pools.Shape) []*queue.Candidate {
	if rivals, known := s.rivals[shape]; known {
		return rivals
	}
	type taskInScope struct {
		scope *scope.Scope
		task  *spec.Task
	}
	var rivals []*queue.Candidate
	shapes := s.competing(shape)

	// Search and requested candidates are all queued. A task that one of them would start is counted only once.
	counted := map[taskInScope]bool{}
	for other := range shapes {
		q := s.queues.Of(other)
		for _, c := range slices.Concat(q.Candidates(queue.Search), q.Candidates(queue.Requested)) {
			if key := (taskInScope{c.Scope, c.Task}); !counted[key] {
				counted[key] = true
				rivals = append(rivals, c)
			}
		}
	}

	// Each regular candidate in a queue represents all the runs of its series.
	expanded := map[*catalog.Series]bool{}
	for other := range shapes {
		for _, best := range s.queues.Of(other).Candidates(queue.Regular) {
			series := s.catalog.Repo(best.Scope.State().Repo).Series(best.Goal)
			if expanded[series] {
				continue
			}
			expanded[series] = true
			for _, r := range s.runsOf(series) {
				if shapes[r.at.Shape(r.task)] && !counted[taskInScope{&r.at.Scope, r.task}] {
					rivals = append(rivals, s.queues.Rate(r.candidate(series)))
				}
			}
		}
	}
	s.rivals[shape] = rivals
	return rivals
}

func (s *Snapshot) termsOf(c *queue.Candidate) []Term {
	if c.Class() == queue.Requested {
		return []Term{
			{"base", c.Base, "what its kind of job starts with"},
			{"hours_waited", score.HoursWaited(s.now.Sub(c.Time)), "since its oldest job was made"},
			{"priority", c.Priority, "of the jobs that need it; a try job's falls with each failure"},
		}
	}
	repo := s.windows.Repo(c.Scope.State().Repo)
	at := repo.Commits()[c.Position]
	priority := Term{"priority", at.Priority(at.Task(c.Goal)), "of the jobs that need it"}
	gain := c.Score / priority.Value
	if c.Class() == queue.Search {
		return []Term{{"gain", gain, fmt.Sprintf("a step in the search for what broke %q", c.Goal)}, priority}
	}

	survey := &s.regular.survey
	repo.Survey(survey, c.Goal)
	takes := survey.Takes(c.Position)
	terms := []Term{{"gain", gain, fmt.Sprintf("a first result for %d of the commits", takes)}}
	if c.Purpose != types.PurposeCover {
		owner, size := survey.Owner(c.Position)
		terms[0].Meaning = fmt.Sprintf("taking %d of a blamelist's %d commits", takes, size)
		if owner.DidNotSucceed() {
			terms[0].Value = max(0, gain-score.FailureBonus)
			terms = append(terms, Term{"failure_bonus", score.FailureBonus, "the result that stands for them is no success"})
		}
	}
	return append(terms, priority, Term{"decay", s.queues.PresentScore(c) / c.Score, "for the commit's age"})
}
