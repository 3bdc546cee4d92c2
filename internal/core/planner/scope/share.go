package scope

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Commits that do not differ in a task's paths share one Runs for it. An attempt at any of them thus passes or fails
// the task at all of them, uses up the attempts of all, and gives its outputs to the dependants at each.

// Share gives the scopes of some commits one Runs for a task, which all of them must define alike. None may share
// that task already.
func Share(name types.TaskName, scopes []*Scope) {
	shared := &Runs{isShared: true}
	for _, s := range scopes {
		t := s.Task(name)
		shared.attempts = append(shared.attempts, s.Runs(t).attempts...)
		s.runs[t.Index], s.tried = shared, true
	}
	scopes[0].Recount(scopes[0].Task(name))
}

// Unshare leaves the scope with only those attempts at a task that were made at its own commit.
func (s *Scope) Unshare(t *spec.Task) {
	shared := s.runs[t.Index]
	s.runs[t.Index] = nil
	for _, a := range shared.attempts {
		if a.Commit == s.state.Commit {
			s.Add(t, a)
		}
	}
	if s.runs[t.Index] != nil {
		s.Recount(t)
	}
}

// recountShared sums up a Runs that several scopes share. Attempts at different commits can have the same number, so
// they are put in order first. The sums then do not depend on the order in which they were added.
func (r *Runs) recountShared(t *spec.Task) {
	slices.SortFunc(r.attempts, CompareAge)
	r.recount("", t)
	r.isShared = true
}
