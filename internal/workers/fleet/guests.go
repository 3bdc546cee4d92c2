package fleet

import (
	"context"
	"time"

	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/types"
)

// The methods in this file serve an executor that starts a guest worker for each task, as the
// Kubernetes executor does. Package guests explains how a guest claims its task.

// SetGuestTimeouts says how long each pool's guests may be silent, where that is not the default.
func (e *Executor) SetGuestTimeouts(timeouts map[types.Pool]time.Duration) {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.guests.SetTimeouts(timeouts)
}

// Invite makes a task wait for a guest, and returns the guest's credential. The credential is empty
// if the task needs no guest, because it is known already or has ended at once.
func (e *Executor) Invite(ctx context.Context, request *types.TaskRequest) (credential string, _ error) {
	_, err := e.tasks.Begin(ctx, request, func(t *tasks.Task, logErr error) {
		credential = e.dispatcher.Invite(t, logErr)
	})
	return credential, err
}

// Withdraw undoes Invite and frees the task's ID, unless a guest has claimed the task or it has ended.
func (e *Executor) Withdraw(id types.TaskID) {
	e.lock.Lock()
	defer e.lock.Unlock()
	t := e.tasks.Get(id)
	if t != nil && t.IsForGuest() && t.Current().Status == types.TaskPending {
		e.guests.Dismiss(t)
		e.tasks.Withdraw(t)
	}
}

// Settle ends a task whose guest cannot report, unless the task has ended.
func (e *Executor) Settle(id types.TaskID, result types.TaskResult) {
	e.lock.Lock()
	defer e.lock.Unlock()
	// A service in doubt settles nothing: a pod may be gone because the next leader has taken its result.
	t := e.tasks.Get(id)
	if t != nil && t.IsForGuest() && e.leads() {
		e.dispatcher.Finish(t, result)
	}
}

// Invited lists a pool's unfinished tasks that wait for a guest, and the tasks that a guest has claimed.
func (e *Executor) Invited(pool types.Pool) (waiting []types.PendingTask, claimed []types.TaskID) {
	e.lock.Lock()
	defer e.lock.Unlock()
	return e.guests.List(pool)
}

// WatchInvited is Watch for the tasks of a pool's guests.
func (e *Executor) WatchInvited(ctx context.Context, pool types.Pool, hint func(types.TaskID) bool) error {
	return e.tasks.Watch(ctx, pool, hint)
}

// TaskOfGuest returns the unfinished task that a credential is for, or "".
func (e *Executor) TaskOfGuest(credential string) types.TaskID {
	e.lock.Lock()
	defer e.lock.Unlock()
	return e.guests.TaskOf(credential)
}
