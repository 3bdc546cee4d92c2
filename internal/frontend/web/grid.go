package web

import (
	"fmt"
	"html"
	"html/template"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// grid is commits, newest first, by tasks.
type grid struct {
	Columns []column
	// Shared begins every task's name, and is left out of the labels.
	Shared string
	Rows   []gridRow
	// Tasks counts those that the filters leave, and AllTasks the rest too.
	Tasks, AllTasks int
}

// Upright reports whether the labels fit side by side.
func (g grid) Upright() bool {
	width := 0
	for _, c := range g.Columns {
		width += max(6, len(c.Label)) + 3
	}
	return width <= 100
}

// LongestLabel gives names more room once somebody has narrowed the grid down to them.
func (g grid) LongestLabel() int {
	if g.Tasks < g.AllTasks {
		return 48
	}
	return 36
}

type gridRow struct {
	planner.Commit
	repo.Description
	Link    string
	Culprit bool
	// Cells are written by hand, since a template takes too long over thousands.
	Cells template.HTML
}

// IsPast reports whether the commit has left the window.
func (r gridRow) IsPast() bool { return r.Role == history.Past }

// When is the commit's time.
func (r gridRow) When() *timestamppb.Timestamp { return timestamppb.New(r.Time) }

// square is what one column shows at one commit. Equal ones above each other are drawn as one.
type square struct {
	look
	// task is the result's, for a column of one task. count is of those that look so, for a column of several.
	task  types.TaskID
	count int
}

func (v *visit) grid(name types.Repo, head *pb.Head, commits []planner.Commit) (g grid, _ error) {
	ids := make([]types.CommitID, len(commits))
	for i, c := range commits {
		ids[i] = c.ID
	}
	rows, err := v.api.Requests.Rows(v.ctx, name, ids)
	if err != nil {
		return g, err
	}
	// Commits from before the window that never had a result would only be an empty tail.
	for n := len(rows) - 1; n >= 0 && commits[n].Role == history.Past && !slices.ContainsFunc(rows[n].Cells, func(c planner.Cell) bool { return c.Task != "" }); n-- {
		rows, ids = rows[:n], ids[:n]
	}
	var failing []types.TaskName
	culprits := map[string]bool{}
	for _, f := range head.Failures {
		if failing = append(failing, types.TaskName(f.Task)); f.Culprit.GetKind() == string(planner.CulpritCommit) {
			culprits[f.Culprit.Commits[0]] = true
		}
	}
	names := v.chooseTasks(rows, &g)
	g.Columns, g.Shared = columnsOf(names, failing)
	inLinks := string(name)
	if v.Repos() == nil {
		inLinks = ""
	}
	cells := make([]strings.Builder, len(rows))
	for i := range g.Columns {
		c := &g.Columns[i]
		if c.Link = v.With("from", string(c.Tasks[0]), "to", string(c.Tasks[len(c.Tasks)-1])); len(c.Tasks) == 1 {
			c.Link = link("/search", url.Values{}, "name", string(c.Tasks[0]), "repo", inLinks)
		}
		writeColumn(cells, squaresOf(*c, rows), len(c.Tasks), func(row int) string {
			return link("/why", url.Values{}, "target", string(c.Tasks[0]), "commit", ids[row].Short(), "repo", inLinks)
		})
	}
	for i, d := range v.api.Describe(v.ctx, name, ids...) {
		g.Rows = append(g.Rows, gridRow{
			Commit: commits[i], Description: d, Link: link("/commits/"+ids[i].Short(), url.Values{}, "repo", inLinks),
			Culprit: culprits[string(ids[i])], Cells: template.HTML(cells[i].String()),
		})
	}
	return g, nil
}

// chooseTasks returns, sorted, the tasks that some row needs and that the filters leave.
func (v *visit) chooseTasks(rows []planner.Row, g *grid) (names []types.TaskName) {
	type summary struct{ needed, troubled bool }
	byFile := map[*spec.File][]summary{}
	for _, row := range rows {
		if byFile[row.File] == nil {
			byFile[row.File] = make([]summary, len(row.Cells))
		}
		summaries := byFile[row.File]
		for i, cell := range row.Cells {
			summaries[i].needed = summaries[i].needed || cell.Status != planner.Unneeded
			summaries[i].troubled = summaries[i].troubled || cell.Status == planner.Flaky || cell.Status >= planner.Mishap
		}
	}
	troubled := map[types.TaskName]bool{}
	for file, summaries := range byFile {
		for i, s := range summaries {
			if name := file.Tasks[i].Name; s.needed {
				troubled[name] = troubled[name] || s.troubled
			}
		}
	}
	words, from, to, onlyTroubled := strings.Fields(strings.ToLower(v.Get("q"))), v.Get("from"), v.Get("to"), v.Get("show") == "problems"
	for name, isTroubled := range troubled {
		lower := strings.ToLower(string(name))
		rulesOut := func(word string) bool {
			rest, negated := strings.CutPrefix(word, "-")
			return strings.Contains(lower, rest) == negated
		}
		if (isTroubled || !onlyTroubled) && string(name) >= from && (to == "" || string(name) <= to) && !slices.ContainsFunc(words, rulesOut) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	g.Tasks, g.AllTasks = len(names), len(troubled)
	return names
}

func squaresOf(c column, rows []planner.Row) []square {
	squares := make([]square, len(rows))
	var file *spec.File
	var indexes []int
	for i, row := range rows {
		if row.File != file {
			file, indexes = row.File, indexes[:0]
			for j := 0; j < len(c.Tasks) && file != nil; j++ {
				if t := file.Task(c.Tasks[j]); t != nil {
					indexes = append(indexes, t.Index)
				}
			}
		}
		var counts [planner.Failing + 1]int
		worst := planner.Unneeded
		for _, index := range indexes {
			counts[row.Cells[index].Status]++
			worst = max(worst, row.Cells[index].Status)
		}
		switch squares[i].look = lookOfMark(worst); {
		case worst == planner.Unneeded:
		case len(c.Tasks) == 1:
			squares[i].task = row.Cells[indexes[0]].Task
		case worst == planner.Untested && counts[planner.Passed] > 0:
			squares[i] = square{look: look{"part", "◐", "passed, the rest not run"}, count: counts[planner.Passed]}
		default:
			squares[i].count = counts[worst]
		}
	}
	return squares
}

// writeColumn adds a column's cells to the rows where they begin. All that it writes is ours, or escaped.
func writeColumn(rows []strings.Builder, squares []square, tasks int, whyLink func(row int) string) {
	for top, height := 0, 0; top < len(squares); top += height {
		s := squares[top]
		height = 1
		for top+height < len(squares) && squares[top+height] == s {
			height++
		}
		span, label := "", s.Word
		if height > 1 {
			span, label = fmt.Sprintf(" rowspan=%d", height), fmt.Sprintf("%s, %d commits", s.Word, height)
		}
		switch to := &rows[top]; {
		case s.Class == "":
			fmt.Fprintf(to, "<td%s></td>", span)
		case tasks > 1:
			if s.look == failed || s.look == mishap {
				s.Sign += fmt.Sprintf("<small>%d</small>", s.count)
			}
			fmt.Fprintf(to, `<td%s class=%s><b role=img aria-label="%d %s">%s</b></td>`, span, s.Class, s.count, s.Word, s.Sign)
		default:
			target := "/tasks/" + url.PathEscape(string(s.task))
			if s.task == "" {
				target = whyLink(top)
			}
			fmt.Fprintf(to, `<td%s class=%s><a href="%s" aria-label="%s">%s</a></td>`, span, s.Class, html.EscapeString(target), label, s.Sign)
		}
	}
}
