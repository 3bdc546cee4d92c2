package loop

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/types"
)

// windUpTimeout bounds the last look at the executors when the service stops.
const windUpTimeout = 5 * time.Second

// flight is an unfinished task. Only pool is for goroutines other than the session's.
type flight struct {
	// task is the planner's record.
	task *types.Task
	// pool is nil if the task's is no longer configured.
	pool       *pool
	dimensions types.Dimensions
	// parents are copies of the tasks whose outputs it needs.
	parents []types.Task

	waitsForRepo bool
	// fetching is set while its result is being read, and hinted if it may have changed since.
	fetching, hinted bool
}

// triggered reports whether the task is past its dispatch.
func (f *flight) triggered() bool { return f.task.ExecutorID != "" || f.task.Status.Done() }

func (s *session) newFlight(task *types.Task) *flight {
	f := &flight{task: task, pool: s.pools[task.Pool]}
	s.flights[task.ID] = f
	return f
}

// recover takes up a task from before the session: it asks the executor, and adopts or repeats.
func (s *session) recover(f *flight) {
	start, resumable := s.planner.Resume(f.task.ID)
	switch {
	case f.pool == nil:
		s.record(f, mishap(types.ReasonInterrupted, fmt.Errorf("pool %q is no longer configured", f.task.Pool)))
	case f.triggered():
		f.parents = copyTasks(start.Parents)
		s.look(f)
	default:
		order := order{task: *f.task}
		if resumable {
			order = s.prepareOrder(f, start)
		}
		order.findFirst = true
		s.tasks.Go(func() { s.dispatch(f, order) })
	}
}

// look reads a task's state from its executor. Hints that come meanwhile share one more read.
func (s *session) look(f *flight) {
	if f == nil || f.task.Status.Done() || f.waitsForRepo {
		return
	}
	if f.hinted = true; f.fetching || !f.triggered() {
		return
	}
	f.fetching, f.hinted = true, false
	id, discarded := f.task.ExecutorID, f.task.Discarded
	s.tasks.Go(func() {
		result, err := call(s.ctx, f.pool, func(ctx context.Context) (types.TaskResult, error) {
			result, err := f.pool.Executor.GetTaskResult(ctx, id)
			if err == nil && discarded && !result.Status.Done() {
				err = f.pool.Executor.CancelTask(ctx, id)
			}
			return result, err
		})
		if errors.Is(err, types.ErrUnknownTask) {
			result, err = mishap(types.ReasonMachineLost, err).TaskResult, nil
		}
		if err != nil {
			s.warn("cannot read a task's result", err, f.pool.PollInterval, "pool", f.pool.Name, "id", id)
			s.post(func() { f.fetching = false })
			return
		}
		s.post(func() {
			f.fetching = false
			s.receive(f, planner.Report{TaskResult: result})
		})
	})
}

// receive records a report. If blobs were missing, it first finds out whose they were.
func (s *session) receive(f *flight, report planner.Report) {
	if report.Reason != types.ReasonInputsMissing {
		s.record(f, report)
		return
	}
	f.fetching = true
	parents, source := f.parents, s.sources[f.task.Repo]
	s.tasks.Go(func() {
		var lost []types.TaskID
		for _, parent := range parents {
			if !s.Store.Complete(parent.Outputs) {
				lost = append(lost, parent.ID)
			}
		}
		if source != nil {
			source.ForgetInputs()
		}
		s.post(func() {
			for _, id := range lost {
				s.planner.LoseOutputs(now(), id)
			}
			s.record(f, report)
		})
	})
}

func (s *session) record(f *flight, report planner.Report) {
	before, wasTriggered := f.task.Status, f.triggered()
	if report.Status == types.TaskPending && before == types.TaskRunning {
		report.TaskResult = f.task.TaskResult // an answer that was overtaken
	}
	if !s.planner.Update(now(), f.task.ID, report) {
		return
	}
	if task := *f.task; task.Status != before {
		s.afterSave = append(s.afterSave, func() { s.Observer.Task(task) })
	}
	if f.task.Status.Done() {
		delete(s.flights, f.task.ID)
		s.afterSave = append(s.afterSave, func() {
			s.reuse.release(f.task.ID)
			s.storedResult = true
		})
	} else if f.hinted {
		s.look(f)
	}
	if f.task.Status != before || !wasTriggered {
		s.wakePools()
	}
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
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), windUpTimeout)
	defer cancel()
	var asking sync.WaitGroup
	results := map[*flight]*types.TaskResult{}
	for _, f := range s.flights {
		if f.waitsForRepo {
			continue
		}
		result := &types.TaskResult{}
		results[f] = result
		asking.Go(func() {
			finder, canFind := f.pool.Executor.(types.TaskFinder)
			if f.triggered() {
				*result, _ = f.pool.Executor.GetTaskResult(ctx, f.task.ExecutorID) // on an error the status is unknown
			} else if canFind {
				*result, _ = finder.FindTask(ctx, f.task.ID) // as above
			}
		})
	}
	asking.Wait()
	for f, result := range results {
		if result.Status.Done() && result.Reason != types.ReasonInputsMissing {
			s.record(f, planner.Report{TaskResult: *result})
		}
	}
	return s.save()
}
