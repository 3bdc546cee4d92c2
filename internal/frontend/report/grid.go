package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxColumns is how many tasks are shown before only those with failures or mishaps are.
	maxColumns = 24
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
		if _, tone := word(g.telling(place{owner.Commit, name})); tone != yellow {
			return mark{" |", tone}
		}
	}
	return mark{" -", faint}
}

func (g *grid) write(p *printer, culprits []planner.Culprit) {
	names := g.names
	if len(names) > maxColumns {
		byTone := map[tone][]types.TaskName{}
		for _, name := range names {
			worst := g.worstTone(name)
			byTone[worst] = append(byTone[worst], name)
		}
		names = slices.Concat(byTone[red], byTone[yellow])
		names = names[:min(len(names), maxColumns)]
		if hidden := len(g.names) - len(names); hidden > 0 {
			defer p.printf("%s not shown: %d pass, and %d have not run. --json has every result.\n\n", format.Count(hidden, "task"), len(byTone[green]), len(byTone[plain]))
		}
	}
	columns := make([]column, len(names))
	for i, name := range names {
		columns[i] = column{name, string(name)}
	}
	if len(columns) > 1 && fitting(columns, p.Width) < len(columns) {
		for i, c := range columns {
			columns[i].title = fmt.Sprintf("[%d]", i+1)
			p.printf("%s %s\n", pad(columns[i].title, len("[24]")), c.name)
		}
		p.printf("\n")
	}
	for len(columns) > 0 {
		count := fitting(columns, p.Width)
		g.table(p, columns[:count], culprits)
		columns = columns[count:]
	}
}

// column is a task in the grid. Its title is its name or, if the names are too long, a number.
type column struct {
	name  types.TaskName
	title string
}

func (c column) width() int { return max(len("flake"), ansi.StringWidth(c.title)) + 2 }

// fitting returns how many columns fit side by side, and at least one.
func fitting(columns []column, width int) (count int) {
	for used := commitWidth + subjectRoom; count < len(columns) && (count == 0 || used+columns[count].width() <= width); count++ {
		used += columns[count].width()
	}
	return count
}

// worstTone is plain for a task that has not run.
func (g *grid) worstTone(name types.TaskName) tone {
	order, worst := []tone{plain, green, yellow, red}, 0
	for _, c := range g.commits {
		worst = max(worst, slices.Index(order, g.mark(c, name).tone))
	}
	return order[worst]
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func (g *grid) table(p *printer, columns []column, culprits []planner.Culprit) {
	header, blamed := pad("commit", commitWidth), map[types.CommitID]bool{}
	rows := make([][]mark, len(g.commits))
	for _, column := range columns {
		header += pad(column.title, column.width())
		for i, c := range g.commits {
			rows[i] = append(rows[i], g.mark(c, column.name))
		}
		for _, c := range culprits {
			if c.Kind == planner.CulpritCommit && c.Repo == g.Name && c.Task == column.name {
				blamed[c.Commits[0]] = true
			}
		}
	}
	p.printf("%s\n", p.paint(bold, header+"subject"))
	line := func(first string, row []mark, last string) {
		text := pad(first, commitWidth)
		for i, m := range row {
			text += pad(p.paint(m.tone, m.text), columns[i].width())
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
