package web

import (
	"fmt"
	"slices"
	"unicode/utf8"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// These are the sizes in a job's graph, in pixels.
const (
	nodeHeight = 30
	// rowPitch is the distance from the top of one node to the top of the node below it.
	rowPitch    = 42
	columnGap   = 56
	letterWidth = 8
)

const (
	maxNodeLabelLength = 36
	// maxNodes is the size past which a graph is of no use, and is not drawn. The page's tables still list every task.
	maxNodes = 120
)

// graph is the layout of a job's tasks and their dependencies, for the template to draw as SVG.
type graph struct {
	Width, Height int
	Nodes         []node
	// Edges are SVG paths.
	Edges []string
}

type node struct {
	badge
	X, Y, Width int
	Name        string
	// Label is the name, shortened to fit.
	Label string
	// Link leads to the task's last attempt or, if it has none, to the page that says why.
	Link string
}

// graphOf puts each task one column to the right of its rightmost dependency. It relies on the API listing each task
// after its dependencies.
func graphOf(job *pb.GetJobResponse, why *pb.ExplainResponse) (g graph) {
	if len(job.Tasks) > maxNodes {
		return g
	}
	columnOf, indexOf := map[string]int{}, map[string]int{}
	// These give each column's width in pixels, and its number of nodes so far.
	var widths, counts []int
	for i, t := range job.Tasks {
		column := 0
		for _, dependency := range t.Dependencies {
			column = max(column, columnOf[dependency]+1)
		}
		columnOf[t.Name], indexOf[t.Name] = column, i
		if column == len(widths) {
			widths = append(widths, 0)
			counts = append(counts, 0)
		}
		n := newNode(job.Job, t, why)
		n.Y = counts[column] * rowPitch
		counts[column]++
		widths[column] = max(widths[column], (utf8.RuneCountInString(n.Label)+5)*letterWidth)
		g.Nodes = append(g.Nodes, n)
		g.Height = max(g.Height, n.Y+nodeHeight)
	}
	// The horizontal positions depend on the columns' widths, which are known only after the first pass.
	for i := range g.Nodes {
		n := &g.Nodes[i]
		column := columnOf[n.Name]
		for _, width := range widths[:column] {
			n.X += width + columnGap
		}
		n.Width = widths[column]
		g.Width = max(g.Width, n.X+n.Width)
		for _, dependency := range job.Tasks[i].Dependencies {
			g.addEdge(g.Nodes[indexOf[dependency]], *n, column-columnOf[dependency] > 1)
		}
	}
	return g
}

// newNode returns a node that has no position yet.
func newNode(job *pb.Job, t *pb.JobTask, why *pb.ExplainResponse) node {
	n := node{badge: waiting, Name: t.Name, Label: clip(maxNodeLabelLength, t.Name)}
	if i := slices.IndexFunc(why.Explanations, func(x *pb.Explanation) bool { return x.Task == t.Name }); i >= 0 {
		n.badge = badgeFor(why.Explanations[i].State)
	}
	if len(t.Attempts) > 0 {
		last := t.Attempts[len(t.Attempts)-1]
		n.Link = "/tasks/" + last.Id
		if last.AllowFailure && n.badge == failed {
			n.badge = failedAllowed
		}
	} else {
		n.Link = link("/why", "target", t.Name, "repo", job.Repo, "commit", job.Commit)
	}
	return n
}

// addEdge joins two nodes. An edge that crosses other columns runs in the lane between two rows, so that it does not
// pass behind unrelated tasks.
func (g *graph) addEdge(from, to node, crossesColumns bool) {
	x, y := from.X+from.Width, from.Y+nodeHeight/2
	edge := fmt.Sprintf("M%d %d", x, y)
	if crossesColumns {
		lane := y + rowPitch/2
		edge += curve(x, y, lane) + fmt.Sprint("H", to.X-columnGap)
		y = lane
		g.Height = max(g.Height, lane+1)
	}
	g.Edges = append(g.Edges, edge+curve(to.X-columnGap, y, to.Y+nodeHeight/2))
}

// curve returns the part of an SVG path that crosses the gap between two columns, starting at x.
func curve(x, fromY, toY int) string {
	return fmt.Sprintf("C%d %d %[1]d %[3]d %d %[3]d", x+columnGap/2, fromY, toY, x+columnGap)
}
