package sim

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// WriteText writes the tasks that each round started, then the culprits, the changes and some totals.
func (o *Outcome) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	// Flush reports the first error of these writes.
	for i, round := range o.Rounds {
		for _, t := range round {
			_, _ = fmt.Fprintf(out, "round %d: %q attempt %d, %s, score %.4g, blamelist of %d\n", i+1, t.label(), t.Attempt, t.Purpose, t.Score, len(t.Blamelist))
		}
	}
	for _, c := range o.Culprits {
		_, _ = fmt.Fprintf(out, "culprit of %q: %s %q\n", c.Task, c.Kind, c.Commits)
	}
	for _, c := range o.Changes {
		_, _ = fmt.Fprintln(out, c.describe())
	}
	_, _ = fmt.Fprintf(out, "rounds: %d, tasks: %d, flakes: %d", len(o.Rounds), len(o.Tasks), len(o.Flakes))
	jobs := map[types.JobStatus]int{}
	for _, status := range o.Jobs {
		jobs[status]++
	}
	for _, status := range slices.Sorted(maps.Keys(jobs)) {
		_, _ = fmt.Fprintf(out, ", jobs %s: %d", status, jobs[status])
	}
	_, _ = fmt.Fprintln(out)
	return out.Flush()
}
