// Package measure watches the numbers that tasks report. When one seems to have stepped, it asks for the runs that find
// the commit, one at a time for each task. Package level has the model, and docs/search.md explains it for users.
//
// Its runs are in no queue. A round offers them only the machines that are wholly idle once everything else has been placed.
//
// # Invariant
//
// What is known of a series follows from its window and its attempts as they were at the last call of Examine.
package measure

import (
	"cmp"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/internal/core/level"
	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

// A task may have Budget runs for its measures among its last BudgetSpan ordinary runs.
const (
	Budget     = 100
	BudgetSpan = 50
)

// Watcher holds the series that have measures.
type Watcher struct {
	bySeries map[*catalog.Series]*series
}

// series is what is known of one task that has measures.
type series struct {
	key    *catalog.Series
	repo   *window.Repo
	tracks []*track
	// spent counts the runs that are charged to the budget.
	spent int
	// machine is where the latest of the search's runs ended, and underWay is the one that has not ended, or nil.
	machine  types.MachineID
	underWay *types.Task
	// next is the run that is wanted, or nil.
	next *queue.Candidate
}

// NewWatcher returns a Watcher without any series.
func NewWatcher() *Watcher { return &Watcher{bySeries: map[*catalog.Series]*series{}} }

// Examine looks at the present attempts of a series.
func (w *Watcher) Examine(repo *window.Repo, key *catalog.Series) {
	var earlier []*track
	if s := w.bySeries[key]; s != nil {
		earlier = s.tracks
	}
	measures := measuresOf(repo, key.Name())
	if len(measures) == 0 {
		w.Forget(key)
		return
	}
	// Where the task can run depends on the attempts of its dependencies.
	key.SetQueuesDependencies(true)
	s, attempts := &series{key: key, repo: repo}, attemptsOf(repo, key.Name())
	w.bySeries[key] = s
	s.countRuns(attempts)
	for _, m := range measures {
		s.tracks = append(s.tracks, newTrack(repo, key.Name(), m, attempts, earlier))
	}
	for _, t := range s.tracks {
		if s.next == nil && s.underWay == nil && s.spent < Budget && t.isOpen() {
			s.next = s.candidateFor(t.rest)
		}
	}
}

// Forget drops a series.
func (w *Watcher) Forget(key *catalog.Series) { delete(w.bySeries, key) }

// countRuns goes through the search's own runs. The attempts come oldest first.
func (s *series) countRuns(attempts []attempt) {
	ordinary := 0
	for _, a := range slices.Backward(attempts) {
		if a.Purpose != types.PurposeMeasure {
			ordinary++
			continue
		}
		if ordinary < BudgetSpan {
			s.spent++
		}
		if !a.Status.Done() {
			s.underWay = a.Task
		} else if s.machine == "" {
			s.machine = a.Machine
		}
	}
}

// candidateFor returns the run that a belief wants next, or the dependency that must come first. It returns nil if that has to wait.
func (s *series) candidateFor(belief *level.Belief) *queue.Candidate {
	position := belief.Next(s.machine, func(int) bool { return true })
	if position < 0 {
		return nil
	}
	c := s.repo.Commits()[position]
	c, t := c.SearchSite(c.Task(s.key.Name()))
	first := c.RouteTo(t).Next
	if first == nil {
		return nil
	}
	return &queue.Candidate{Scope: &c.Scope, Task: first, Goal: s.key.Name(), Purpose: types.PurposeMeasure, Time: c.Time, Known: c.Seen(), Position: c.Position()}
}

// Wish is a run that should start on an idle machine.
type Wish struct {
	*queue.Candidate
	// Machine has made the search's earlier runs, and should make this one too. It is empty if any will do.
	Machine types.MachineID
}

// Wishes returns the runs that are wanted, by repository and task.
func (w *Watcher) Wishes() (wishes []Wish) {
	for _, s := range w.sorted(func(s *series) bool { return s.next != nil }) {
		wish := Wish{Candidate: s.next}
		if s.next.Task.Name == s.next.Goal {
			wish.Machine = s.machine
		}
		wishes = append(wishes, wish)
	}
	return wishes
}

// Unoccupied returns the machines without those that are making one of the runs, which nothing should disturb.
func (w *Watcher) Unoccupied(machines []types.Machine) []types.Machine {
	occupied := map[types.MachineID]bool{}
	for _, s := range w.bySeries {
		if s.underWay != nil {
			occupied[s.underWay.Machine] = true
		}
	}
	if len(occupied) == 0 {
		return machines
	}
	return slices.DeleteFunc(slices.Clone(machines), func(m types.Machine) bool { return occupied[m.ID] })
}

// sorted returns some of the series, by repository and task.
func (w *Watcher) sorted(keep func(*series) bool) []*series {
	all := slices.DeleteFunc(slices.Collect(maps.Values(w.bySeries)), func(s *series) bool { return !keep(s) })
	slices.SortFunc(all, func(a, b *series) int {
		return cmp.Or(cmp.Compare(a.key.Repo().Name(), b.key.Repo().Name()), cmp.Compare(a.key.Name(), b.key.Name()))
	})
	return all
}
