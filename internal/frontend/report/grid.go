package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxColumns limits the tasks in the grid. If there are more, only the tasks with a problem are shown.
	maxColumns = 24
	// In a grid of more than shortGrid commits, a run of more than foldAfter equal rows is folded into two lines.
	foldAfter, shortGrid = 3, 15
	// minSubjectWidth is the width that is always kept for the commits' subjects.
	minSubjectWidth = 24
	commitWidth     = len("0123abcd  ")
)

// cellKey identifies one task at one commit.
type cellKey struct {
	commit types.CommitID
	task   types.TaskName
}

// cell is the grid's entry for one task at one commit. It is empty if the commit has no such task.
type cell struct {
	text   string
	colour ansi.Attr
}

// grid is the table of one repository's results, with a row for each commit and a column for each task.
type grid struct {
	*Repo
	// commits lists the commits that are scheduled or have an attempt, newest first.
	commits []planner.Commit
	// names are the sorted names of the tasks in all of the window's tasks files.
	names []types.TaskName
	// attempts are ordered oldest first, and leave out the attempts of try jobs. Of the partial runs they have only
	// those that made a task pass. partial holds one of the others, and prefers a failure.
	attempts map[cellKey][]*types.Task
	partial  map[cellKey]*types.Task
	// coveredBy gives the attempt whose blamelist holds a commit.
	coveredBy map[cellKey]*types.Task
	flaky     map[cellKey]bool
	origins   origins
}

func newGrid(r *Repo, flakes []planner.Flake) *grid {
	g := &grid{Repo: r, attempts: map[cellKey][]*types.Task{}, coveredBy: map[cellKey]*types.Task{}, flaky: map[cellKey]bool{}}
	g.partial, g.origins = map[cellKey]*types.Task{}, originsOf(r.Snapshot.Commits)
	flakyTests := map[cellKey]bool{}
	for _, f := range flakes {
		switch at := (cellKey{f.Commit, f.Task}); {
		case f.Repo != r.Name:
		case len(f.Tests) > 0:
			flakyTests[at] = true
		default:
			g.flaky[at] = true
		}
	}
	ran := map[types.CommitID]bool{}
	for _, t := range r.Tasks {
		if t.IsTry() {
			continue
		}
		key := g.origins.of(cellKey{t.Commit, t.Name})
		ran[t.Commit], ran[key.commit] = true, true
		if t.IsPartial() && (t.Tests == nil || t.Tests.Completes == "") {
			if t.Failed() || t.Status == types.TaskSuccess && g.partial[key] == nil {
				g.partial[key] = t
			}
			continue
		}
		g.attempts[key] = append(g.attempts[key], t)
		// A flaky test in a task that fails for another one must not hide that failure.
		if t.Status == types.TaskSuccess && flakyTests[cellKey{key.commit, spec.SuiteOf(t.Name)}] && (len(g.attempts[key]) > 1 || t.Tests != nil && t.Tests.Flaky > 0) {
			g.flaky[key] = true
		}
		for _, id := range t.Blamelist {
			g.coveredBy[cellKey{id, t.Name}] = t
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

// decidingAttempt returns the attempt that decides what a cell shows: the first pass, or else the last failure, or else the
// last attempt. It returns nil if there is none.
func (g *grid) decidingAttempt(at cellKey) *types.Task {
	var best *types.Task
	for _, t := range g.attempts[g.origins.of(at)] {
		if best == nil || best.Status != types.TaskSuccess && (t.Status == types.TaskSuccess || t.Failed() || !best.Failed()) {
			best = t
		}
	}
	return best
}

func (g *grid) cellAt(c planner.Commit, name types.TaskName) cell {
	at := cellKey{c.ID, name}
	if c.File == nil || c.File.Task(name) == nil {
		return cell{}
	}
	if g.origins.of(at) != at {
		return g.standingCell(at)
	}
	if t := g.decidingAttempt(at); t != nil {
		if g.flaky[at] {
			return cell{"flake", yellow}
		}
		text, colour := statusWord(t)
		return cell{text, colour}
	}
	if t := g.partial[at]; t != nil {
		text, colour := statusWord(t)
		return cell{text, colour}
	}
	// Only a pass or a failure at a newer commit says something about this one.
	if newer := g.coveredBy[at]; newer != nil {
		result := g.decidingAttempt(cellKey{newer.Commit, name})
		_, colour := statusWord(result)
		if colour != yellow || result.Failed() {
			return cell{" |", colour}
		}
	}
	return cell{" -", faint}
}

// write prints the grid. Columns that do not fit the width go into further tables below the first.
func (g *grid) write(p *printer, culprits []planner.Culprit) {
	names := g.names
	if len(names) > maxColumns {
		byColour := map[ansi.Attr][]types.TaskName{}
		for _, name := range names {
			worst := g.worstColour(name)
			byColour[worst] = append(byColour[worst], name)
		}
		names = slices.Concat(byColour[red], byColour[yellow])
		names = names[:min(len(names), maxColumns)]
		if hidden := len(g.names) - len(names); hidden > 0 {
			defer p.printf("%s not shown: %d pass, and %d have not run. --json has every result.\n\n", format.Count(hidden, "task"), len(byColour[green]), len(byColour[plain]))
		}
	}
	columns := make([]column, len(names))
	for i, name := range names {
		columns[i] = column{name, string(name)}
	}
	if len(columns) > 1 && columnsThatFit(columns, p.Width) < len(columns) {
		for i, c := range columns {
			columns[i].title = fmt.Sprintf("[%d]", i+1)
			p.printf("%s %s\n", pad(columns[i].title, len("[24]")), c.name)
		}
		p.printf("\n")
	}
	for len(columns) > 0 {
		count := columnsThatFit(columns, p.Width)
		g.writeTable(p, columns[:count], culprits)
		columns = columns[count:]
	}
}

// column is one task in the grid. Its title is the task's name or, if the names do not fit, a number from a legend.
type column struct {
	name  types.TaskName
	title string
}

func (c column) width() int { return max(len("flake"), ansi.StringWidth(c.title)) + 2 }

// columnsThatFit returns how many of the first columns fit in a width. The very first is counted even if it does not.
func columnsThatFit(columns []column, width int) int {
	used := commitWidth + minSubjectWidth
	for i, c := range columns {
		used += c.width()
		if i > 0 && used > width {
			return i
		}
	}
	return len(columns)
}

// worstColour returns the most alarming colour in a task's column. It is plain for a task that has not run.
func (g *grid) worstColour(name types.TaskName) ansi.Attr {
	order := []ansi.Attr{plain, green, yellow, red}
	worst := 0
	for _, c := range g.commits {
		worst = max(worst, slices.Index(order, g.cellAt(c, name).colour))
	}
	return order[worst]
}

// pad adds spaces up to a width. Escape sequences in the text have no width.
func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-ansi.StringWidth(text)))
}

