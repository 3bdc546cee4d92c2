package hostbridge

import (
	"context"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// maxChecksPerPoll bounds the calls that a long queue costs.
const maxChecksPerPoll = 4

// entryWatch takes the changes that were closed or have moved out of the queue. That only saves machines, because
// Confirm has the last word. It is for the polling goroutine only.
type entryWatch struct {
	bridge *Bridge
	// turn counts the entries that were checked without a hint.
	turn int
}

// check looks at the hinted changes, and at a few of the others in turn.
func (w *entryWatch) check(ctx context.Context, hinted map[githost.Number]bool) error {
	b := w.bridge
	views, err := b.views(ctx)
	if err != nil {
		return err
	}
	var due, others []mergequeue.Entry
	for _, view := range views {
		for _, waiting := range view.Waiting {
			number, isChange := b.options.Host.ChangeAt(waiting.Ref)
			switch {
			// Our own push makes the host show a change as merged.
			case !isChange || len(waiting.PushedAs) > 0:
			case hinted[number]:
				due = append(due, waiting.Entry)
			case len(hinted) == 0:
				others = append(others, waiting.Entry)
			}
		}
	}
	for range min(len(others), maxChecksPerPoll) {
		w.turn++
		due = append(due, others[w.turn%len(others)])
	}
	for _, e := range due {
		number, _ := b.options.Host.ChangeAt(e.Ref)
		_, err := b.readUnchanged(ctx, number, e)
		if isObjection(err) {
			err = b.remove(ctx, types.TheScheduler, e, err.Error())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
