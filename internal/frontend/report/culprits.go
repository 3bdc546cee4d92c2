package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// writeCulprits names each of a repository's culprits. For one that is not fixed, it also shows the failure.
func (p *printer) writeCulprits(g *grid) {
	for _, c := range p.Culprits {
		if c.Repo != g.Name {
			continue
		}
		p.printf("%s\n", p.paint(bold, Headline(c, p.WorkingCopy)))
		for i, id := range slices.Backward(c.Commits) {
			if len(c.Commits)-i > maxListed {
				p.printf("    and %d more\n", i+1)
				break
			}
			d := g.Descriptions[id]
			p.printf("    %s  %s\n              by %s <%s>\n", id.Short(), Clean(d.Subject), Clean(d.Author), Clean(d.Email))
		}
		if c.Kind != planner.CulpritBeforeWindow {
			p.printf("    %s\n", c.Sentence())
		}
		if t := p.failureOf(g, c); t != nil && !c.Fixed && !c.Removed {
			p.writeEvidence(g, t, c.Tests)
			if advice := p.advice(g, c, t); advice != "" {
				p.printf("    %s\n", advice)
			}
		}
		p.printf("\n")
	}
}

// advice returns a hint if the culprit may be a result of how the run was set up, and otherwise "".
func (p *printer) advice(g *grid, c planner.Culprit, failure *types.Task) string {
	switch {
	case c.Kind != planner.CulpritBeforeWindow && failure.Commit == p.WorkingCopy:
		return ""
	case c.Kind != planner.CulpritBeforeWindow:
		return g.adviceOnTasksFiles(failure.Commit)
	case failure.ExitCode == bisect.ExitNotFound:
		return "That code usually means a program was not found. A task has only the commit's files, and the service's PATH or its image's."
	case slices.ContainsFunc(logTail(p.LogPath(failure)), func(line string) bool { return strings.Contains(line, "not a git repository") }):
		return `A task's folder has no .git, unless its tasks file says "checkout: git".`
	case slices.ContainsFunc(g.commits, g.hasOlderCommits):
		return "To look further back, use --commits N or --range GOOD..BAD."
	case g.Shallow:
		return `This is a shallow clone. To look further back, use "git fetch --unshallow".`
	}
	return ""
}

// adviceOnTasksFiles warns if the culprit and its parent were tested with different tasks files, because the parent has none.
func (g *grid) adviceOnTasksFiles(culprit types.CommitID) string {
	files := g.Snapshot.Files
	for _, c := range g.commits {
		for _, parent := range c.Parents {
			if c.ID == culprit && files[parent] != nil && files[parent].WorkingCopy != "" && files[parent] != files[c.ID] {
				return fmt.Sprintf("Its parent was tested with the working copy's tasks file, and it with its own. --tasks %s treats all alike.", files[parent].WorkingCopy)
			}
		}
	}
	return ""
}

// hasOlderCommits reports whether c has a parent outside the window.
func (g *grid) hasOlderCommits(c planner.Commit) bool {
	return slices.ContainsFunc(c.Parents, func(id types.CommitID) bool { return g.Descriptions[id] == (repo.Description{}) })
}

// writeUnexplained shows the tasks that have not passed at a head, and that no culprit explains.
func (p *printer) writeUnexplained(g *grid) {
	count := 0
	for _, c := range g.commits {
		for _, name := range g.names {
			if !c.Head || c.File == nil || c.File.Task(name) == nil {
				continue
			}
			t := g.decidingAttempt(cellKey{c.ID, name})
			explains := func(c planner.Culprit) bool {
				return c.Repo == g.Name && isOf(name, c.Task, c.Tests) && !c.Fixed && !c.Removed
			}
			if t == nil || t.Status == types.TaskSuccess || t.Failed() && slices.ContainsFunc(p.Culprits, explains) {
				continue
			}
			isOutage := func(o planner.Outage) bool { return o.Repo == g.Name && o.Task == name }
			if t.Reason == types.ReasonOutage && slices.ContainsFunc(p.Outages, isOutage) {
				continue
			}
			count++
			if count > maxListed {
				continue
			}
			verb := "has no result"
			if t.Failed() {
				verb = "fails"
			}
			note := ""
			if t.AllowFailure {
				note = ", which is allowed"
			}
			p.printf("%s\n", p.paint(bold, fmt.Sprintf("%s %s at the head, %s%s", name, verb, c.ID.Short(), note)))
			for _, s := range p.Suspects {
				if s.Repo == g.Name && isOf(name, s.Task, s.Tests) {
					p.printf("    %s\n", s.Sentence())
				}
			}
			p.writeEvidence(g, t, nil)
			p.printf("\n")
		}
	}
	if count > maxListed {
		p.printf("So do %d more tasks.\n\n", count-maxListed)
	}
}

// writeEvidence shows why an attempt has not passed, and says where its outputs and the logs of its services are.
func (p *printer) writeEvidence(g *grid, t *types.Task, tests []types.TestName) {
	p.writeEnding(g, t, tests)
	if dir := p.outputsOf(t); dir != "" {
		p.printf("    Its outputs are in %s\n", Clean(dir))
	}
	logs := p.serviceLogsOf(t)
	for _, service := range slices.Sorted(maps.Keys(logs)) {
		p.printf("    The log of its service %s is %s\n", Clean(string(service)), Clean(logs[service]))
	}
}

// writeEnding says how an attempt ended, and shows the parts of its log that are likely to say why.
// If the failure is that of some tests, their own messages take the place of all that.
func (p *printer) writeEnding(g *grid, t *types.Task, tests []types.TestName) {
	if len(tests) > 0 {
		p.writeMessages(t, tests)
		p.printf("    Its log is %s\n", Clean(p.LogPath(t)))
		return
	}
	failures := len(slices.DeleteFunc(slices.Clone(g.attempts[cellKey{cmp.Or(t.StandsFor, t.Commit), t.Name}]), func(t *types.Task) bool { return !t.Failed() }))
	if failures > 0 && t.Reason != types.ReasonOutage {
		p.printf("    It failed %s there, and never passed (%s).\n", format.Count(failures, "time"), Ending(t))
	} else if t.Status.Done() {
		p.printf("    %s\n", Ending(t))
	}
	path := p.LogPath(t)
	hadMessages := p.writeMessages(t, nil)
	if hadMessages && t.Reason == types.ReasonExit {
		p.printf("    Its log is %s\n", Clean(path))
		return
	}
	p.writeExcerpt("The first failure in its log:", firstFailure(path))
	p.writeExcerpt("The end of its log, "+Clean(path)+":", logTail(path))
}

func (p *printer) writeExcerpt(heading string, lines []string) {
	if len(lines) == 0 {
		return
	}
	p.printf("    %s\n", heading)
	for _, line := range lines {
		p.printf("    %s %s\n", p.paint(faint, ">"), line)
	}
}
