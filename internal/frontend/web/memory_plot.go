package web

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

const (
	// The plot's sizes, in pixels.
	plotHeight, plotWidth, widestPitch, barGap = 110, 1100, 36, 3
	maxBars                                    = 100
	// A jump is to at least jumpFactor times the most of the few commits before, and by at least leastJump.
	jumpFactor, leastJump, jumpBase = 1.5, 16 << 20, 3
)

// memoryPlot is a task's peak memory by commit, oldest first.
type memoryPlot struct {
	Width, Height int
	Top           int64
	Bars          []memoryBar
	// Sizes is an SVG path of what the runs were given.
	Sizes string
	Jumps []memoryBar
}

type memoryBar struct {
	Task                *pb.Task
	X, Y, Width, Height int
	// Peak is the commit's highest. For one that ran out, it is at least what it had. Before is set for a jump.
	Peak, Before int64
	RanOut, Here bool
}

func (b memoryBar) Title() string {
	text := fmt.Sprintf("%s: %s", short(b.Task.Commit), humanize.IBytes(uint64(b.Peak)))
	if b.RanOut {
		text += ", and ran out of memory"
	}
	return text
}

func (v *visit) memoryPlot(t *pb.Task) (plot memoryPlot) {
	snapshot := v.api.Requests.Snapshot(types.Repo(t.Repo))
	runs, err := v.api.ListTasks(v.ctx, &pb.ListTasksRequest{Repo: t.Repo, Name: t.Name, PageSize: 3 * maxBars})
	if err != nil || snapshot == nil {
		return plot
	}
	line := snapshot.Ancestry(snapshot.Main())
	if isHere := func(c planner.Commit) bool { return string(c.ID) == t.Commit }; !slices.ContainsFunc(line, isHere) {
		line = snapshot.Ancestry(types.CommitID(t.Commit))
	}
	var commits []string
	for _, c := range slices.Backward(line) {
		commits = append(commits, string(c.ID))
	}
	return plotOf(commits, runs.Tasks, t.Commit)
}

// plotOf takes commits oldest first. It is empty unless two of them have a peak.
func plotOf(commits []string, runs []*pb.Task, here string) (plot memoryPlot) {
	bars := map[string]memoryBar{}
	for _, run := range runs {
		bar, peak := bars[run.Commit], run.PeakMemoryBytes
		if run.Ref != "" || run.ReusedFrom != "" {
			continue
		} else if run.Reason == string(types.ReasonOutOfMemory) {
			bar.RanOut, peak = true, max(peak, run.MemoryBytes)
		}
		if peak > bar.Peak {
			bar.Task, bar.Peak = run, peak
		}
		bars[run.Commit] = bar
	}
	for _, commit := range commits {
		if bar := bars[commit]; bar.Peak > 0 {
			plot.Bars = append(plot.Bars, bar)
		}
	}
	if plot.Bars = plot.Bars[max(0, len(plot.Bars)-maxBars):]; len(plot.Bars) < 2 {
		return memoryPlot{}
	}
	for _, bar := range plot.Bars {
		plot.Top = max(plot.Top, bar.Peak, bar.Task.MemoryBytes)
	}
	// The room above is for the marks.
	const above = 16
	yOf := func(bytes int64) int { return above + plotHeight - int(float64(bytes)/float64(plot.Top)*plotHeight) }
	barPitch := min(widestPitch, plotWidth/len(plot.Bars))
	for i := range plot.Bars {
		bar := &plot.Bars[i]
		bar.X, bar.Y, bar.Width, bar.Here = i*barPitch, min(yOf(bar.Peak), yOf(0)-2), barPitch-barGap, bar.Task.Commit == here
		bar.Height = yOf(0) - bar.Y
		if size := bar.Task.MemoryBytes; size > 0 {
			plot.Sizes += fmt.Sprintf("M%d %dh%d", bar.X-1, yOf(size), barPitch)
		}
		var before int64
		for _, earlier := range plot.Bars[max(0, i-jumpBase):i] {
			before = max(before, earlier.Peak)
		}
		if i > 0 && float64(bar.Peak) >= jumpFactor*float64(before) && bar.Peak-before >= leastJump {
			bar.Before = before
			plot.Jumps = append(plot.Jumps, *bar)
		}
	}
	plot.Width, plot.Height = len(plot.Bars)*barPitch, yOf(0)
	return plot
}
