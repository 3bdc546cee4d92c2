package kubernetes

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scheduler/scheduler/types"
)

// TriggerTask implements types.TaskExecutor. If the namespace's quota is full, the error is a
// [types.QuotaError].
func (e *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	if err := e.checkSupport(request); err != nil {
		return types.TaskResult{}, err
	}
	return e.exclusively(ctx, request.ID, func() error { return e.createPod(ctx, request) })
}

// FindTask implements types.TaskFinder. If an earlier trigger left it in doubt whether the task has a pod,
// FindTask looks, and forgets a task that has none.
func (e *Executor) FindTask(ctx context.Context, _ types.Pool, id types.TaskID) (types.TaskResult, error) {
	return e.exclusively(ctx, id, func() error {
		if e.credentialOf(id) == "" {
			return nil
		}
		exists, err := e.exists(ctx, id)
		if err == nil {
			e.confirm(id, exists)
		}
		return err
	})
}

// exclusively calls do while no other call for the same task runs, and then returns the task's state.
func (e *Executor) exclusively(ctx context.Context, id types.TaskID, do func() error) (types.TaskResult, error) {
	// Do may only wait for another caller's function, so it is repeated until it has run this one.
	for done := false; !done; {
		_, err, _ := e.triggers.Do(string(id), func() (any, error) {
			done = true
			return nil, do()
		})
		if done && err != nil {
			return types.TaskResult{}, err
		}
	}
	return e.runners.FindTask(ctx, e.options.Pool, id)
}

// credentialOf returns the credential of an unconfirmed task, or "".
func (e *Executor) credentialOf(id types.TaskID) string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.unconfirmed[id]
}

// confirm records whether a task has a pod. A task without one is withdrawn, unless it has ended.
func (e *Executor) confirm(id types.TaskID, hasPod bool) {
	if !hasPod {
		e.runners.Withdraw(id)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	delete(e.unconfirmed, id)
}

// exists reports whether the task has a pod that this service has created.
func (e *Executor) exists(ctx context.Context, id types.TaskID) (bool, error) {
	pod, err := e.pods.get(ctx, podName(id))
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w", types.ErrRejected, err)
	}
	return pod != nil && pod.Labels[ownerLabel] == ownerOf(e.options), err
}

// invite registers a task as waiting for a runner. The task is marked as unconfirmed first, so that relist
// never mistakes it for one whose pod has vanished. Invite writes to disk, so the mutex is not held across it.
func (e *Executor) invite(ctx context.Context, r *types.TaskRequest) (credential string, err error) {
	e.mutex.Lock()
	e.unconfirmed[r.ID] = ""
	e.mutex.Unlock()
	credential, err = e.runners.Invite(ctx, r)
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if credential == "" {
		delete(e.unconfirmed, r.ID)
	} else {
		e.unconfirmed[r.ID] = credential
	}
	return credential, err
}

// createPod invites a task and creates its pod. A create that fails may still have created the
// pod. The task then stays unconfirmed, and a repeat of the trigger goes on with the same
// credential, so that the first pod can claim the task if it does exist.
func (e *Executor) createPod(ctx context.Context, r *types.TaskRequest) (err error) {
	credential := e.credentialOf(r.ID)
	inDoubt := credential != ""
	if !inDoubt {
		credential, err = e.invite(ctx, r)
		if credential == "" {
			return err
		}
	}
	if _, lacking := e.options.selectorFor(r.Dimensions); len(lacking) > 0 {
		e.runners.Settle(r.ID, mishap(types.ReasonNoResource, fmt.Sprintf("the pool's node_selectors lack %s", lacking)))
		e.confirm(r.ID, false)
		return nil
	}
	createErr := e.pods.create(ctx, e.options.podFor(r, credential), false)
	exists := createErr == nil
	err = classify(explainRefusal(createErr, r), r.Resources)
	refused := errors.Is(err, types.ErrRejected) || errors.As(err, new(*types.QuotaError))
	// A full quota refuses even a pod that exists, so after any doubt only a read can tell.
	if !exists && (inDoubt || !refused) {
		var readErr error
		exists, readErr = e.exists(ctx, r.ID)
		if readErr != nil {
			return fmt.Errorf("create a pod: %s; and look for it: %s", createErr.Error(), readErr.Error())
		}
	}
	switch {
	case exists:
		err = nil
	case apierrors.IsAlreadyExists(createErr):
		err = fmt.Errorf("%w: the pod %s is somebody else's", types.ErrRejected, podName(r.ID))
	case !refused:
		return err
	}
	e.confirm(r.ID, exists)
	return err
}

// CheckRequest implements types.RequestChecker, by a dry run of the pod's creation. A quota that is merely
// full is not an error.
func (e *Executor) CheckRequest(ctx context.Context, r *types.TaskRequest) error {
	if _, lacking := e.options.selectorFor(r.Dimensions); len(lacking) > 0 {
		return fmt.Errorf("%w: the pool's node_selectors lack %s", types.ErrRejected, lacking)
	}
	if err := e.checkSupport(r); err != nil {
		return err
	}
	createErr := e.pods.create(ctx, e.options.podFor(r, "none"), true)
	err := classify(explainRefusal(createErr, r), r.Resources)
	if apierrors.IsAlreadyExists(err) || errors.As(err, new(*types.QuotaError)) {
		return nil
	}
	return err
}

func mishap(reason types.Reason, detail string) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: detail}
}
