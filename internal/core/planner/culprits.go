package planner

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner/evidence"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

type (
	// Culprit names the commit, or the range of commits, that broke a task.
	Culprit = search.Culprit
	// CulpritKind says how exact a culprit is.
	CulpritKind = search.CulpritKind
	// Weighing is a confidence, with the results on both sides of a change.
	Weighing = search.Evidence
	// Suspect is the state of a search that has not named a commit yet.
	Suspect = search.Suspect
	// Shift names the commit from which a task or some tests have been failing by chance.
	Shift = search.Shift
)

// The kinds of culprit, which package search explains.
const (
	CulpritCommit       = search.CulpritCommit
	CulpritRange        = search.CulpritRange
	CulpritBeforeWindow = search.CulpritBeforeWindow
)

// Culprits returns the current culprits, by repository and task. A later pass can retract one.
func (p *Planner) Culprits() []Culprit {
	p.refresh()
	return p.findings.Culprits()
}

// Suspects returns the searches that have not named a commit yet, by repository and task.
func (p *Planner) Suspects() []Suspect {
	p.refresh()
	return p.findings.Suspects()
}

// Shifts returns the commits that have made a task or a test flaky. There are none without Settings.TraceChanges.
func (p *Planner) Shifts() []Shift {
	p.refresh()
	return p.findings.Shifts()
}

// Evidence returns the attempt that shows a culprit's failure. The culprit must be a current one.
func (p *Planner) Evidence(culprit Culprit) types.TaskID { return p.findings.Evidence(culprit) }

// Flake is a commit at which a task, or some of its tests, both passed and failed.
type Flake struct {
	Repo   types.Repo     `json:"repo"`
	Task   types.TaskName `json:"task"`
	Commit types.CommitID `json:"commit"`
	// Tests names the tests that both passed and failed, in order. If there are any, Task is the name of their suite.
	Tests []types.TestName `json:"tests,omitempty"`
}

// Flakes returns the flakes in the windows, by repository and task, oldest first.
// A time-out counts as a failure, and no other mishap does.
func (p *Planner) Flakes() []Flake {
	flakes := []Flake{}
	for c := range p.windows.Commits() {
		if !c.Tried() {
			continue
		}
		for _, t := range c.File.Tasks {
			if flake, exists := flakeAt(c, t); exists && !c.IsRuledOut(t) {
				flakes = append(flakes, flake)
			}
		}
	}
	// The sort is stable, so each task's commits stay in the window's order.
	slices.SortStableFunc(flakes, func(a, b Flake) int { return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Task, b.Task)) })
	return flakes
}

// flakeAt returns a task's flake at a commit, and reports whether there is one. The flaky
// tests of all shards of a suite are one flake, which goes with the first shard.
func flakeAt(c *window.Commit, t *spec.Task) (Flake, bool) {
	isFlaky := c.Runs(t).IsFlaky()
	if t.HasReports() {
		suite := spec.SuiteOf(t.Name)
		if isFirst := c.File.Suite(suite)[0] == t; isFirst || isFlaky {
			if tests := evidence.FlakyTests(c, suite); len(tests) > 0 {
				return Flake{Repo: c.State().Repo, Task: suite, Commit: c.ID, Tests: tests}, isFirst
			}
		}
	}
	if !isFlaky {
		return Flake{}, false
	}
	return Flake{Repo: c.State().Repo, Task: t.Name, Commit: c.ID}, true
}
