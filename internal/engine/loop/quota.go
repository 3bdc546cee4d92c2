package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// offerTime is how long a task that has not reached its executor counts against the quota's window. Its inputs may take far longer.
const offerTime = 5 * time.Second

const (
	// settleTime is how long a quota may take to notice that a task has ended.
	settleTime = 30 * time.Second
	// capTime is how long the size of a whole quota is believed, which one call finds out.
	capTime = time.Minute
	// leftTime is that for what others leave of it, which the pool has to run dry to find out.
	leftTime = 24 * time.Hour
)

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
		if f.pool == p && !f.triggered() && s.now().Sub(f.task.Created).Abs() < offerTime {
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
func (p *pool) noteEnd(task *types.Task, last bool) {
	if p.full = task.Reason == types.ReasonQuota; p.full {
		p.metrics.QuotaRefusals.Inc()
	} else if p.Quota != nil && !task.Started.IsZero() && task.ReusedFrom == "" {
		p.lastFreed = time.Now()
		p.Quota.Freed(last)
	}
}

// noteRefusal sees to a task that starves though the pool has run dry for it, as others hold the quota.
// Smaller ones may go ahead again; and if it has only grown too far, it gets what is left.
func (s *session) noteRefusal(p *pool, o order, refusal *types.QuotaError) {
	size := o.task.Resources
	if p.Quota == nil || s.planner.Unfinished(p.Name) > 1 || time.Since(p.lastFreed) < settleTime || !p.Quota.State().Starves(size) {
		return
	}
	p.Quota.Release(size)
	if left := refusal.LeftMemoryBytes; left >= o.spec.Resources.MemoryBytes && left < size.MemoryBytes && p.Limits.Memory.Next(left) >= size.MemoryBytes {
		s.planner.CapMemory(p.Name, left, time.Now().Add(leftTime))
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
