package progress

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/frontend/report"
)

const (
	// maxColumns is the most columns that the picture of the weights has.
	maxColumns = 72
	// leftOutWeight is the share of the weight that the picture may leave out at its old end, in order to zoom in.
	leftOutWeight = 0.001
)

// Bisection takes the latest state of "scheduler bisect". A terminal shows it in the footer. Elsewhere it is a line after each run.
func (c *Console) Bisection(state *bisect.State) {
	c.mutex.Lock()
	before, live := c.bisection, c.live
	c.bisection = state
	c.mutex.Unlock()
	if !live && state.Outcome == bisect.Searching && state.Runs > 0 && (before == nil || before.Runs != state.Runs) {
		c.Say("after %s: %s", format.Count(state.Runs, "run"), describeBisection(state))
	}
}

// describeBisection names the most likely answer, and says how far off the end is.
func describeBisection(state *bisect.State) string {
	answer := "nothing changed"
	if n := len(state.Commits); n == 1 {
		answer = "the change is at " + state.Commits[0].Short()
	} else if n > 1 {
		answer = fmt.Sprintf("the change is at one of %s up to %s", format.Count(n, "commit"), state.Commits[n-1].Short())
	}
	text := fmt.Sprintf("%s that %s", report.Percent(state.Confidence), answer)
	if state.RunsLeft > 0 {
		text += fmt.Sprintf("; about %s left", format.Count(state.RunsLeft, "run"))
	}
	return text
}

// pictureOf draws where the weight lies, as a row of bars from the old commits to the new, with a scale below it.
func pictureOf(state *bisect.State, width int) []string {
	if len(state.Weights) == 0 {
		return nil
	}
	columns := max(1, min(maxColumns, width-1, len(state.Weights)))
	weights, leftOut := state.Weights, 0.0
	for len(weights) > columns && leftOut+weights[0] < leftOutWeight {
		weights, leftOut = weights[1:], leftOut+weights[0]
	}
	// The mean is drawn, because neighbouring columns may differ by one in their number of commits.
	heights := make([]float64, columns)
	for i := range heights {
		part := weights[i*len(weights)/columns : (i+1)*len(weights)/columns]
		for _, weight := range part {
			heights[i] += weight / float64(len(part))
		}
	}
	bars := []rune("·▁▂▃▄▅▆▇█")
	highest := max(slices.Max(heights), math.SmallestNonzeroFloat64)
	var row strings.Builder
	for _, height := range heights {
		// The root keeps small weights visible beside a large one.
		row.WriteRune(bars[int(math.Round(math.Sqrt(height/highest)*float64(len(bars)-1)))])
	}
	const newest = "newest"
	oldest := format.Count(len(weights)-1, "commit") + " back"
	scale := oldest + strings.Repeat(" ", max(1, columns-len(oldest)-len(newest))) + newest
	return []string{"", row.String(), scale, describeBisection(state)}
}
