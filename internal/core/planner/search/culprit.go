package search

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/dag"
	"github.com/scheduler/scheduler/types"
)

// CulpritKind says how exact a culprit is.
type CulpritKind string

const (
	// CulpritCommit is one commit that fails while its parents pass.
	CulpritCommit CulpritKind = "commit"
	// CulpritRange is one of several commits, of which only the last can be tested.
	CulpritRange CulpritKind = "range"
	// CulpritBeforeWindow means that the task has failed since the oldest commit where it can run.
	CulpritBeforeWindow CulpritKind = "before_window"
)

// Culprit names the commit, or the range of commits, that broke a task.
type Culprit struct {
	Repo types.Repo     `json:"repo"`
	Task types.TaskName `json:"task"`
	Kind CulpritKind    `json:"kind"`
	// Commits are oldest first. The last of them is the oldest commit that is known to fail.
	Commits []types.CommitID `json:"commits"`
	// Fixed is set if the task has passed since, on the way to every head.
	Fixed bool `json:"fixed"`
	// FixedBy is the commit that made it pass again, or the range that holds that commit, if it has been found.
	FixedBy []types.CommitID `json:"fixed_by,omitempty"`
	// Allowed is set if the task had allow_failure at the last of Commits, which therefore failed no job.
	Allowed bool `json:"allowed,omitempty"`
	Evidence

	// Tests names the tests that the commit has broken, in order. If there are any, Task is the name of their suite.
	Tests []types.TestName `json:"tests,omitempty"`
	// Added is set if the commit has added the tests, which have therefore never passed.
	Added bool `json:"added,omitempty"`
	// Removed is set if the tests have not been fixed, but no head runs them any more.
	Removed bool `json:"removed,omitempty"`
	// SuiteOnly is set if the tests pass when they run alone.
	SuiteOnly bool `json:"suite_only,omitempty"`
}

// Last returns the oldest commit that is known to fail, which tells a task's culprits apart.
func (c Culprit) Last() types.CommitID { return c.Commits[len(c.Commits)-1] }

// Headline describes the culprit in one sentence, without its full stop.
func (c Culprit) Headline() string {
	subject, last := DescribeSubject(c.Task, c.Tests), c.Last().Short()
	was, fails, has, it := "was", "fails", "has", "it"
	if len(c.Tests) > 1 {
		was, fails, has, it = "were", "fail", "have", "they"
	}
	var text string
	switch {
	case c.Added:
		text = fmt.Sprintf("%s %s added as failing by commit %s", subject, was, last)
	case c.Kind == CulpritCommit:
		text = fmt.Sprintf("%s %s broken by commit %s", subject, was, last)
	case c.Kind == CulpritRange:
		text = fmt.Sprintf("%s %s broken by one of %d commits, of which only %s has a result", subject, was, len(c.Commits), last)
	default:
		text = fmt.Sprintf("%s already %s at %s, the oldest commit here where %s can run", subject, fails, last, it)
	}
	switch {
	case c.Fixed && len(c.FixedBy) == 1:
		text += ", and fixed by commit " + c.FixedBy[0].Short()
	case c.Fixed:
		text += ", and " + has + " been fixed since"
	case c.Removed:
		text += ", and " + has + " been removed or skipped since"
	case c.SuiteOnly:
		text += fmt.Sprintf("; %s %s only in the suite, and not alone", it, fails)
	}
	if c.Allowed {
		text += " (allowed to fail there)"
	}
	return text
}

// culprit returns the suspect's answer without its repository and task, and reports whether there is one.
func (s *suspect) culprit(g *dag.Graph, results []Result) (Culprit, bool) {
	failed := g.At(s.failed.position)
	// Nothing runs at a commit that has left the window, so its search is as far as it will get.
	abandoned := failed.Role == history.Past && !s.mergeCheck
	if !s.isSolved() && !abandoned {
		return Culprit{}, false
	}
	c := Culprit{Kind: CulpritRange, Fixed: IsFixedSince(g, results, s.failed.position), Evidence: s.evidence()}
	switch {
	case s.isSingleCommit():
		c.Kind = CulpritCommit
	case s.openEnded || !s.isSolved():
		c.Kind = CulpritBeforeWindow
	}
	// An old failure that names nobody, and has been fixed, is not worth reporting.
	if failed.Role != history.Scheduled && c.Fixed && c.Kind == CulpritBeforeWindow {
		return Culprit{}, false
	}
	for _, other := range slices.Backward(s.others) {
		commit := g.At(other.position)
		if c.Kind == CulpritRange || results[other.position].Defined && commit.Role == history.Scheduled {
			c.Commits = append(c.Commits, commit.ID)
		}
	}
	c.Commits = append(c.Commits, failed.ID)
	return c, true
}

// IsFixedSince reports whether every head that descends from a failed commit also descends from a later pass.
func IsFixedSince(g *dag.Graph, results []Result, failed int) bool {
	marks := make([]mark, g.Len())
	marks[failed] = suspected
	atBoundary := g.At(failed).Role == history.Boundary
	for i := range marks {
		for _, parent := range g.Parents(i) {
			marks[i] = max(marks[i], marks[parent])
		}
		// A line that starts after a boundary descends from it, even though the commits between are not in the window.
		if atBoundary && g.At(i).Role != history.Past && g.LineStart(i) > failed {
			marks[i] = max(marks[i], suspected)
		}
		if marks[i] == suspected && results[i].isGood() {
			marks[i] = cleared
		}
		if marks[i] == suspected && g.At(i).Head {
			return false
		}
	}
	return true
}
