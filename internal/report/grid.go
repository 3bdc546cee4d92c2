package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/history"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/types"
)

const (
	// mostColumns is how many tasks are shown before those that only ever pass are left out.
	mostColumns = 24
	// In a grid of more than shortGrid commits, more than foldAfter equal rows are folded.
	foldAfter, shortGrid = 3, 15
	// subjectRoom is the least width that is kept for subjects.
	subjectRoom = 24
	commitWidth = len("0123abcd  ")
)

type place struct {
	commit types.CommitID
	task   types.TaskName
}

// mark is one cell of the grid.
type mark struct {
	text string
	tone tone
}

// grid is a repository's commits, newest first, by its tasks.
type grid struct {
	*Repo
	commits  []planner.Commit
	names    []types.TaskName
	attempts map[place][]*types.Task
	owners   map[place]*types.Task
}

func newGrid(r *Repo) *grid {
	g := &grid{Repo: r, attempts: map[place][]*types.Task{}, owners: map[place]*types.Task{}}
	ran := map[types.CommitID]bool{}
	for _, t := range r.Tasks {
		if t.IsTry() {
			continue
		}
		g.attempts[place{t.Commit, t.Name}], ran[t.Commit] = append(g.attempts[place{t.Commit, t.Name}], t), true
		for _, id := range t.Blamelist {
			g.owners[place{id, t.Name}] = t
		}
	}
	for _, c := range slices.Backward(r.Snapshot.Commits) {
		if c.Role == history.Scheduled || ran[c.ID] {
			g.commits = append(g.commits, c)
		}
	}
	names := map[types.TaskName]bool{}
	for _, use := range r.Snapshot.Uses() {
		if use.File != nil {
			for _, t := range use.File.Tasks {
				names[t.Name] = true
			}
		}
	}
	g.names = slices.Sorted(maps.Keys(names))
	return g
}

// telling returns the attempt at a place that says most: a pass, else a failure, else the last.
func (g *grid) telling(at place) *types.Task {
	var best *types.Task
	for _, t := range g.attempts[at] {
		if best == nil || best.Status != types.TaskSuccess && (t.Status == types.TaskSuccess || t.Failed() || !best.Failed()) {
			best = t
		}
	}
	return best
}

func (g *grid) mark(c planner.Commit, name types.TaskName) mark {
	at := place{c.ID, name}
	if c.File == nil || c.File.Task(name) == nil {
		return mark{}
	}
	if t := g.telling(at); t != nil {
		if t.Status == types.TaskSuccess && slices.ContainsFunc(g.attempts[at], func(t *types.Task) bool { return t.Failed() }) {
			return mark{"flake", yellow}
		}
		text, tone := word(t)
		return mark{text, tone}
	}
	if owner := g.owners[at]; owner != nil {
		_, tone := word(g.telling(place{owner.Commit, name}))
		return mark{" |", tone}
	}
	return mark{" -", faint}
}

func (g *grid) write(p *printer, culprits []planner.Culprit) {
	names := g.names
	if len(names) > mostColumns {
		names = slices.DeleteFunc(slices.Clone(names), g.onlyPasses)
		if hidden := len(g.names) - min(len(names), mostColumns); hidden > 0 {
			defer p.printf("%s not shown, of which %d only pass. --json has them all.\n\n", Count(hidden, "task"), len(g.names)-len(names))
		}
		names = names[:min(len(names), mostColumns)]
	}
	blamed := map[types.CommitID]bool{}
	for _, c := range culprits {
		blamed[c.Commits[0]] = blamed[c.Commits[0]] || c.Kind == planner.CulpritCommit && c.Repo == g.Name
	}
	// Columns that do not fit side by side go into further tables.
	for len(names) > 0 {
		count, used := 0, commitWidth+subjectRoom
		for count < len(names) && (count == 0 || used+columnWidth(names[count]) <= p.Width) {
			used += columnWidth(names[count])
			count++
		}
		g.table(p, names[:count], blamed)
		names = names[count:]
	}
}

func (g *grid) onlyPasses(name types.TaskName) bool {
	passes := false
	for _, c := range g.commits {
		switch m := g.mark(c, name); m.tone {
		case green:
			passes = true
		case red, yellow:
			return false
		}
	}
	return passes
}

func columnWidth(name types.TaskName) int {
	return max(len("flake"), ansi.StringWidth(string(name))) + 2
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func (g *grid) table(p *printer, names []types.TaskName, blamed map[types.CommitID]bool) {
	header := pad("commit", commitWidth)
	for _, name := range names {
		header += pad(string(name), columnWidth(name))
	}
	p.printf("%s\n", p.paint(bold, header+"subject"))
	rows := make([][]mark, len(g.commits))
	for i, c := range g.commits {
		for _, name := range names {
			rows[i] = append(rows[i], g.mark(c, name))
		}
	}
	line := func(first string, row []mark, last string) {
		text := pad(first, commitWidth)
		for i, m := range row {
			text += pad(p.paint(m.tone, m.text), columnWidth(names[i]))
		}
		p.printf("%s\n", strings.TrimRight(text+ansi.Truncate(last, max(subjectRoom, p.Width-ansi.StringWidth(text)), "..."), " "))
	}
	for i := 0; i < len(rows); i++ {
		c, alike := g.commits[i], 1
		for i+alike < len(rows) && slices.Equal(rows[i], rows[i+alike]) && !blamed[g.commits[i+alike].ID] && !g.commits[i+alike].Head {
			alike++
		}
		subject := Clean(g.Descriptions[c.ID].Subject)
		if blamed[c.ID] {
			subject = p.paint(red, "<- culprit: ") + subject
		} else if file := g.Snapshot.Files[c.ID]; file != nil && file.Err != nil {
			subject = p.paint(yellow, "<- broken tasks file: ") + subject
		}
		line(c.ID.Short(), rows[i], subject)
		if alike > foldAfter && len(rows) > shortGrid {
			line("...", rows[i], p.paint(faint, fmt.Sprintf("%d more commits", alike-1)))
			i += alike - 1
		}
	}
	p.printf("\n")
}
