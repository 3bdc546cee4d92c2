package scheduling

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/types"
)

// listingsPerSurvey is how many of a pool's ListIntervals pass between two surveys that a poll makes.
const listingsPerSurvey = 60

// StartPolling starts the background goroutines that time each pool's polls, and that follow its machines.
func (ps *Pools) StartPolling() {
	events := ps.options.Events
	for _, p := range ps.all {
		due, interval := event.PollDue{Pool: p.Name}, p.PollInterval
		events.Go(func() {
			events.Post(due)
			for retry.Sleep(events.Context(), interval) {
				events.Post(due)
			}
		})
		events.Go(p.surveyor.followChanges)
	}
}

// Poll asks the executor for the statuses of the pool's tasks, and from time to time for all of its machines. It also
// asks for a new listing. So even with no hints at all, nothing waits for longer than one PollInterval.
func (ps *Pools) Poll(name types.Pool) {
	p := ps.byName[name]
	p.forgetEndedTasks()
	p.listingStale = true
	p.quotaFull = false
	if p.polling {
		return
	}
	var ids []types.TaskID
	var executorIDs []types.ExecutorTaskID
	for t := range ps.options.Tasks.All() {
		if t.Pool() == p.Client && t.Dispatched() && !t.WaitsForRepo() {
			ids = append(ids, t.Record().ID)
			executorIDs = append(executorIDs, t.Record().ExecutorID)
		}
	}
	surveyDue := time.Since(p.lastSurvey) >= listingsPerSurvey*p.ListInterval
	if surveyDue {
		p.listEvenIfIdle = true
	} else if len(ids) == 0 {
		return
	}
	p.polling = true
	events, client, surveyor := ps.options.Events, p.Client, p.surveyor
	events.Go(func() {
		defer events.Post(event.PollEnded{Pool: name})
		ctx, span := telemetry.Tracer().Start(events.Context(), "poll", trace.WithAttributes(attribute.String("pool", string(name))))
		defer span.End()
		if surveyDue {
			surveyor.survey(ctx, false)
		}
		if len(ids) > 0 {
			ps.pollTasks(ctx, client, ids, executorIDs)
		}
	})
}

// pollTasks runs in the background, and uses only the options, which never change.
func (ps *Pools) pollTasks(ctx context.Context, p *pool.Client, ids []types.TaskID, executorIDs []types.ExecutorTaskID) {
	statuses, err := p.Calls.GetTaskCompletionStatuses(ctx, executorIDs)
	if err != nil {
		pool.WarnOfRetry(ctx, ps.options.Log.With("pool", p.Name), "cannot poll the pool's tasks", err, p.PollInterval)
		return
	}
	ps.options.Events.Post(event.TasksPolled{Tasks: ids, Statuses: statuses})
}

// PollEnded allows the pool's next poll.
func (ps *Pools) PollEnded(name types.Pool) { ps.byName[name].polling = false }

// MachinesSurveyed tells the planner which machines a pool has, so that it can report the work that fits none of
// them. It returns whether people would see a difference.
func (ps *Pools) MachinesSurveyed(e event.MachinesSurveyed) (visible bool) {
	p, planner := ps.byName[e.Pool], ps.options.Planner
	for _, id := range e.Refunds {
		planner.Refund(ps.options.Now(), id)
	}
	visible = e.Prompted
	switch {
	case e.Err == nil:
		planner.SetContainers(p.Name, e.Containers)
		planner.SetMachines(p.Name, e.Machines)
		planner.SetAbsentMachines(p.Name, e.Absent)
		visible = visible || len(e.Machines) != len(p.machines)
		p.machines = e.Machines
		p.lastSurvey = time.Now()
		p.surveyDenied = false
		p.listingStale = true
	case errors.Is(e.Err, types.ErrRejected):
		if !p.surveyDenied {
			ps.options.Log.Error("the pool counts as having no machines", "pool", p.Name, "error", e.Err)
		}
		planner.SetPoolRefusal(p.Name, e.Err.Error())
		p.surveyDenied = true
		p.listingStale = true
	case errors.Is(e.Err, errors.ErrUnsupported):
		p.lastSurvey = time.Now()
		p.surveyDenied = false
	default:
		// If the listings fail too, they have logged it already.
		if p.listingFailure == nil {
			ps.warnOfRetry(p, "cannot list the pool's machines", e.Err, p.PollInterval)
		}
		return visible
	}
	ps.options.Events.Emit(event.FindingsChanged{})
	return visible
}
