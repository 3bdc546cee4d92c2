package planner

import (
	"fmt"

	"github.com/scheduler/scheduler/internal/core/planner/lock"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// SetUnreachable says whether a pool's executor fails to answer. While it does, no lock is kept for that pool's tasks.
func (p *Planner) SetUnreachable(name types.Pool, unreachable bool) {
	p.pools.Pool(name).SetUnreachable(unreachable)
}

// turns returns the candidate that gets each free lock next. The queues must be up to date.
func (p *Planner) turns() lock.Turns { return p.ledger.Locks().Turns(p.pools, p.queues) }

// hasCandidates reports whether a shape has a candidate that no holder of a lock is in the way of. It does not ask whose
// turn it is, because that can change with the time alone, and the pool would then not be planned.
func (p *Planner) hasCandidates(shape *pools.Shape) bool {
	if shape.Lock() != "" {
		return p.ledger.Locks().IsAnyFree(p.queues.Of(shape))
	}
	return !p.queues.Of(shape).IsEmpty()
}

// isLimitedByLock reports whether more machines would start only those of a shape's tasks that have the turn for their lock.
func isLimitedByLock(shape *pools.Shape) bool {
	return shape.Lock() != "" && shape.CanRun() && !shape.Pool().Paused()
}

// bestOf returns a shape's best candidate of a class that its lock, if it has one, lets start. It may return nil.
func (r *round) bestOf(s openShape, class queue.Class) *queue.Candidate {
	if s.Lock() != "" {
		return r.turns.Best(r.queues, s.queue, class)
	}
	return s.queue.Best(class)
}

// isLockUnwanted reports whether a candidate that is in no queue may start, as far as its lock goes.
func (r *round) isLockUnwanted(c *queue.Candidate) bool {
	key := lock.KeyOf(c)
	return key.Name == "" || r.ledger.Locks().Holder(key) == nil && r.turns[key] == nil
}

// explainLock explains a task that would be a candidate for a machine, but for its lock. It leaves any other as it is.
func (e *explainer) explainLock(x *Explanation, t *spec.Task) {
	key := lock.Key{Repo: e.scope.State().Repo, Name: t.Lock}
	if holder := e.locks.Holder(key); holder != nil {
		x.set(Locked, "It waits for the lock %q, which %s holds (attempt %s).", t.Lock, describeRun(holder.Name, holder.RepoState), holder.ID)
	} else if next := e.turns[key]; next != nil && (next.Scope != e.scope || next.Task != t) {
		x.set(Locked, "It waits for the lock %q, which goes to %s first, once that has a machine in pool %q.",
			t.Lock, describeRun(next.Task.Name, next.Scope.State()), next.Shape().Pool().Name())
	}
}

func describeRun(name types.TaskName, state types.RepoState) string {
	text := fmt.Sprintf("%q at %s", name, state.Commit.Short())
	if state.Patch.Ref != "" {
		text += " of " + string(state.Patch.Ref)
	}
	return text
}