func (g *grid) writeTable(p *printer, columns []column, culprits []planner.Culprit) {
	header := pad("commit", commitWidth)
	isCulprit := map[types.CommitID]bool{}
	rows := make([][]cell, len(g.commits))
	for _, column := range columns {
		header += pad(column.title, column.width())
		for i, c := range g.commits {
			rows[i] = append(rows[i], g.cellAt(c, column.name))
		}
		for _, c := range culprits {
			if c.Kind == planner.CulpritCommit && c.Repo == g.Name && isOf(column.name, c.Task, c.Tests) {
				isCulprit[c.Commits[0]] = true
			}
		}
	}
	p.printf("%s\n", p.paint(bold, header+"subject"))
	line := func(first string, row []cell, last string) {
		text := pad(first, commitWidth)
		for i, c := range row {
			text += pad(p.paint(c.colour, c.text), columns[i].width())
		}
		p.printf("%s\n", strings.TrimRight(text+ansi.Truncate(last, max(minSubjectWidth, p.Width-ansi.StringWidth(text)), "..."), " "))
	}
	for i := 0; i < len(rows); i++ {
		c := g.commits[i]
		// Count the equal rows from here on. A culprit or a head ends the run, so that it is never folded away.
		equalRows := 1
		for i+equalRows < len(rows) && slices.Equal(rows[i], rows[i+equalRows]) && !isCulprit[g.commits[i+equalRows].ID] && !g.commits[i+equalRows].Head {
			equalRows++
		}
		subject := Clean(g.Descriptions[c.ID].Subject)
		if isCulprit[c.ID] {
			subject = p.paint(red, "<- culprit: ") + subject
		} else if file := g.Snapshot.Files[c.ID]; file != nil && file.Err != nil {
			subject = p.paint(yellow, "<- broken tasks file: ") + subject
		}
		line(c.ID.Short(), rows[i], subject)
		if equalRows > foldAfter && len(rows) > shortGrid {
			line("...", rows[i], p.paint(faint, fmt.Sprintf("%d more commits", equalRows-1)))
			i += equalRows - 1
		}
	}
	p.printf("\n")
}
