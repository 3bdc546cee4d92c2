package dispatch

import (
	"context"
	"slices"
	"sync"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// tryKeySuffix gives the tasks of try jobs reuse keys of their own. Regular tasks never look those up, so an
// untrusted change cannot plant a result for a branch.
const tryKeySuffix = "/try"

// findReusable looks for an earlier success that can replace a run of an idempotent task. It also returns the key
// under which the task's own result is to be stored.
//
// If an equal task is under way, it first waits until that task's result is stored. If it finds nothing, the task
// keeps the lock on its key until ResultStored, so that equal tasks wait for it in turn.
func (d *Dispatcher) findReusable(h *Handle, task *types.Task, key types.Fingerprint) (ownKey types.Fingerprint, earlier *types.Task) {
	keys := []types.Fingerprint{key}
	if task.IsTry() {
		keys = append(keys, key+tryKeySuffix)
	}
	ownKey = keys[len(keys)-1]
	d.reuse.acquire(h.ctx, ownKey, task.ID)
	for _, key := range keys {
		found, err := d.options.DB.Tasks(h.ctx, db.TaskQuery{ReuseKey: key, Status: types.TaskSuccess, Newest: 1})
		if err != nil && h.ctx.Err() == nil {
			h.Logger(d.options.Log).Warn("cannot look for a result to reuse; the task runs", "error", err)
		}
		if len(found) > 0 && !found[0].Created.Before(d.options.IgnoreBefore) && hasSameReports(found[0], task) && !d.outputsAreLost(h.ctx, found[0]) {
			d.reuse.release(task.ID)
			return ownKey, found[0]
		}
	}
	return ownKey, nil
}

// hasSameReports reports whether an earlier task was judged by the reports that a task would be judged by.
func hasSameReports(earlier, task *types.Task) bool {
	return slices.Equal(earlier.Reports, task.Reports) && earlier.ReportOnStdout == task.ReportOnStdout
}

// ResultStored lets the tasks go on that wait to reuse a task's result. It does not block.
func (d *Dispatcher) ResultStored(id types.TaskID) { d.reuse.release(id) }

// executorMayReuse reports whether the executor may answer an idempotent task from its own cache of results. That
// cache knows none of our rules. It would offer a try job's result to a regular task, a result that the user has
// asked to ignore, or once more the result whose outputs an earlier attempt found to be lost. And old test
// reports would count as another run in the tests' history.
func (d *Dispatcher) executorMayReuse(task *types.Task) bool {
	return !task.IsTry() && task.Attempt == 0 && !task.HasReports() && d.options.IgnoreBefore.IsZero()
}

// reportReuse returns the report of a task that takes an earlier task's result. It keeps the earlier task's ID at
// the executor, because the log is found under that ID.
func (d *Dispatcher) reportReuse(earlier *types.Task) planner.Report {
	report := planner.Report{TaskResult: earlier.TaskResult, ReusedFrom: earlier.ID, Tests: earlier.Tests}
	report.Started = d.options.Now()
	report.Finished = report.Started
	return report
}

// reuseLocks lets only one task with each reuse key be under way at a time.
type reuseLocks struct {
	mutex sync.Mutex
	// released has a channel for each key that is locked, which is closed when the key's holder lets go.
	released map[types.Fingerprint]chan struct{}
	// held is the key that each task holds.
	held map[types.TaskID]types.Fingerprint
}

// acquire returns once the task holds the key's lock, or ctx has ended.
func (l *reuseLocks) acquire(ctx context.Context, key types.Fingerprint, id types.TaskID) {
	for {
		released := l.tryAcquire(key, id)
		if released == nil {
			return
		}
		select {
		case <-released:
		case <-ctx.Done():
			return
		}
	}
}

// tryAcquire takes the lock and returns nil, or returns the channel to wait on if another task holds it.
func (l *reuseLocks) tryAcquire(key types.Fingerprint, id types.TaskID) <-chan struct{} {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.released == nil {
		l.released = map[types.Fingerprint]chan struct{}{}
		l.held = map[types.TaskID]types.Fingerprint{}
	}
	if released := l.released[key]; released != nil {
		return released
	}
	l.released[key] = make(chan struct{})
	l.held[id] = key
	return nil
}

func (l *reuseLocks) release(id types.TaskID) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if key, holds := l.held[id]; holds {
		close(l.released[key])
		delete(l.released, key)
		delete(l.held, id)
	}
}
