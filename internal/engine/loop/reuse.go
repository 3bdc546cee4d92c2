package loop

import (
	"context"
	"sync"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// trySuffix gives try tasks keys of their own, which regular tasks never look up.
const trySuffix = "/try"

// findReusable returns an earlier success that can stand in for an idempotent
// task, or else the key under which the task's own result is to be kept.
//
// If an equal task is under way, it waits for that one's end to be stored.
func (s *session) findReusable(f *flight, task types.Task, key types.Fingerprint) (own types.Fingerprint, earlier *types.Task) {
	keys := []types.Fingerprint{key}
	if task.IsTry() {
		keys = append(keys, key+trySuffix)
	}
	own = keys[len(keys)-1]
	s.reuse.acquire(s.ctx, own, task.ID)
	for _, key := range keys {
		found, err := s.DB.Tasks(f.ctx, db.TaskQuery{ReuseKey: key, Status: types.TaskSuccess, Newest: 1})
		if err != nil && s.ctx.Err() == nil {
			f.log(s.Log).Warn("cannot look for a result to reuse; the task runs", "error", err)
		}
		if len(found) > 0 && !found[0].Created.Before(s.Planner.IgnoreBefore) && !s.lostOutputs(f.ctx, found[0]) {
			s.reuse.release(task.ID)
			return own, found[0]
		}
	}
	return own, nil
}

// executorMayReuse reports whether an executor's own memory of results is fit
// for an idempotent task. It would offer a try job's to a regular one, one that
// was set aside, and again the one whose outputs an earlier attempt has lost.
func (s *session) executorMayReuse(task *types.Task) bool {
	return !task.IsTry() && task.Attempt == 0 && s.Planner.IgnoreBefore.IsZero()
}

// reused keeps the earlier task's ID at the executor, which is where the log is.
func (s *session) reused(earlier *types.Task) planner.Report {
	report := planner.Report{TaskResult: earlier.TaskResult, ReusedFrom: earlier.ID}
	report.Started = s.now()
	report.Finished = report.Started
	return report
}

// reuseLocks lets one task with each key be under way at a time.
type reuseLocks struct {
	mutex sync.Mutex
	// released is closed when the key's holder lets go.
	released map[types.Fingerprint]chan struct{}
	held     map[types.TaskID]types.Fingerprint
}

// acquire returns with the lock, or when ctx ends.
func (l *reuseLocks) acquire(ctx context.Context, key types.Fingerprint, id types.TaskID) {
	for released := l.tryAcquire(key, id); released != nil; released = l.tryAcquire(key, id) {
		select {
		case <-released:
		case <-ctx.Done():
			return
		}
	}
}

func (l *reuseLocks) tryAcquire(key types.Fingerprint, id types.TaskID) (released <-chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.released == nil {
		l.released, l.held = map[types.Fingerprint]chan struct{}{}, map[types.TaskID]types.Fingerprint{}
	}
	if released := l.released[key]; released != nil {
		return released
	}
	l.released[key], l.held[id] = make(chan struct{}), key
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
