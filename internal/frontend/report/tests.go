package report

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

// This file prints what the test reports of a run have said.

const (
	// maxMessages limits the failures of one attempt that are shown with their messages, and maxMessageLines each message.
	maxMessages     = 3
	maxMessageLines = 15
)

// isOf reports whether a name from a culprit or a flake means a task. If that has tests, it is the name of their suite.
func isOf(task, named types.TaskName, tests []types.TestName) bool {
	return task == named || len(tests) > 0 && spec.SuiteOf(task) == named
}

// failureOf returns the attempt that shows a culprit's failure, or nil.
func (p *printer) failureOf(g *grid, c planner.Culprit) *types.Task {
	if len(c.Tests) == 0 {
		return g.decidingAttempt(cellKey{c.Last(), c.Task})
	}
	id := p.EvidenceOf(c)
	if i := slices.IndexFunc(g.Tasks, func(t *types.Task) bool { return t.ID == id }); i >= 0 {
		return g.Tasks[i]
	}
	return nil
}

// writeMessages shows why some tests failed in an attempt or, given no tests, all that failed
// there. It reports whether it had anything to show.
func (p *printer) writeMessages(t *types.Task, tests []types.TestName) bool {
	if t.Tests == nil {
		return false
	}
	failures := p.MessagesOf(t.ID, tests)
	for _, f := range failures[:min(len(failures), maxMessages)] {
		p.printf("    %s\n", p.paint(red, Clean(f.Name)))
		lines := strings.Split(strings.TrimSpace(f.Message), "\n")
		if cut := len(lines) - maxMessageLines; cut > 1 {
			// A runner prints the cause either first or last.
			lines = slices.Concat(lines[:maxMessageLines/3], []string{"(" + format.Count(cut, "more line") + ")"}, lines[maxMessageLines/3+cut:])
		}
		for _, line := range lines {
			p.printf("    %s %s\n", p.paint(faint, ">"), Clean(line))
		}
	}
	if len(failures) > maxMessages {
		var names []string
		for _, f := range failures[maxMessages:] {
			names = append(names, Clean(f.Name))
		}
		p.printf("    Also: %s\n", joinFirst(names))
	}
	return len(failures) > 0
}

// writeTestNotes shows, for the newest whole run of each task at a head, its muted failures and its warnings.
func (p *printer) writeTestNotes(g *grid) {
	var notes []string
	for _, c := range g.commits {
		for _, name := range g.names {
			t := g.decidingAttempt(cellKey{c.ID, name})
			if !c.Head || t == nil || t.Tests == nil {
				continue
			}
			if len(t.Tests.Muted) > 0 {
				notes = append(notes, string(name)+" has muted failures: "+Clean(testresult.Describe(t.Tests.Muted)))
			}
			for _, warning := range t.Tests.Warnings {
				notes = append(notes, "warning: "+string(name)+": "+Clean(warning))
			}
		}
	}
	for _, note := range notes[:min(len(notes), maxListed)] {
		p.printf("%s\n", p.paint(yellow, note))
	}
	if len(notes) > maxListed {
		p.printf("There are %d more such notes. --json has them all.\n", len(notes)-maxListed)
	}
	if len(notes) > 0 {
		p.printf("\n")
	}
}

// testsEnding says in a few words what an attempt's tests did. It is empty if there is nothing to tell.
func testsEnding(t *types.Task) string {
	var parts []string
	if t.IsPartial() {
		parts = append(parts, "only "+format.Count(len(t.OnlyTests), "test"))
	}
	if s := t.Tests; s != nil {
		switch {
		case t.Status == types.TaskSuccess && len(s.Muted) > 0:
			parts = append(parts, "muted: "+testresult.Describe(s.Muted))
		case s.Failed > len(s.FirstFailures) && len(s.FirstFailures) > maxMessages:
			parts = append(parts, format.Count(s.Failed, "test")+" failed")
		case len(s.FirstFailures) > 0:
			parts = append(parts, testresult.Describe(s.FirstFailures)+" failed")
		}
		if len(s.Warnings) > 0 {
			parts = append(parts, "warning: "+s.Warnings[0])
		}
	}
	return Clean(strings.Join(parts, "; "))
}
