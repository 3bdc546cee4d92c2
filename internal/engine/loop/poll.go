package loop

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/types"
)

// surveyListings is how many of a pool's ListIntervals pass between two lists of all its machines.
const surveyListings = 60

// surveyPause is the least time between two surveys that the executor asks for.
const surveyPause = 100 * time.Millisecond

func (s *session) keepPolling(p *pool) {
	for more := true; more; more = retry.Sleep(s.ctx, p.PollInterval) {
		s.post(func() { s.poll(p) })
	}
}

// followMachines surveys a pool whenever its executor says that the machines have changed.
func (s *session) followMachines(p *pool) {
	changed := make(chan struct{}, 1)
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	s.tasks.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-changed:
				s.pollMachines(ctx, p)
				s.Requests.Touch()
				retry.Sleep(ctx, surveyPause)
			case <-ctx.Done():
			}
		}
	})
	_ = p.calls.WatchMachines(ctx, func() { // without it, the polls find them
		select {
		case changed <- struct{}{}:
		default:
		}
	})
}

// poll is the safety net: it finds the results and machines that no hint told of.
func (s *session) poll(p *pool) {
	p.dropFinished()
	s.checkSilence(p.listener)
	if p.wake, p.full = true, false; p.polling {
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
	survey := time.Since(p.surveyed) >= surveyListings*p.ListInterval
	if p.survey = p.survey || survey; !survey && len(ids) == 0 {
		p.polling = false
		return
	}
	s.tasks.Go(func() {
		defer s.post(func() { p.polling = false })
		ctx, span := telemetry.Tracer().Start(s.ctx, "poll", trace.WithAttributes(attribute.String("pool", string(p.Name))))
		defer span.End()
		if survey {
			s.pollMachines(ctx, p)
		}
		if len(ids) > 0 {
			s.pollTasks(ctx, p, flights, ids)
		}
	})
}

func (s *session) pollTasks(ctx context.Context, p *pool, flights []*flight, ids []types.ExecutorTaskID) {
	statuses, err := p.calls.GetTaskCompletionStatuses(ctx, ids)
	if err != nil {
		s.warn(s.Log.With("pool", p.Name), "cannot poll the pool's tasks", err, p.PollInterval)
		return
	}
	s.post(func() {
		for i, f := range flights {
			// Hints are left if the read for them failed.
			if i < len(statuses) && statuses[i] != f.task.Status || len(f.hints) > 0 || f.unwanted() {
				s.look(f, telemetry.FromPoll)
			}
		}
	})
}

func (s *session) pollMachines(ctx context.Context, p *pool) {
	// Two surveys must not overtake each other.
	p.surveying.Lock()
	defer p.surveying.Unlock()
	machines, err := p.calls.GetAllMachines(ctx, p.Name)
	refunds, _ := p.calls.Refunds(ctx) // the next survey has them too
	s.post(func() {
		for _, id := range refunds {
			s.planner.Refund(s.now(), id)
		}
		switch {
		case err == nil:
			if s.planner.SetMachines(p.Name, machines); len(machines) != len(p.machines) {
				s.Requests.version.Add(1)
			}
			p.machines = machines
			p.surveyed, p.refused, p.wake = time.Now(), false, true
		case errors.Is(err, types.ErrRejected):
			if !p.refused {
				s.Log.Error("the pool counts as having no machines", "pool", p.Name, "error", err)
			}
			s.planner.SetPoolRefusal(p.Name, err.Error())
			p.refused, p.wake = true, true
		case errors.Is(err, errors.ErrUnsupported):
			p.surveyed, p.refused = time.Now(), false
		default:
			if p.failures == 0 { // else the listings have said so
				s.warn(s.Log.With("pool", p.Name), "cannot list the pool's machines", err, p.PollInterval)
			}
			return
		}
		s.hasNews = true
	})
}
