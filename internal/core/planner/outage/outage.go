// Package outage notices that a task fails whatever the commit, as when a disk is full or a certificate has expired,
// and holds the task back until that is over. docs/search.md gives the rules.
//
// A control failure is a failure of a task, or of some tests, at a commit where they had passed before (results.go).
// If more of those come in a row than the task's flakes can explain, an outage is declared (detect.go). The
// failures since the last pass are then amended into mishaps, so the rest of the planner sees no evidence in them and
// needs no rules of its own. The control failures among them also get a types.OutageProof.
//
// # Invariant
//
// An outage lasts exactly while the window has a control failure whose proof has not been marked as ended, at a commit
// where tasks can still run. Where the task is held back, and when the next probe is due, follow from the records too
// (state.go). Only the end of an attempt amends records, so a restart changes none of this.
package outage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Outage is a time in which a task fails even at commits where it has passed.
type Outage struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task"`
	// Since is when the first attempt that it has spoiled was started.
	Since time.Time `json:"since"`
	// Evidence is the newest attempt that has failed at a commit where the task had passed.
	Evidence types.TaskID `json:"task_id,omitempty"`
}

// Headline describes the outage in one sentence, without its full stop.
func (o Outage) Headline() string {
	return fmt.Sprintf("%s has had an outage since %s: it fails even at commits where it had passed, so no commit is to blame",
		o.Task, FormatTime(o.Since))
}

// FormatTime writes the start of an outage for people. The core knows no time zone, so it is in UTC.
func FormatTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 MST") }

// Amendment is a change to an attempt's record. The attempt becomes a mishap of an outage, if it is not one yet.
type Amendment struct {
	Attempt *scope.Attempt
	// Proof is set for a control failure.
	Proof *types.OutageProof
}

// Apply changes the record.
func (a Amendment) Apply() {
	t := a.Attempt.Task
	t.Outage = a.Proof
	if t.Reason == types.ReasonOutage {
		return
	}
	cause := string(t.Reason)
	if t.Reason == types.ReasonExit {
		cause = fmt.Sprintf("exit code %d", t.ExitCode)
	}
	t.Detail = fmt.Sprintf("it ended as %s (%s) while the task also failed at commits where it had passed", t.Status, cause)
	t.Status, t.Reason, t.Permanent = types.TaskMishap, types.ReasonOutage, false
}

// Options are fixed for the life of a Set.
type Options struct {
	// Enabled is false if there are to be no outages, whatever the records say.
	Enabled bool
	// Endless is set if probes go on for as long as an outage lasts. Otherwise their number is limited.
	Endless bool
}

// Set follows the outages of all repositories.
type Set struct {
	options Options
	catalog *catalog.Catalog
	windows *window.Set
	now     time.Time
	// tracked holds the series that may have a proof in their window. No other series costs anything.
	tracked map[changeset.Series]*tracked
}

// tracked is what was worked out for a series at the last Refresh.
type tracked struct {
	// state is nil if no outage lasts.
	state *state
	// probeTime counts only if wantsProbe is set.
	probeTime  time.Time
	wantsProbe bool
}

func (t *tracked) isProbeDue(now time.Time) bool { return t.wantsProbe && !now.Before(t.probeTime) }

// NewSet returns a Set without outages.
func NewSet(options Options, files *catalog.Catalog, windows *window.Set) *Set {
	return &Set{options: options, catalog: files, windows: windows, tracked: map[changeset.Series]*tracked{}}
}

func keyOf(s *catalog.Series) changeset.Series {
	return changeset.Series{Repo: s.Repo().Name(), Task: s.Name()}
}

// Note must be told of each attempt that has been amended, or restored at a commit.
func (s *Set) Note(task *types.Task) {
	if task.Outage == nil || !s.options.Enabled {
		return
	}
	if key := (changeset.Series{Repo: task.Repo, Task: task.Name}); s.tracked[key] == nil {
		s.tracked[key] = &tracked{}
	}
}

// Judge returns the amendments that follow from an attempt that has just ended at a commit. The caller must apply them.
func (s *Set) Judge(c *window.Commit, ended *scope.Attempt) []Amendment {
	if !s.options.Enabled || len(s.tracked) == 0 && !ended.Failed() {
		return nil
	}
	attempts := series{s.windows.Repo(ended.Repo), ended.Name}
	c = c.Origin(ended.Name)
	if s.tracked[changeset.Series{Repo: ended.Repo, Task: ended.Name}] != nil {
		if amendments := attempts.follow(c, ended); amendments != nil {
			return amendments
		}
	}
	// An outage would hold the task back, and with it the jobs that its failure lets pass.
	if ended.AllowFailure {
		return nil
	}
	if found, is := asControl(ended, attempts.at(c)); is {
		return attempts.detect(found)
	}
	return nil
}

