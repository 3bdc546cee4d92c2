package loop

import (
	"context"
	"maps"
	"time"

	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/types"
)

// pool is the state of scheduling for one pool.
type pool struct {
	Pool
	// wake is set if a machine may have come free, or work have appeared, since the last listing began.
	wake    bool
	listing bool
	// listed is a listing that no round has used yet.
	listed *listing
	// failures counts the listings that failed in a row.
	failures int
	polling  bool
	// unseen holds the executor's tasks that the current listing may know nothing of.
	unseen map[types.TaskID]*flight
}

type listing struct {
	free    []types.Machine
	pending []types.PendingTask
}

// call makes one call to a pool's executor, under the pool's deadline.
func call[T any](ctx context.Context, p *pool, method func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, p.CallTimeout)
	defer cancel()
	return method(ctx)
}

func (s *session) wakePools() {
	for _, p := range s.pools {
		p.wake = true
	}
}

// schedule plays a round if the pool has a listing, and asks for one if it needs one.
func (s *session) schedule(p *pool) {
	if p.listed != nil {
		s.round(p, *p.listed)
		p.listed = nil
	}
	if !p.wake || p.listing {
		return
	}
	maps.DeleteFunc(p.unseen, func(_ types.TaskID, f *flight) bool { return f.triggered() })
	if p.wake, p.listing = false, s.planner.HasWork(p.Name); p.listing {
		failures := p.failures
		s.tasks.Go(func() { s.list(p, failures) })
	}
}

// list asks for the pending tasks first: one that starts in between is then
// counted twice, which the next round mends, and never not at all.
func (s *session) list(p *pool, failures int) {
	var l listing
	var err error
	l.pending, err = call(s.ctx, p, func(ctx context.Context) ([]types.PendingTask, error) { return p.Executor.GetPendingTasks(ctx, p.Name) })
	if err == nil {
		l.free, err = call(s.ctx, p, func(ctx context.Context) ([]types.Machine, error) { return p.Executor.GetFreeMachines(ctx, p.Name) })
	}
	if err == nil {
		s.post(func() { p.listing, p.listed, p.failures = false, &l, 0 })
		return
	}
	wait := backoff.Delay(failures + 1)
	s.warn("cannot list the pool", err, wait, "pool", p.Name)
	retry.Sleep(s.ctx, wait)
	s.post(func() { p.listing, p.wake, p.failures = false, true, failures+1 })
}

func (s *session) warn(message string, err error, wait time.Duration, about ...any) {
	if s.ctx.Err() == nil {
		s.Log.Warn(message, append(about, "error", err, "retry_in", wait.Round(time.Millisecond))...)
	}
}

func (s *session) round(p *pool, l listing) {
	listed := map[types.TaskID]bool{}
	for _, t := range l.pending {
		listed[t.ID] = true
	}
	for id, f := range p.unseen {
		if !listed[id] && !f.task.Status.Done() {
			l.pending = append(l.pending, types.PendingTask{ID: id, Dimensions: f.dimensions, Resources: f.task.Resources})
		}
	}
	s.holdMachines(p, l.free)
	for _, start := range s.planner.Plan(now(), l.free, l.pending) {
		f := s.newFlight(start.Task)
		order := s.prepareOrder(f, start)
		s.afterSave = append(s.afterSave, func() {
			s.Observer.Task(order.task)
			s.tasks.Go(func() { s.dispatch(f, order) })
		})
	}
}

// holdMachines counts a task against its machine until its end is known here,
// though the machine may show free earlier. That result may change what is best
// to run next: a dependant, or the other half of a search.
func (s *session) holdMachines(p *pool, free []types.Machine) {
	held := make(map[types.MachineID]*types.Machine, len(free))
	for _, m := range free {
		held[m.ID] = &types.Machine{Capacity: m.Capacity}
	}
	for id, f := range s.flights {
		// One that waits for its repository is not asked about, and could hold its machine for ever.
		followed := f.task.Status == types.TaskRunning && !f.waitsForRepo && f.pool.Executor == p.Executor
		if m := held[f.task.Machine]; m != nil && followed && p.unseen[id] == nil {
			m.Take(f.task.Resources)
		}
	}
	for i, m := range free {
		if used := held[m.ID].Used; used.Slots > m.Used.Slots {
			free[i].Used = used
		}
	}
}

// watchExecutors starts each pool's polling, and each executor's hints.
func (s *session) watchExecutors() {
	watched := map[types.Notifier]bool{}
	for _, p := range s.pools {
		s.tasks.Go(func() {
			for {
				s.post(func() { s.poll(p) })
				if !retry.Sleep(s.ctx, p.PollInterval) {
					return
				}
			}
		})
		if notifier, ok := p.Executor.(types.Notifier); ok && !watched[notifier] {
			watched[notifier] = true
			s.tasks.Go(func() { s.listen(notifier) })
		}
	}
}

func (s *session) listen(notifier types.Notifier) {
	for failures := 1; ; failures++ {
		err := notifier.Watch(s.ctx, func(id types.TaskID) { s.post(func() { s.look(s.flights[id]) }) })
		wait := backoff.Delay(failures)
		s.warn("hints have stopped; polling goes on", err, wait)
		if !retry.Sleep(s.ctx, wait) {
			return
		}
	}
}

// poll is the safety net: it finds the results and machines that no hint told of.
func (s *session) poll(p *pool) {
	if p.wake = true; p.polling {
		return
	}
	p.polling = true
	var flights []*flight
	var ids []types.ExecutorTaskID
	for _, f := range s.flights {
		if f.pool == p && f.triggered() && !f.waitsForRepo {
			flights, ids = append(flights, f), append(ids, f.task.ExecutorID)
		}
	}
	s.tasks.Go(func() {
		defer s.post(func() { p.polling = false })
		s.pollMachines(p)
		if len(ids) == 0 {
			return
		}
		statuses, err := call(s.ctx, p, func(ctx context.Context) ([]types.TaskStatus, error) {
			return p.Executor.GetTaskCompletionStatuses(ctx, ids)
		})
		if err != nil {
			s.warn("cannot poll the pool's tasks", err, p.PollInterval, "pool", p.Name)
			return
		}
		s.post(func() {
			for i, f := range flights {
				if i < len(statuses) && statuses[i] != f.task.Status {
					s.look(f)
				}
			}
		})
	})
}

func (s *session) pollMachines(p *pool) {
	lister, ok := p.Executor.(types.MachineLister)
	if !ok {
		return
	}
	machines, err := call(s.ctx, p, func(ctx context.Context) ([]types.Machine, error) { return lister.GetAllMachines(ctx, p.Name) })
	if err != nil {
		s.warn("cannot list the pool's machines", err, p.PollInterval, "pool", p.Name)
		return
	}
	s.post(func() {
		s.planner.SetMachines(p.Name, machines)
		p.wake, s.hasNews = true, true
	})
}
