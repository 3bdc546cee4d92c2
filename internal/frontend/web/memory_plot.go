package web

import (
	"fmt"

	"github.com/dustin/go-humanize"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

// These are the sizes of the memory plot, in pixels.
const (
	plotHeight   = 110
	maxPlotWidth = 1100
	// plotTopMargin leaves room for the symbols above the bars.
	plotTopMargin = 16
	// A bar's pitch is its width plus the gap to the next bar.
	maxBarPitch = 36
	barGap      = 3
)

const maxBars = 100

// A commit's peak is marked as a jump if it is at least jumpFactor times the highest peak of the jumpLookback bars
// before it, and exceeds that by at least minJumpBytes.
const (
	jumpFactor   = 1.5
	jumpLookback = 3
	minJumpBytes = 16 << 20
)

// memoryPlot is a bar chart of a task's peak memory by commit, oldest first.
type memoryPlot struct {
	Width, Height int
	// TopBytes is the amount of memory at the top of the plot.
	TopBytes int64
	Bars     []memoryBar
	// Limits is an SVG path with a line at the memory that each bar's attempt was given.
	Limits string
	// Jumps repeats the bars that are jumps.
	Jumps []memoryBar
}

// memoryBar is one commit of the plot.
type memoryBar struct {
	// Task is the commit's attempt with the highest peak.
	Task                *pb.Task
	X, Y, Width, Height int
	// Peak is in bytes. For an attempt that ran out of memory, it is at least the memory that the attempt was given.
	Peak int64
	// PeakBeforeJump is the highest peak of the bars just before this one. It is zero unless this bar is a jump.
	PeakBeforeJump int64
	// RanOut is true if any attempt at the commit ran out of memory.
	RanOut bool
	// IsCurrent is true for the commit of the attempt whose page this is.
	IsCurrent bool
}

// Title returns the bar's tooltip.
func (b memoryBar) Title() string {
	text := fmt.Sprintf("%s: %s", shortHash(b.Task.Commit), humanize.IBytes(uint64(b.Peak)))
	if b.RanOut {
		text += ", and ran out of memory"
	}
	return text
}

// plotOf takes commits oldest first. The plot is empty unless at least two of them have a peak.
func plotOf(commits []string, attempts []*pb.Task, currentCommit string) memoryPlot {
	plot := memoryPlot{Bars: barsOf(commits, attempts)}
	if len(plot.Bars) < 2 {
		return memoryPlot{}
	}
	for _, bar := range plot.Bars {
		plot.TopBytes = max(plot.TopBytes, bar.Peak, bar.Task.MemoryBytes)
	}
	yOf := func(bytes int64) int {
		return plotTopMargin + plotHeight - int(float64(bytes)/float64(plot.TopBytes)*plotHeight)
	}
	pitch := min(maxBarPitch, maxPlotWidth/len(plot.Bars))
	plot.Width, plot.Height = len(plot.Bars)*pitch, yOf(0)
	for i := range plot.Bars {
		bar := &plot.Bars[i]
		bar.IsCurrent = bar.Task.Commit == currentCommit
		bar.X = i * pitch
		bar.Y = min(yOf(bar.Peak), plot.Height-2) // even the smallest peak is visible
		bar.Width = pitch - barGap
		bar.Height = plot.Height - bar.Y
		if limit := bar.Task.MemoryBytes; limit > 0 {
			plot.Limits += fmt.Sprintf("M%d %dh%d", bar.X-1, yOf(limit), pitch)
		}
		var before int64
		for _, earlier := range plot.Bars[max(0, i-jumpLookback):i] {
			before = max(before, earlier.Peak)
		}
		if i > 0 && float64(bar.Peak) >= jumpFactor*float64(before) && bar.Peak-before >= minJumpBytes {
			bar.PeakBeforeJump = before
			plot.Jumps = append(plot.Jumps, *bar)
		}
	}
	return plot
}

// barsOf returns bars, without positions, for the newest maxBars commits that have a peak. It ignores the attempts of
// try jobs, partial runs, and attempts that reused a result.
func barsOf(commits []string, attempts []*pb.Task) (bars []memoryBar) {
	byCommit := map[string]memoryBar{}
	for _, t := range attempts {
		if t.Ref != "" || t.ReusedFrom != "" || t.Partial {
			continue
		}
		bar := byCommit[t.Commit]
		peak := t.PeakMemoryBytes
		if t.Reason == string(types.ReasonOutOfMemory) {
			bar.RanOut = true
			peak = max(peak, t.MemoryBytes)
		}
		if peak > bar.Peak {
			bar.Task, bar.Peak = t, peak
		}
		byCommit[t.Commit] = bar
	}
	for _, commit := range commits {
		if bar := byCommit[commit]; bar.Peak > 0 {
			bars = append(bars, bar)
		}
	}
	return bars[max(0, len(bars)-maxBars):]
}