// Refresh works out the outages of the stale series again, and holds their tasks back or lets them go.
// It must come before those series, and the ones that depend on them, are examined and ranked.
func (s *Set) Refresh() {
	if len(s.tracked) == 0 {
		return
	}
	for stale := range s.catalog.Stale() {
		if t := s.tracked[keyOf(stale)]; t != nil {
			s.refresh(stale, t)
		}
	}
}

func (s *Set) refresh(stale *catalog.Series, t *tracked) {
	attempts := series{s.windows.Repo(stale.Repo().Name()), stale.Name()}
	*t = tracked{state: attempts.current()}
	if t.state != nil {
		t.probeTime, t.wantsProbe = t.state.probeTime(s.options.Endless)
	}
	var holdsChanged, hasProof bool
	for _, c := range attempts.repo.Commits() {
		if task := c.Task(stale.Name()); task != nil {
			changed := c.SetHeldByOutage(task, t.state != nil && t.state.holds(c))
			holdsChanged = holdsChanged || changed
			hasProof = hasProof || slices.ContainsFunc(attempts.at(c), func(a *scope.Attempt) bool { return a.Outage != nil })
		}
	}
	if holdsChanged {
		stale.Repo().MarkIndirectStale()
	}
	if !hasProof {
		s.Forget(stale)
	}
}

// Forget drops a series that has left the catalog.
func (s *Set) Forget(gone *catalog.Series) { delete(s.tracked, keyOf(gone)) }

// SetTime moves the clock of the probes, which may also go back. It marks the series stale whose
// probe is due at one of the two times and not at the other, and reports whether there were any.
func (s *Set) SetTime(now time.Time) (changed bool) {
	for key, t := range s.tracked {
		if t.isProbeDue(now) != t.isProbeDue(s.now) {
			s.catalog.Repo(key.Repo).MarkStale(key.Task)
			changed = true
		}
	}
	s.now = now
	return changed
}

// Probe returns the commit at which a series is to be probed now, and the task to start there: its own, or a dependency
// that has to come first. The task is nil if none can start. It also reports whether a probe is due at all.
func (s *Set) Probe(of *catalog.Series) (at *window.Commit, next *spec.Task, due bool) {
	if len(s.tracked) == 0 {
		return nil, nil, false
	}
	t := s.tracked[keyOf(of)]
	if t == nil || !t.isProbeDue(s.now) {
		return nil, nil, false
	}
	for _, control := range slices.Backward(t.state.controls) {
		c, task := control.SearchSite(control.Task(of.Name()))
		if route := c.RouteToProbe(task); route.BlockedBy == nil && c.Priority(task) > 0 {
			return c, route.Next, true
		}
	}
	return nil, nil, true
}

// All returns the outages for people to see, by repository and task. It leaves out an outage once the task has
// passed again anywhere, even though the older commits may fail for ever. Refresh must be called first.
func (s *Set) All() []Outage {
	all := []Outage{}
	for key, t := range s.tracked {
		if t.state != nil && t.state.firstCure == 0 {
			all = append(all, t.state.describe(key))
		}
	}
	slices.SortFunc(all, func(a, b Outage) int { return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Task, b.Task)) })
	return all
}

// Status is how an outage stands.
type Status struct {
	Outage
	// Cured is set if the task has passed since, at a commit that was no control.
	Cured bool
	// NextProbe is zero if no probe waits for its time.
	NextProbe time.Time
}

// Of returns the outage of a series that is held back somewhere. Refresh must be called first.
func (s *Set) Of(held *catalog.Series) Status {
	t := s.tracked[keyOf(held)]
	status := Status{Outage: t.state.describe(keyOf(held)), Cured: t.state.firstCure != 0}
	if t.wantsProbe {
		status.NextProbe = t.probeTime
	}
	return status
}

func (o *state) describe(key changeset.Series) Outage {
	var newest *scope.Attempt
	for _, c := range o.controls {
		for _, a := range o.at(c) {
			if a.Outage != nil && (newest == nil || a.Order.Began > newest.Order.Began) {
				newest = a
			}
		}
	}
	return Outage{Repo: key.Repo, Task: key.Task, Since: o.proof.Since, Evidence: newest.ID}
}
