package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/tools/capacity"
	"github.com/scheduler/scheduler/types"
)

// historyFlags are the flags of "simulate --history".
type historyFlags struct {
	*serviceFlags
	// enabled is --history itself.
	enabled  bool
	period   string
	machines []string
}

// historyFlagNames lists the flags that need --history.
func historyFlagNames() []string {
	return []string{"machines", "period", "repo", "data", "config", "tasks"}
}

func addHistoryFlags(set *pflag.FlagSet) *historyFlags {
	f := &historyFlags{serviceFlags: &serviceFlags{set: set}}
	set.SortFlags = false
	set.BoolVar(&f.enabled, "history", false, "replay a service's store")
	set.StringSliceVar(&f.machines, "machines", []string{"0.5x", "1x", "2x"}, "the `sizes` to try: a number of machines (8), a factor (2x), or either for one pool (POOL=8)")
	set.StringVar(&f.period, "period", "7d", "the `time` to replay, up to the newest task")
	f.addLocationFlags()
	set.StringVar(&f.tasks, "tasks", "", "the tasks `file` that the service was given, if any")
	return f
}

// compare replays the service's store once for each number of machines, and prints the results side by side.
func (f *historyFlags) compare(ctx context.Context, asJSON bool) error {
	o, err := f.options()
	if err != nil {
		return err
	}
	period, err := document.ParseDuration(f.period)
	if err != nil || period <= 0 {
		return fmt.Errorf("--period must be a time such as 12h or 7d, not %q", f.period)
	}
	scales := make([]capacity.Scale, len(f.machines))
	for i, text := range f.machines {
		scales[i], err = capacity.ParseScale(text)
		if err != nil {
			return fmt.Errorf("--machines: %w", err)
		}
	}
	o.Log = newLog(asJSON)
	record, err := capacity.Load(ctx, o, period)
	if err != nil {
		return err
	}
	found, err := record.Compare(ctx, scales)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(os.Stdout, found)
	}
	const minute = "2006-01-02 15:04"
	fmt.Printf("%s, from %s to %s. Waits are the median, and the 90th percentile.\n\n", format.Count(found.Commits, "commit"), found.From.Local().Format(minute), found.To.Local().Format(minute))
	table := newTable()
	table.row("pool", "machines", "runs", "wait for a result", "wait for a culprit", "busy", "without backfill")
	percent := func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
	for _, row := range found.Rows {
		machines := strconv.Itoa(row.Machines)
		if row.Recorded {
			machines += ", as recorded"
		}
		pools := strings.Join(mapToStrings(row.Pools, func(p types.Pool) string { return string(p) }), "+")
		table.row(pools, machines, strconv.Itoa(row.Runs), describeWaits(row.Result), describeWaits(row.Culprit), percent(row.Busy), percent(row.Needed))
	}
	return table.Flush()
}

func describeWaits(w capacity.Waits) string {
	text := "-"
	if w.Count > 0 {
		text = formatSeconds(w.Median) + ", " + formatSeconds(w.P90)
	}
	if w.Missed > 0 {
		text += fmt.Sprintf(" (%d of %d never came)", w.Missed, w.Missed+w.Count)
	}
	return text
}
