package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	// windUpTimeout bounds the last look at the executors when the service stops.
	windUpTimeout = 5 * time.Second
	// longestLockOut is how long the executor may refuse to tell of a task before that counts as lost.
	longestLockOut = time.Hour
)

// flight is an unfinished task.
type flight struct {
	// These never change, and are for any goroutine. pool is nil if the task's
	// is no longer configured. ctx is the session's, within the task's trace.
	id   types.TaskID
	name types.TaskName
	pool *pool
	ctx  context.Context
	span trace.Span
	// canceled and setback are shared with the dispatch.
	canceled atomic.Bool
	setback  atomic.Pointer[setback]

	// task is the planner's record.
	task *types.Task
	due  time.Time
	// spec is set if this session dispatches it.
	spec *spec.Task
	// parents are copies of the tasks whose outputs it needs.
	parents []types.Task

	waitsForRepo bool
	// fetching is set while its result is being read, and again if it may have changed since.
	fetching bool
	again    telemetry.Source
	// lockedOut is since when the executor has refused to tell of it, if it does.
	lockedOut time.Time
	// hints wait for a read that begins after them. The first few have one under way.
	hints       []hint
	hintsInRead int
}

// triggered reports whether the task is past its dispatch.
func (f *flight) triggered() bool { return f.task.ExecutorID != "" || f.task.Status.Done() }

// unwanted reports whether the task is to be stopped.
func (f *flight) unwanted() bool { return f.task.Discarded || f.task.CanceledBy != "" }

// warner returns what a dispatch calls before it tries again.
func (s *session) warner(f *flight, message string) func(error, time.Duration) {
	return func(err error, wait time.Duration) {
		f.setback.Store(&setback{err, time.Now().Add(wait)})
		s.warn(f.log(s.Log), message, err, wait)
	}
}

func (f *flight) log(to *slog.Logger) *slog.Logger {
	return to.With("pool", f.pool.Name, "task", f.name, "task_id", f.id, "trace_id", telemetry.TraceID(f.id).String())
}

func (s *session) newFlight(task *types.Task, due time.Time, chosenBy trace.Span) *flight {
	f := &flight{id: task.ID, name: task.Name, pool: s.pools[task.Pool], task: task, due: due}
	s.beginTrace(f, chosenBy)
	if s.flights[task.ID] = f; f.pool != nil {
		f.pool.metrics.Unfinished.Inc()
	}
	return f
}

// recover takes up a task from before the session: it asks the executor, and adopts or repeats.
func (s *session) recover(f *flight) {
	start, resumable := s.planner.Resume(f.id)
	switch {
	case f.pool == nil:
		s.record(f, mishap(types.ReasonInterrupted, fmt.Errorf("pool %q is no longer configured", f.task.Pool)), telemetry.FromRestart)
	case f.triggered():
		f.parents = copyTasks(start.Parents)
		s.look(f, telemetry.FromRestart)
	default:
		order := order{task: *f.task}
		if f.task.CanceledBy != "" {
			f.again = telemetry.FromRestart
		} else if resumable {
			order = s.prepareOrder(f, start)
		}
		order.findFirst = true
		s.tasks.Go(func() { s.dispatch(f, order) })
	}
}

// look reads a task's state from its executor. Reasons to look that come meanwhile share one more read.
func (s *session) look(f *flight, source telemetry.Source) {
	if f.task.Status.Done() || f.waitsForRepo {
		return
	}
	if f.again = source; f.fetching || !f.triggered() {
		return
	}
	f.fetching, f.again, f.hintsInRead = true, "", len(f.hints)
	id, unwanted := f.task.ExecutorID, f.unwanted()
	s.tasks.Go(func() {
		result, err := f.pool.calls.GetTaskResult(f.ctx, id)
		if err == nil && unwanted && !result.Status.Done() {
			err = f.pool.calls.CancelTask(f.ctx, id)
		}
		s.post(func() {
			if f.fetching = false; err == nil {
				f.lockedOut = time.Time{}
				s.receive(f, planner.Report{TaskResult: result}, source)
			} else {
				s.failedToRead(f, err, source)
			}
		})
	})
}

// failedToRead leaves the next try to the poll.
func (s *session) failedToRead(f *flight, err error, source telemetry.Source) {
	switch rejected := errors.Is(err, types.ErrRejected); {
	case errors.Is(err, types.ErrUnknownTask), rejected && !f.lockedOut.IsZero() && time.Since(f.lockedOut) > longestLockOut:
		s.record(f, mishap(types.ReasonMachineLost, err), source)
	case !rejected || f.lockedOut.IsZero():
		if s.warn(f.log(s.Log), "cannot read a task's result", err, f.pool.PollInterval); rejected {
			f.lockedOut = time.Now()
		}
	}
}

