package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

// longestPatience is how long a retry waits for another machine than the one where it failed.
const longestPatience = 5 * time.Minute

// GetPendingTasks implements types.TaskExecutor. It leaves out a retry that waits
// for another machine, which the planner would count against the one that it shuns.
func (e *Executor) GetPendingTasks(_ context.Context, pool types.Pool) ([]types.PendingTask, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	var pending []types.PendingTask
	for _, t := range e.queue {
		shuns := func(f types.Failure) bool { return e.machines[f.Machine] != nil && e.shuns(t, e.machines[f.Machine]) }
		if r := t.request; r.Dimensions.Pool() == pool && !slices.ContainsFunc(r.Failures, shuns) {
			pending = append(pending, types.PendingTask{ID: r.ID, Dimensions: r.Dimensions, Resources: r.Resources})
		}
	}
	return pending, nil
}

func (e *Executor) enqueue(t *task) {
	t.Enter(lifecycle.Queued, now())
	if e.queue = append(e.queue, t); len(t.request.Failures) > 0 {
		e.setAlarm(&t.patience, min(longestPatience, cmp.Or(t.request.Expiration/2, longestPatience)), e.fillAll)
	}
	// The planner's choice leaves room for the other tasks of its round.
	if m := e.machines[t.request.Machine]; m != nil && !t.failedOn(m) {
		e.fill(m)
	}
	if t.Status != types.TaskPending {
		return
	}
	fitting := slices.DeleteFunc(slices.Collect(maps.Values(e.machines)), func(m *machine) bool { return !t.fits(m) })
	rank := func(m *machine) int { return slices.Index([]bool{!t.failedOn(m), true}, true) }
	slices.SortFunc(fitting, func(a, b *machine) int {
		return cmp.Or(rank(a)-rank(b), len(a.Dimensions)-len(b.Dimensions), cmp.Compare(a.ID, b.ID))
	})
	for i := 0; i < len(fitting) && t.Status == types.TaskPending; i++ {
		e.fill(fitting[i])
	}
	if len(fitting) == 0 {
		e.finish(t, mishap(types.ReasonNoResource, fmt.Sprintf("no machine has %s, and the resources", t.request.Dimensions)))
	} else if t.Status == types.TaskPending {
		e.expireLater(t, "no machine was free for")
	}
}

func (e *Executor) expireLater(t *task, cause string) {
	if limit := t.request.Expiration; limit > 0 {
		e.setAlarm(&t.expiry, limit, func() { e.finish(t, mishap(types.ReasonExpired, fmt.Sprint(cause, " ", limit))) })
	}
}

func (e *Executor) dequeue(t *task) {
	e.queue = slices.DeleteFunc(e.queue, func(other *task) bool { return other == t })
	t.expiry.stop()
	t.patience.stop()
}

func (t *task) fits(m *machine) bool {
	return m.inService() && m.CanEverHold(t.Resources) && len(m.Dimensions.Lacks(t.request.Dimensions)) == 0
}

func (t *task) failedOn(m *machine) bool {
	return slices.ContainsFunc(t.request.Failures, func(f types.Failure) bool { return f.Machine == m.ID })
}

// shuns reports whether a task has failed on a machine that has passed nothing since, and can hope for another.
func (e *Executor) shuns(t *task, m *machine) bool {
	if !t.patience.isSet() || !slices.ContainsFunc(t.request.Failures, func(f types.Failure) bool { return slices.Contains(m.failed, f.Task) }) {
		return false
	}
	return e.hasMachine(func(other *machine) bool { return !t.failedOn(other) && t.fits(other) })
}

func (e *Executor) hasMachine(wanted func(*machine) bool) bool {
	for _, m := range e.machines {
		if wanted(m) {
			return true
		}
	}
	return false
}

// fill gives a machine tasks in the order they came, so that a large one is not overtaken for ever.
func (e *Executor) fill(m *machine) {
	for !e.closed && len(e.queue) > 0 && m.isFree() {
		i := slices.IndexFunc(e.queue, func(t *task) bool { return t.fits(m) && !e.shuns(t, m) })
		if i < 0 || m.Holds(e.queue[i].Resources) == 0 {
			return
		} else if _, sure := e.Leads(); !sure {
			e.setAlarm(&e.refill, time.Second, e.fillAll)
			return
		}
		e.match(e.queue[i], m)
	}
}

func (e *Executor) fillAll() {
	if len(e.queue) > 0 {
		for _, m := range e.machines {
			e.fill(m)
		}
	}
}

func (e *Executor) match(t *task, m *machine) {
	e.dequeue(t)
	m.hold(t)
	t.Enter(lifecycle.Matched, now())
	t.Status, t.Machine, t.Started = types.TaskRunning, m.ID, t.TimeOf(lifecycle.Matched)
	if e.announce(t); t.answered {
		e.hint(t)
	}
	if m.isEmbedded() {
		e.runEmbedded(t)
	} else {
		m.wake()
	}
}

// reviewQueue follows a change in the machines. A task that no longer fits any goes back to the planner, at no cost.
func (e *Executor) reviewQueue() {
	for _, t := range slices.Clone(e.queue) {
		if t.Status == types.TaskPending && !e.hasMachine(t.fits) {
			e.finish(t, mishap(types.ReasonInterrupted, "the last machine that fits went before the task started"))
		}
	}
	e.fillAll()
}
