package loop

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/types"
)

// listingLife is for how many of its pool's ListIntervals a listing is planned with.
const listingLife = 10

// pool is the state of scheduling for one pool. Only Pool, calls, metrics, surveying and setback are for other goroutines than the session's.
type pool struct {
	Pool
	calls     *executorcall.Executor
	metrics   *telemetry.Pool
	listener  *listener
	surveying sync.Mutex
	// setback is set while listings fail.
	setback atomic.Pointer[setback]

	// stirred is set if a machine may have come free, or work have appeared,
	// since the last round, and wake if so since the last listing began.
	stirred, wake bool
	// survey asks for a listing even without work, to show that the pool answers.
	survey bool
	// listing is set during one, and for the pause after it.
	listing bool
	listed  *listing
	// failures counts the listings that failed in a row.
	failures int
	// unseen holds the executor's tasks that the last listing may know nothing of.
	unseen map[types.TaskID]*flight

	// full is set from a refusal by a quota to the next end or poll. nextTry is the last time for which a round was arranged.
	full    bool
	nextTry time.Time
	// lastFreed is when one of its tasks last gave back its share of the quota.
	lastFreed time.Time

	polling  bool
	surveyed time.Time
	machines []types.Machine
	// refused is set while the executor refuses to list its machines.
	refused bool
}

type listing struct {
	free    []types.Machine
	pending []types.PendingTask
	ended   time.Time
	// round is the one that asked for the listing, until it is played.
	round *round
}

// round lasts from a listing, if it needs one, until its decisions are stored.
type round struct {
	ctx   context.Context
	span  trace.Span
	began time.Time
}

func (s *session) newRound(p *pool) *round {
	r := &round{began: time.Now()}
	r.ctx, r.span = telemetry.Tracer().Start(s.ctx, "round", trace.WithAttributes(attribute.String("pool", string(p.Name))))
	return r
}

func (s *session) wakePools() {
	for _, p := range s.pools {
		p.wake, p.stirred = true, true
	}
}

// schedule plays a round if the pool has a listing, and asks for one if it needs one.
// While listings are rate-limited, new work is planned with the last.
func (s *session) schedule(p *pool) {
	switch l := p.listed; {
	case l == nil:
	case l.round != nil:
		s.play(p, l.round)
		l.round = nil
		s.afterSave = append(s.afterSave, p.metrics.GoodRound)
	case p.stirred && time.Since(l.ended) < listingLife*p.ListInterval && s.planner.HasWork(p.Name):
		s.play(p, s.newRound(p))
	}
	if p.stirred = false; !p.wake || p.listing {
		return
	}
	if p.wake, p.listing = false, p.survey || s.planner.HasWork(p.Name); !p.listing {
		return
	}
	p.survey = false
	var seen []types.TaskID
	for id, f := range p.unseen {
		if f.triggered() {
			seen = append(seen, id)
		}
	}
	failures, r := p.failures, s.newRound(p)
	s.tasks.Go(func() { s.list(p, r, seen, failures) })
}

// list asks for the pending tasks first: one that starts in between is then
// counted twice, which the next round mends, and never not at all.
func (s *session) list(p *pool, r *round, seen []types.TaskID, failures int) {
	l := &listing{round: r}
	var err error
	if l.pending, err = p.calls.GetPendingTasks(r.ctx, p.Name); err == nil {
		l.free, err = p.calls.GetFreeMachines(r.ctx, p.Name)
	}
	if err != nil {
		telemetry.End(r.span, err)
		p.metrics.ListingErrors.Inc()
		wait := max(p.ListInterval, backoff.Delay(failures+1))
		s.warn(s.Log.With("pool", p.Name), "cannot list the pool", err, wait)
		p.setback.Store(&setback{err, time.Now().Add(wait)})
		retry.Sleep(s.ctx, wait)
		s.post(func() { p.listing, p.wake, p.failures = false, true, failures+1 })
		return
	}
	l.ended = time.Now()
	p.setback.Store(nil)
	p.metrics.FreeMachines.Set(float64(len(l.free)))
	s.post(func() {
		p.listing, p.listed, p.failures = p.ListInterval > 0, l, 0
		for _, id := range seen {
			delete(p.unseen, id)
		}
	})
	if p.ListInterval > 0 && retry.Sleep(s.ctx, p.ListInterval) {
		s.post(func() {
			p.listing, p.wake = false, p.wake || time.Since(p.listener.lastEnd) < listingLife*p.ListInterval
		})
	}
}

func (s *session) play(p *pool, r *round) {
	free, pending := slices.Clone(p.listed.free), slices.Clone(p.listed.pending)
	listed := map[types.TaskID]bool{}
	for _, t := range pending {
		listed[t.ID] = true
	}
	p.dropFinished()
	for id, f := range p.unseen {
		if !listed[id] {
			pending = append(pending, types.PendingTask{ID: id, Dimensions: f.pool.Limits.Memory.DimensionsFor(f.spec, f.task.Resources.MemoryBytes), Resources: f.task.Resources})
		}
	}
	s.holdMachines(p, free)
	s.setGate(p)
	_, planning := telemetry.Tracer().Start(r.ctx, "plan")
	starts := s.planner.Plan(s.now(), free, pending)
	planning.End()
	r.span.SetAttributes(attribute.Int("free_machines", len(free)), attribute.Int("pending_tasks", len(pending)), attribute.Int("started_tasks", len(starts)))
	for _, start := range starts {
		s.urgent = true
		f := s.newFlight(start.Task, start.Due, r.span)
		order := s.prepareOrder(f, start)
		s.afterSave = append(s.afterSave, func() {
			s.Observer.Task(order.task)
			s.tasks.Go(func() { s.dispatch(f, order) })
		})
	}
	s.endAfterSave(r.span, len(starts) > 0)
	s.afterSave = append(s.afterSave, func() { p.metrics.RoundTime.Observe(time.Since(r.began).Seconds()) })
}

func (p *pool) dropFinished() {
	maps.DeleteFunc(p.unseen, func(_ types.TaskID, f *flight) bool { return f.task.Status.Done() })
}

// holdMachines counts a task against its machine until its end is known here,
// though the machine may show free earlier. That result may change what is best
// to run next: a dependant, or the other half of a search.
func (s *session) holdMachines(p *pool, free []types.Machine) {
	held := map[types.MachineID][]types.Resources{}
	for id, f := range s.flights {
		// One that waits for its repository is not asked about, and could hold its machine for ever.
		if f.task.Status == types.TaskRunning && !f.waitsForRepo && f.pool.Executor == p.Executor && p.unseen[id] == nil {
			held[f.task.Machine] = append(held[f.task.Machine], f.task.Resources)
		}
	}
	for i := range free {
		if m := &free[i]; int64(len(held[m.ID])) > m.Used.Slots {
			m.Used = types.Room{}
			for _, resources := range held[m.ID] {
				m.Take(resources)
			}
		}
	}
}
