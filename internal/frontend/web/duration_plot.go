package web

import (
	"fmt"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

// durationPlot is a bar chart of a test's duration by commit, oldest first. It has the sizes of the memory plot.
type durationPlot struct {
	Width, Height int
	// TopSeconds is the duration at the top of the plot.
	TopSeconds float64
	Bars       []durationBar
}

// durationBar is one commit of the plot. Its badge is that of the test's outcome there.
type durationBar struct {
	badge
	TaskID              string
	Title               string
	X, Y, Width, Height int
	seconds             float64
}

// durationPlotOf takes commits newest first, and plots the last run at each of the newest maxBars. The plot is empty
// unless at least two of them have a duration, and one of those is above zero.
func durationPlotOf(commits []*pb.TestCommit) (plot durationPlot) {
	for _, c := range commits {
		runs := slices.DeleteFunc(slices.Clone(c.Runs), func(run *pb.TestRun) bool { return run.Seconds == nil })
		if len(runs) == 0 || len(plot.Bars) == maxBars {
			continue
		}
		last := runs[len(runs)-1]
		bar := durationBar{badge: badgeForOutcome(c.Outcome), TaskID: last.TaskId, seconds: *last.Seconds}
		bar.Title = fmt.Sprintf("%s: %s, %s", shortHash(c.Commit.Id), bar.Word, format.TestSeconds(bar.seconds))
		plot.Bars = append(plot.Bars, bar)
		plot.TopSeconds = max(plot.TopSeconds, bar.seconds)
	}
	if len(plot.Bars) < 2 || plot.TopSeconds == 0 {
		return durationPlot{}
	}
	slices.Reverse(plot.Bars)
	pitch := min(maxBarPitch, maxPlotWidth/len(plot.Bars))
	plot.Width, plot.Height = len(plot.Bars)*pitch, plotTopMargin+plotHeight
	for i := range plot.Bars {
		bar := &plot.Bars[i]
		bar.Height = max(2, int(bar.seconds/plot.TopSeconds*plotHeight)) // even the shortest run is visible
		bar.X, bar.Y, bar.Width = i*pitch, plot.Height-bar.Height, pitch-barGap
	}
	return plot
}
