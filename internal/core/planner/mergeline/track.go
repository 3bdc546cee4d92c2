package mergeline

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/outage"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	// historyResults is how many of a task's latest results on the target show its usual rate of failure. With many
	// more, a task that has only just become flaky would be judged by its steady past.
	historyResults = 60
	// recentResults is how many of those are also weighed by themselves before a rejection, if they hold a flake.
	recentResults = 10
	// maxDoubt is the highest probability of a break at which one pass outweighs several failures.
	maxDoubt = 0.05
	// convincingPasses is how many passes outweigh failures whatever the model says, if they come in a row
	// or make up a third of the results.
	convincingPasses = 3
)

// track holds the results of one task along a line, on which it has failed at least once.
type track struct {
	line *line
	name types.TaskName
	// spots is indexed by a commit's number.
	spots []spot
	// history sums up the latest results on the target, at the commits where the task has passed.
	// recent is the same for the newest few.
	history, recent changepoint.Counts
	// inOutage is set while the window shows an outage of the task.
	inOutage bool
}

// spot is one task at one commit of a line.
type spot struct {
	site *Site
	// task is nil if the commit does not define it, or lets it fail.
	task *spec.Task
	// results holds the passes and failures of the task as a whole, in the order of their ends. partial holds the runs
	// of some tests that are not among those.
	results, partial []*scope.Attempt
	counts           changepoint.Counts
	// accepted is set if the task counts as passed here.
	accepted bool
}

func newTrack(l *line, name types.TaskName) *track {
	t := &track{line: l, name: name, spots: make([]spot, len(l.sites))}
	t.inOutage = slices.ContainsFunc(l.set.parts.Outages.All(), func(o outage.Outage) bool { return o.Repo == l.Repo && o.Task == name })
	outageEnd := t.readHistory()
	if t.inOutage {
		outageEnd = 0
	}
	for number, site := range l.sites {
		// A step that takes allow_failure away must pass the task, just as if it had added it. The failures before that
		// step neither excuse it nor hold up the queue.
		if l.mayFailAt(number, name) {
			t.spots[number] = spot{site: site}
			continue
		}
		t.spots[number] = newSpot(site, name, outageEnd)
	}
	t.acceptPasses()
	return t
}

// readHistory sums up the task's results before the base, and returns the last moment of an outage among them, or 0.
func (t *track) readHistory() (outageEnd int64) {
	for c := t.line.newestOfTarget(); c != nil && t.history.Runs() < historyResults; c = c.FirstParent() {
		task := c.Task(t.name)
		if task == nil || c.IsRuledOut(task) {
			continue
		}
		runs := c.Runs(task)
		counts := changepoint.Counts{Passes: int32(runs.Passes()), Failures: int32(runs.Failures())}
		for _, a := range runs.Attempts() {
			if a.Outage != nil {
				outageEnd = max(outageEnd, a.Outage.Ended, a.Order.Ended)
			}
			// A reused pass did not run, and so says nothing about how steady the task is.
			// One at the base is counted there, even if this commit shares it.
			if (a.ReusedFrom != "" || a.Commit == t.line.Base && a.Status == types.TaskSuccess) && counts.Passes > 0 {
				counts.Passes--
			}
		}
		if runs.Passes() > 0 && c.ID != t.line.Base {
			t.history = t.history.Plus(counts)
		}
		if t.recent.Runs() < recentResults {
			t.recent = t.history
		}
	}
	return outageEnd
}

// newestOfTarget returns the base as a commit of the window. The window may not have it yet, just after a push. The
// head of the main branch then stands in for it. It returns nil if there is neither.
func (l *line) newestOfTarget() *window.Commit {
	repo := l.set.parts.Windows.Repo(l.Repo)
	if c := repo.Commit(l.Base); c != nil {
		return c
	}
	for _, c := range slices.Backward(repo.Commits()) {
		if c.OnMain {
			return c
		}
	}
	return nil
}

// newSpot reads a task's attempts at a site. The failures from before the end of an outage say nothing, and are left out.
func newSpot(site *Site, name types.TaskName, outageEnd int64) spot {
	s := spot{site: site, task: site.Task(name)}
	if s.task == nil {
		return s
	}
	attempts := slices.Clone(site.Runs(s.task).Attempts())
	slices.SortFunc(attempts, func(a, b *scope.Attempt) int {
		return cmp.Or(cmp.Compare(a.Order.Ended, b.Order.Ended), scope.CompareAge(a, b))
	})
	failedWhole := false
	for _, a := range attempts {
		switch {
		case !a.IsEvidence() || a.CanceledBy != "" && a.Failed():
		case a.Failed() && a.Order.Began < outageEnd:
		case a.ReusedFrom != "" && s.counts.Passes > 0:
			// To reuse a pass is not to repeat it.
		case a.Failed() && (!a.IsPartial() || failedWhole):
			failedWhole = true
			s.results = append(s.results, a)
			s.counts.Failures++
		case !a.Failed() && (!a.IsPartial() || a.Tests != nil && a.Tests.Completes != ""):
			s.results = append(s.results, a)
			s.counts.Passes++
		default:
			s.partial = append(s.partial, a)
		}
	}
	return s
}

// acceptPasses decides at which commits the task counts as passed.
//
// A pass after one failure does, as in any job. But the search repeats a failing task many times, and a break that
// lets one run in ten through would get its pass sooner or later. So after more failures, here or since the last
// accepted commit, the pass must be repeated, unless the task is flaky enough to explain them.
func (t *track) acceptPasses() {
	good, earlierFailures := -1, int32(0)
	for number := range t.spots {
		s := &t.spots[number]
		passes, failures := s.counts.Passes, s.counts.Failures
		switch {
		case passes == 0:
		case earlierFailures+failures <= 1, failures == 0 && passes > 1:
			s.accepted = true
		case s.streak(false) >= convincingPasses, passes >= convincingPasses && failures <= 2*passes:
			s.accepted = true
		default:
			s.accepted = 1-changepoint.Weigh(t.question(good, number)).Unchanged < maxDoubt
		}
		earlierFailures += failures
		if s.accepted {
			good, earlierFailures = number, 0
		}
	}
}

// streak counts the newest results that are all failures, or all passes.
func (s *spot) streak(failed bool) (length int) {
	for _, a := range slices.Backward(s.results) {
		if a.Failed() != failed {
			break
		}
		length++
	}
	return length
}

// awaitsRepeat reports whether the newest result is a pass that does not count yet.
func (s *spot) awaitsRepeat() bool { return !s.accepted && s.streak(false) > 0 }

// lastWholeFailure returns the newest failure of a whole run, or nil.
func (s *spot) lastWholeFailure() *scope.Attempt {
	for _, a := range slices.Backward(s.results) {
		if a.Failed() && !a.IsPartial() {
			return a
		}
	}
	return nil
}

// attempts returns all attempts here, including those without a result.
func (s *spot) attempts() []*scope.Attempt {
	if s.task == nil {
		return nil
	}
	return s.site.Runs(s.task).Attempts()
}
