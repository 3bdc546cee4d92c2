package report

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	tailLines = 15
	tailBytes = 16 << 10
	// notFound is the shell's exit code for a program that does not exist.
	notFound = 127
)

func (p *printer) culprits(g *grid) {
	for _, c := range p.Culprits {
		if c.Repo != g.Name {
			continue
		}
		p.printf("%s\n", p.paint(bold, c.Headline()))
		for i, id := range slices.Backward(c.Commits) {
			if len(c.Commits)-i > maxListed {
				p.printf("    and %d more\n", i+1)
				break
			}
			d := g.Descriptions[id]
			p.printf("    %s  %s\n              by %s <%s>\n", id.Short(), Clean(d.Subject), Clean(d.Author), Clean(d.Email))
		}
		if t := g.telling(place{c.Commits[len(c.Commits)-1], c.Task}); t != nil && !c.Fixed {
			p.evidence(g, t)
			if advice := p.advice(g, c, t); advice != "" {
				p.printf("    %s\n", advice)
			}
		}
		p.printf("\n")
	}
}

// advice says why an answer may not be the one that the user is after.
func (p *printer) advice(g *grid, c planner.Culprit, failure *types.Task) string {
	switch {
	case c.Kind != planner.CulpritBeforeWindow:
		return g.adviceOnFiles(failure.Commit)
	case failure.ExitCode == notFound:
		return "That code usually means a program was not found. A task has only the commit's files, and the service's PATH."
	case slices.ContainsFunc(tail(p.LogPath(failure)), func(line string) bool { return strings.Contains(line, "not a git repository") }):
		return `A task's folder has no .git, unless its tasks file says "checkout: git".`
	case slices.ContainsFunc(g.commits, g.hasOlderCommits):
		return "To look further back, use --commits N or --range GOOD..BAD."
	case g.Shallow:
		return `This is a shallow clone. To look further back, use "git fetch --unshallow".`
	}
	return ""
}

func (g *grid) adviceOnFiles(culprit types.CommitID) string {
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

// unexplained shows the tasks that do not pass at a head, and have no culprit.
func (p *printer) unexplained(g *grid) {
	shown := 0
	for _, c := range g.commits {
		for _, name := range g.names {
			if !c.Head || c.File == nil || c.File.Task(name) == nil {
				continue
			}
			t := g.telling(place{c.ID, name})
			explains := func(c planner.Culprit) bool { return c.Repo == g.Name && c.Task == name && !c.Fixed }
			if t == nil || t.Status == types.TaskSuccess || t.Failed() && slices.ContainsFunc(p.Culprits, explains) {
				continue
			}
			if shown++; shown > maxListed {
				continue
			}
			verb := "has no result"
			if t.Failed() {
				verb = "fails"
			}
			p.printf("%s\n", p.paint(bold, fmt.Sprintf("%s %s at the head, %s", name, verb, c.ID.Short())))
			p.evidence(g, t)
			p.printf("\n")
		}
	}
	if shown > maxListed {
		p.printf("So do %d more tasks.\n\n", shown-maxListed)
	}
}

func (p *printer) evidence(g *grid, t *types.Task) {
	failures := len(slices.DeleteFunc(slices.Clone(g.attempts[place{t.Commit, t.Name}]), func(t *types.Task) bool { return !t.Failed() }))
	if failures > 0 {
		p.printf("    It failed %s there, and never passed (%s).\n", format.Count(failures, "time"), Ending(t))
	} else if t.Status.Done() {
		p.printf("    %s\n", Ending(t))
	}
	path := p.LogPath(t)
	lines := tail(path)
	if len(lines) == 0 {
		return
	}
	p.printf("    The end of its log, %s:\n", Clean(path))
	for _, line := range lines {
		p.printf("    %s %s\n", p.paint(faint, ">"), line)
	}
}

// tail returns a log's last lines as a terminal would have left them, or none if it cannot be read.
func tail(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tailBytes), tailBytes)) // some is better than none
	var lines []string
	for line := range strings.Lines(strings.TrimRight(string(data), " \r\n")) {
		const longest = 400
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, Style{Width: longest}.Fit(Clean(line[strings.LastIndexByte(line, '\r')+1:])))
	}
	return lines[max(0, len(lines)-tailLines):]
}