// receive records a report. If blobs were missing, it first finds out whose they were.
func (s *session) receive(f *flight, report planner.Report, source telemetry.Source) {
	if f.needsLogSearch(report.TaskResult) {
		s.searchLog(f, report, source)
		return
	} else if report.Reason != types.ReasonInputsMissing {
		s.record(f, report, source)
		return
	}
	f.fetching = true
	repo, parents := f.task.Repo, f.parents
	s.tasks.Go(func() {
		lost := s.findLost(f, repo, parents)
		s.post(func() {
			for _, id := range lost {
				s.planner.LoseOutputs(s.now(), id)
			}
			s.record(f, report, source)
		})
	})
}

func (s *session) record(f *flight, report planner.Report, source telemetry.Source) {
	before, wasTriggered, hadStarted := f.task.Status, f.triggered(), !f.task.Started.IsZero()
	if report.Status == types.TaskPending && before == types.TaskRunning {
		report.TaskResult = f.task.TaskResult // an answer that was overtaken
	}
	if !s.planner.Update(s.now(), f.id, report) {
		return
	}
	task := *f.task
	if task.Status != before {
		s.afterSave = append(s.afterSave, func() { s.Observer.Task(task) })
	}
	if !hadStarted && !task.Started.IsZero() && f.pool != nil {
		wait := max(0, task.Started.Sub(f.due))
		s.noteWait(f, wait)
		s.afterSave = append(s.afterSave, func() { f.pool.metrics.Wait.Observe(wait.Seconds()) })
	}
	if task.Status.Done() {
		s.land(f, source)
	} else {
		s.settle(f.hints[:f.hintsInRead])
		if f.hints, f.hintsInRead = slices.Delete(f.hints, 0, f.hintsInRead), 0; f.again != "" {
			s.look(f, f.again)
		}
	}
	if task.Status != before || !wasTriggered {
		s.wakePools()
	}
}

// land lets go of a task that has ended.
func (s *session) land(f *flight, source telemetry.Source) {
	delete(s.flights, f.id)
	if len(f.hints) > 0 && source == telemetry.FromPoll {
		source = telemetry.FromHint
	}
	s.endTrace(f, source)
	s.afterSave = append(s.afterSave, func() {
		s.reuse.release(f.id)
		s.storedResult = true
	})
	if p := f.pool; p != nil {
		p.metrics.Unfinished.Dec()
		if p.noteEnd(f.task, s.planner.Unfinished(p.Name) == 0); f.task.Reason != types.ReasonQuota {
			s.afterSave = append(s.afterSave, p.metrics.Completions(source, f.task.Status).Inc)
		}
		if source == telemetry.FromPoll {
			p.listener.miss(f.id)
		}
		p.listener.lastEnd = time.Now()
	}
	s.settle(f.hints)
	f.hints = nil
}

func mishap(reason types.Reason, err error) planner.Report {
	return planner.Report{TaskResult: types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: err.Error()}}
}

func copyTasks(tasks []*types.Task) []types.Task {
	copies := make([]types.Task, len(tasks))
	for i, t := range tasks {
		copies[i] = *t
	}
	return copies
}

// windUp runs after the session's goroutines have ended. It stores what the
// executors can tell at once; the next start asks about the rest.
func (s *session) windUp() error {
	if s.StopWorkers != nil {
		s.StopWorkers()
	}
	var asking sync.WaitGroup
	results := map[*flight]*types.TaskResult{}
	for _, f := range s.flights {
		if f.waitsForRepo {
			continue
		}
		result := &types.TaskResult{}
		results[f] = result
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(f.ctx), windUpTimeout)
			defer cancel()
			if f.triggered() {
				*result, _ = f.pool.calls.GetTaskResult(ctx, f.task.ExecutorID) // on an error the status is unknown
			} else {
				*result, _ = f.pool.calls.FindTask(ctx, f.pool.Name, f.id) // as above
			}
		})
	}
	asking.Wait()
	for f, result := range results {
		if result.Status.Done() && result.Reason != types.ReasonInputsMissing && !f.needsLogSearch(*result) {
			s.record(f, planner.Report{TaskResult: *result}, telemetry.FromRestart)
		}
	}
	return s.save()
}
