package mergeline

import (
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// review is how a line stands at one moment.
type review struct {
	*line
	// tracks has an entry for each required task that has failed on the line. failing holds the same in order of name.
	tracks  map[types.TaskName]*track
	failing []*track
	// asked caches the answers of inquire.
	asked map[inquiryKey]*inquiry

	// passed is the number of the last step at which all required tasks have passed, or 0.
	passed int
	// reach is the number of the last step that is worth testing, because no step up to it is likely to be rejected.
	reach int
	// searches holds the inquiries that have shortened the reach, in that order. stalls holds those with a stall.
	searches, stalls []*inquiry
	// wake is when the next run that waits for its time is due. It is zero if none does.
	wake time.Time
}

type inquiryKey struct {
	track *track
	end   int
}

func newReview(l *line) *review {
	r := &review{line: l, tracks: map[types.TaskName]*track{}, asked: map[inquiryKey]*inquiry{}}
	r.findFailingTasks()
	r.passed = len(l.Steps)
	for r.passed > 0 && !r.hasPassed(r.passed) {
		r.passed--
	}
	r.reach = len(l.Steps)
	for shortened := true; shortened && r.reach > r.passed; {
		shortened = r.shortenReach()
	}
	return r
}

func (r *review) findFailingTasks() {
	for _, site := range r.sites {
		if !site.Tried() {
			continue
		}
		for _, t := range site.file().Tasks {
			if site.Runs(t).Failures() > 0 && r.tracks[t.Name] == nil && r.isRequiredSomewhere(t.Name) {
				r.tracks[t.Name] = newTrack(r.line, t.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.tracks)) {
		r.failing = append(r.failing, r.tracks[name])
	}
}

func (r *review) isRequiredSomewhere(name types.TaskName) bool {
	for number := len(r.Steps); number > 0; number-- {
		if r.requires(number, name) {
			return true
		}
	}
	return false
}

// accepts reports whether a task counts as passed at a commit.
func (r *review) accepts(number int, t *spec.Task) bool {
	if track := r.tracks[t.Name]; track != nil {
		return track.spots[number].accepted
	}
	return r.sites[number].Runs(t).Passes() > 0
}

func (r *review) hasPassed(number int) bool {
	required := r.required[number]
	return required.isKnown() && !slices.ContainsFunc(required.tasks, func(t *spec.Task) bool { return !r.accepts(number, t) })
}

// inquire returns the inquiry into a task up to a step. It is nil if the step does not require the task, or
// if no failure up to there is left unexplained.
func (r *review) inquire(t *track, end int) *inquiry {
	if !r.requires(end, t.name) {
		return nil
	}
	n, known := r.asked[inquiryKey{t, end}]
	if !known {
		n = t.inquire(end)
		r.asked[inquiryKey{t, end}] = n
	}
	return n
}

// shortenReach moves the reach to before the steps that one task is likely to be broken at, and reports whether it has.
//
// The other tasks are then looked at only up to the new reach. So a change that breaks a hundred tasks is found with
// one of them. And a failure that a later step has mended comes back into view if that later step is in doubt.
//
// A task that the target fails too shortens nothing. The other tasks go on, so that a bad change is still rejected,
// and cannot stand for ever in the way of the change that mends the target.
func (r *review) shortenReach() (shortened bool) {
	if !r.required[r.reach].isKnown() {
		r.reach--
		return true
	}
	for _, t := range r.failing {
		n := r.inquire(t, r.reach)
		switch {
		case n == nil:
		case n.stall != "":
			r.stalls = append(r.stalls, n)
		case n.doubt(r.reach) >= likely:
			r.searches = append(r.searches, n)
			for r.reach > r.passed && r.requires(r.reach, t.name) && n.doubt(r.reach) >= likely {
				r.reach--
			}
			return true
		}
	}
	return false
}

// isLikelyBroken reports whether some required task is likely to have been broken by a step up to this one.
func (r *review) isLikelyBroken(number int) bool {
	return slices.ContainsFunc(r.failing, func(t *track) bool {
		n := r.inquire(t, number)
		return n != nil && n.stall == "" && n.doubt(number) >= likely
	})
}

// stallOf returns the inquiry that has stalled for a task or one of its dependencies at a step, or nil.
func (r *review) stallOf(number int, t *spec.Task) *inquiry {
	if len(r.stalls) == 0 {
		return nil
	}
	for _, need := range spec.Closure(t) {
		if track := r.tracks[need.Name]; track != nil {
			if n := r.inquire(track, number); n != nil && n.stall != "" {
				return n
			}
		}
	}
	return nil
}

// routeTo returns the way to another attempt of a task, which may be nil, at a site.
func (l *line) routeTo(site *Site, t *spec.Task) scope.Route {
	if t == nil {
		return scope.Route{}
	}
	if !l.mayRun(site, t) {
		return scope.Route{BlockedBy: t}
	}
	route := site.RouteTo(t)
	if route.Next != nil && !l.mayRun(site, route.Next) {
		return scope.Route{BlockedBy: route.Next}
	}
	return route
}

// blocker returns a required task that cannot run at a step for a reason other than a failure, or nil.
func (r *review) blocker(number int) *spec.Task {
	site := r.sites[number]
	for _, t := range r.required[number].tasks {
		if r.accepts(number, t) {
			continue
		}
		blocker := r.routeTo(site, t).BlockedBy
		if blocker != nil && (blocker == t || r.accepts(number, blocker)) {
			return blocker
		}
	}
	return nil
}

// wakeAt notes that something is due at a time, and reports whether that is still to come.
func (r *review) wakeAt(due time.Time) (waits bool) {
	if !due.After(r.set.now) {
		return false
	}
	if r.wake.IsZero() || due.Before(r.wake) {
		r.wake = due
	}
	return true
}
