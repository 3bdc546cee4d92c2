package scope

import "github.com/scheduler/scheduler/internal/core/spec"

// An outage, which package outage explains, holds a task back in the scopes of commits. Unlike a skip rule it is
// expected to end, so a route through the task is busy rather than blocked. A culprit search then waits for the
// commit, where it would otherwise take it to be untestable and name a range.

// SetHeldByOutage holds a task back or lets it go, and reports whether that is a change.
func (s *Scope) SetHeldByOutage(t *spec.Task, held bool) (changed bool) {
	if s.IsHeldByOutage(t) == held {
		return false
	}
	if s.inOutage == nil {
		s.inOutage = make([]bool, len(s.runs))
	}
	s.inOutage[t.Index] = held
	return true
}

// IsHeldByOutage reports whether an outage holds a task back in this scope.
func (s *Scope) IsHeldByOutage(t *spec.Task) bool { return s.inOutage != nil && s.inOutage[t.Index] }

// RouteToProbe is like RouteTo, for the attempt that tests whether the target's own outage is over.
func (s *Scope) RouteToProbe(target *spec.Task) Route { return s.routeTo(target, true) }
