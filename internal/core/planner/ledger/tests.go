package ledger

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/evidence"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/verdict"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// testsToRun returns the tests that a candidate runs, or nil if it runs its whole task.
func testsToRun(c *queue.Candidate) []types.SelectedTest {
	switch {
	case c.Task.Name != c.Goal:
		return nil // It runs for its outputs.
	case c.Purpose == types.PurposeSearch, c.Purpose == types.PurposeQueue:
		return c.OnlyTests
	}
	return verdict.TestsToRetry(c.Task, c.Scope.Runs(c.Task))
}

// judge gives an attempt that has just ended its test results, and the status that follows from them.
func (l *Ledger) judge(e *entry, report Report) {
	if report.Tests != nil {
		summary := *report.Tests
		e.Tests, e.TestResults = &summary, report.TestResults
	}
	if e.Tests == nil && !e.IsPartial() {
		return
	}
	verdict.Judge(&e.Attempt, verdict.Context{
		Definition: e.definition, Runs: e.runs(), Mutes: l.mutes.ForTask(e.Repo, e.Name),
		SoundReportFails: report.SoundReportFails,
		UsualTestCount:   func() int { return evidence.UsualTestCount(l.parts.Windows.Repo(e.Repo), e.TaskKey) },
		IsKnownFlaky: func(name types.TestName) bool {
			return evidence.IsKnownFlaky(l.parts.Windows.Repo(e.Repo), spec.SuiteOf(e.Name), name, e.RepoState)
		},
	})
}

// runs returns the attempts at the task in the scope that the attempt was started for, or nil if it has none.
func (e *entry) runs() *scope.Runs {
	switch {
	case e.request != nil:
		return e.request.Runs(e.definition)
	case e.commit != nil:
		return e.commit.Runs(e.definition)
	case e.site != nil:
		return e.site.Runs(e.site.Task(e.Name))
	}
	return nil
}

// SetMutes replaces the mutes, and applies them to the failures at the heads and on the lines of merge queues.
func (l *Ledger) SetMutes(now time.Time, mutes testresult.Mutes) {
	l.mutes = mutes
	for c := range l.parts.Windows.Commits() {
		if c.Head {
			l.muteScope(now, &c.Scope)
		}
	}
	for _, site := range l.parts.Lines.Sites() {
		l.muteScope(now, &site.Scope)
	}
}

func (l *Ledger) muteScope(now time.Time, s *scope.Scope) {
	if !s.Tried() {
		return
	}
	for _, t := range s.TasksFile().Spec().Tasks {
		if runs := s.Runs(t); t.HasReports() && runs.Passes() == 0 && runs.Failures() > 0 {
			l.muteRuns(now, runs)
		}
	}
}

// muteRuns applies the mutes to a task's last failure and, if that then passes, to the earlier ones. Those could
// otherwise keep its job failed, and would make the task look flaky.
func (l *Ledger) muteRuns(now time.Time, runs *scope.Runs) {
	l.muteLater(now, runs.LastWholeResult())
	if runs.Passes() == 0 {
		return
	}
	for _, a := range runs.Whole() {
		if a.Failed() {
			l.muteLater(now, a)
		}
	}
}

// muteLater makes a failure a success, if the mutes cover all of its failed tests.
func (l *Ledger) muteLater(now time.Time, a *scope.Attempt) {
	record := *a.Task
	trial := scope.Attempt{TestResults: a.TestResults}
	trial.Task = &record
	verdict.ApplyMutes(&trial, l.mutes.ForTask(a.Repo, a.Name))
	if record.Status != types.TaskSuccess {
		return
	}
	record.Tests.MutedLater = true
	*a.Task = record
	l.parts.Changes.AddTask(a.Task)
	l.changed(now, l.entries[a.ID])
}
