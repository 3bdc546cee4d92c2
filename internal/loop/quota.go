package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/types"
)

// offerTime is how long a task that has not reached its executor counts against the quota's window. Its inputs may take far longer.
const offerTime = 5 * time.Second

func isOverQuota(err error) bool { return errors.As(err, new(*types.QuotaError)) }

func (p *pool) trigger(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	if p.Quota == nil {
		return p.calls.TriggerTask(ctx, request)
	}
	return p.Quota.Trigger(ctx, request, p.calls.TriggerTask)
}

// setGate tells the planner what is worth choosing, and sees to a round at the end of a block.
func (s *session) setGate(p *pool) {
	if p.Quota == nil {
		// Without a back-off, what was refused is tried again after the next end or poll.
		if p.full {
			s.planner.SetGate(p.Name, planner.Gate{})
		}
		return
	}
	state := p.Quota.State()
	gate := planner.Gate{Room: state.Window, Admits: state.Offers, Starves: state.Starves}
	for _, f := range p.unseen {
		if f.pool == p && !f.triggered() && time.Since(f.task.Created) < offerTime {
			gate.Room--
		}
	}
	s.planner.SetGate(p.Name, gate)
	if next := state.NextChange(); !next.IsZero() && !next.Equal(p.nextTry) {
		p.nextTry = next
		s.tasks.Go(func() {
			if retry.Sleep(s.ctx, time.Until(next)) {
				s.post(func() { p.wake = true })
			}
		})
	}
}

// noteEnd takes a task of the pool that has ended.
func (p *pool) noteEnd(task *types.Task) {
	if p.full = task.Reason == types.ReasonQuota; p.full {
		p.metrics.QuotaRefusals.Inc()
	} else if p.Quota != nil && !task.Started.IsZero() && task.ReusedFrom == "" {
		p.Quota.Freed()
	}
}

// explainQuota says how the quota holds up a task that only waits for room, if it does.
func (p *pool) explainQuota(x *planner.Explanation) {
	state := p.Quota.State()
	if !state.Blocked() {
		return
	}
	block := planner.DescribeBlock(state.Refusal.Message, time.Until(state.Until), state.Ceilings, state.BlocksAll)
	if state.Admits(x.Resources) {
		x.Summary += " It is held back if a larger task that ranks higher has waited too long for the quota: " + block
	} else {
		x.State, x.Summary = planner.BackOff, fmt.Sprintf("The quota of pool %q is full: %s", p.Name, block)
	}
}
