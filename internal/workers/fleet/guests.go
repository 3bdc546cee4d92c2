package fleet

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/internal/workers/process"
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
//
// A guest is in a container already, and its executor provides the services. So the guest is asked for neither.
func (e *Executor) Invite(ctx context.Context, request *types.TaskRequest) (credential string, _ error) {
	forGuest := *request
	forGuest.NeedsContainer, forGuest.Services = false, nil
	_, err := e.tasks.Begin(ctx, &forGuest, func(t *tasks.Task, logErr error) {
		credential = e.dispatcher.Invite(t, logErr)
		if credential != "" && len(request.Services) > 0 {
			invitation := t.Current().Guest
			invitation.HasServices, invitation.HasSecrets = true, len(request.Secrets) > 0
			t.SetInvitation(invitation)
		}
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

// ReviewInvited has review called, without the lock, with the result that a pool's guest reports for a task that has
// services. The task ends with the result that review returns. After an error, the guest reports again.
func (e *Executor) ReviewInvited(pool types.Pool, review func(context.Context, types.TaskID, types.TaskResult) (types.TaskResult, error)) {
	e.lock.Lock()
	defer e.lock.Unlock()
	e.guests.SetReviewer(pool, review)
}

// AddServiceLogs returns the outputs of a guest's unfinished task with its services' logs added. It masks the task's
// secrets in them.
func (e *Executor) AddServiceLogs(id types.TaskID, outputs types.Digest, logs map[types.ServiceName][]byte) (types.Digest, error) {
	mask, err := e.maskOfGuest(id)
	if err != nil {
		return types.Digest{}, err
	}
	files := map[string]cas.Entry{}
	for name, log := range logs {
		masked := []byte(mask(string(log)))
		digest, err := e.store.Put(bytes.NewReader(masked), int64(len(masked)))
		if err != nil {
			return types.Digest{}, err
		}
		files[path.Join(types.ServiceLogsFolder, string(name)+".log")] = cas.Entry{Kind: cas.File, Digest: digest}
	}
	tree, err := e.store.NestAll(files)
	if err != nil {
		return types.Digest{}, err
	}
	return e.store.Overlay(outputs, tree)
}

// maskOfGuest returns a function that takes the secrets of an unfinished task out of a log.
func (e *Executor) maskOfGuest(id types.TaskID) (func(string) string, error) {
	e.lock.Lock()
	defer e.lock.Unlock()
	t := e.tasks.Get(id)
	switch {
	case t == nil:
		return nil, fmt.Errorf("%w: %s", types.ErrUnknownTask, id)
	case t.Request() != nil:
		return process.MaskFunc(slices.Collect(maps.Values(t.Request().Secrets))), nil
	case t.Current().Guest.HasSecrets:
		return func(string) string {
			return "[This log is not kept: the scheduler restarted while the task ran, and so cannot mask the task's secrets.]\n"
		}, nil
	}
	return process.MaskFunc(nil), nil
}
