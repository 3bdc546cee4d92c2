package planner

import (
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// addCauses fills in the culprits and the suspects of a failure at a commit. The findings must be up to date.
func (p *Planner) addCauses(f *Failure, c *window.Commit) {
	c = c.Origin(f.Task)
	f.Commit = c.ID
	series, suite := Series{Repo: c.State().Repo, Task: f.Task}, spec.SuiteOf(f.Task)
	f.Culprits = p.findings.Behind(series, suite, c.Position(), f.Tests)
	f.Suspects = p.findings.SuspectsBehind(series, suite, c.Position(), f.Tests)
}

// explainCauses adds what the search knows to the explanations of the tasks that have failed at a commit.
func (p *Planner) explainCauses(state types.RepoState, explanations []Explanation) {
	// mostCauses keeps an explanation short where many commits have broken different tests.
	const mostCauses = 3
	c := p.windows.Commit(state)
	for i := range explanations {
		x := &explanations[i]
		if c == nil || c.Task(x.Task) == nil {
			continue
		}
		runs := c.Runs(c.Task(x.Task))
		if runs.Passes() > 0 || runs.Failures() == 0 {
			continue
		}
		f := Failure{Task: x.Task, Tests: testresult.Names(runs.Representative().UnmutedFailures())}
		p.addCauses(&f, c)
		for _, culprit := range f.Culprits[:min(len(f.Culprits), mostCauses)] {
			x.Summary += " " + culprit.Headline() + "."
			if culprit.Kind != CulpritBeforeWindow {
				x.Summary += " " + culprit.Sentence()
			}
		}
		for _, suspect := range f.Suspects[:min(len(f.Suspects), mostCauses)] {
			x.Summary += " " + suspect.Sentence()
		}
	}
}
