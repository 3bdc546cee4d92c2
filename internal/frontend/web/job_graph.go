package web

import (
	"fmt"
	"net/url"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/report"
)

// The sizes of a job's graph, in pixels.
const (
	nodeHeight, rowPitch, columnGap = 30, 42, 56
	letterWidth, longestLabel       = 8, 36
	// maxNodes is where a drawing stops being of use. The table below it has them all.
	maxNodes = 120
)

type graph struct {
	Width, Height int
	Nodes         []node
	// Edges are SVG paths.
	Edges []string
}

type node struct {
	look
	X, Y, Width       int
	Name, Label, Link string
}

// graphOf puts each task one column to the right of its last dependency.
func graphOf(job *pb.GetJobResponse, why *pb.ExplainResponse) (g graph) {
	if len(job.Tasks) > maxNodes {
		return g
	}
	depths, places := map[string]int{}, map[string]int{}
	var widths, heights []int
	for i, t := range job.Tasks {
		for _, need := range t.Dependencies {
			depths[t.Name] = max(depths[t.Name], depths[need]+1)
		}
		depth := depths[t.Name]
		if places[t.Name] = i; depth == len(widths) {
			widths, heights = append(widths, 0), append(heights, 0)
		}
		n := node{look: waiting, Y: heights[depth] * rowPitch, Name: t.Name, Label: clip(longestLabel, t.Name)}
		n.Link = link("/why", url.Values{}, "target", t.Name, "repo", job.Job.Repo, "commit", job.Job.Commit)
		if j := slices.IndexFunc(why.Explanations, func(x *pb.Explanation) bool { return x.Task == t.Name }); j >= 0 {
			n.look = lookOf(why.Explanations[j].State)
		}
		if len(t.Attempts) > 0 {
			n.Link = "/tasks/" + t.Attempts[len(t.Attempts)-1].Id
		}
		widths[depth], heights[depth] = max(widths[depth], (utf8.RuneCountInString(n.Label)+5)*letterWidth), heights[depth]+1
		g.Nodes, g.Height = append(g.Nodes, n), max(g.Height, n.Y+nodeHeight)
	}
	for i := range g.Nodes {
		n := &g.Nodes[i]
		for _, width := range widths[:depths[n.Name]] {
			n.X += width + columnGap
		}
		n.Width = widths[depths[n.Name]]
		g.Width = max(g.Width, n.X+n.Width)
		for _, need := range job.Tasks[i].Dependencies {
			from := g.Nodes[places[need]]
			x1, y1, y2 := from.X+from.Width, from.Y+nodeHeight/2, n.Y+nodeHeight/2
			edge := fmt.Sprintf("M%d %d", x1, y1)
			if depths[n.Name]-depths[need] > 1 {
				// It passes between the rows, and not behind a task that it has nothing to do with.
				lane := y1 + rowPitch/2
				edge += curve(x1, y1, lane) + fmt.Sprint("H", n.X-columnGap)
				y1, g.Height = lane, max(g.Height, lane+1)
			}
			g.Edges = append(g.Edges, edge+curve(n.X-columnGap, y1, y2))
		}
	}
	return g
}

// curve crosses the gap to the right of x.
func curve(x, fromY, toY int) string {
	return fmt.Sprintf("C%d %d %[1]d %[3]d %d %[3]d", x+columnGap/2, fromY, toY, x+columnGap)
}

type timeline struct {
	Span string
	Bars []bar
}

// bar is an attempt. Its places are percentages of the span.
type bar struct {
	*pb.Task
	WaitFrom, Wait, RunFrom, Run string
}

func timelineOf(job *pb.GetJobResponse, now time.Time) (l timeline) {
	or := func(t *timestamppb.Timestamp, otherwise time.Time) time.Time {
		if t == nil {
			return otherwise
		}
		return t.AsTime()
	}
	var attempts []*pb.Task
	for _, t := range job.Tasks {
		attempts = append(attempts, t.Attempts...)
	}
	if len(attempts) == 0 {
		return l
	}
	slices.SortStableFunc(attempts, func(a, b *pb.Task) int { return a.Created.AsTime().Compare(b.Created.AsTime()) })
	begin := attempts[0].Created.AsTime()
	span := time.Millisecond
	for _, t := range attempts {
		span = max(span, or(t.Finished, now).Sub(begin))
	}
	share := func(from, to time.Time, least float64) string {
		return fmt.Sprintf("%.1f%%", max(least, 99*float64(to.Sub(from))/float64(span)))
	}
	for _, t := range attempts {
		created, end := t.Created.AsTime(), or(t.Finished, now)
		started := or(t.Started, end)
		l.Bars = append(l.Bars, bar{t, share(begin, created, 0), share(created, started, 0), share(begin, started, 0), share(started, end, 0.6)})
	}
	l.Span = report.Elapsed(span)
	return l
}
