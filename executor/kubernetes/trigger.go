package kubernetes

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/scheduler/scheduler/types"
)

// TriggerTask implements types.TaskExecutor. A full quota is a types.QuotaError.
func (e *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	return e.inTurn(ctx, request.ID, func() error { return e.place(ctx, request) })
}

// FindTask implements types.TaskFinder.
func (e *Executor) FindTask(ctx context.Context, _ types.Pool, id types.TaskID) (types.TaskResult, error) {
	return e.inTurn(ctx, id, func() error {
		if e.credentialOf(id) == "" {
			return nil
		}
		exists, err := e.exists(ctx, id)
		if err == nil {
			e.conclude(id, exists)
		}
		return err
	})
}

// inTurn does something about a task while nothing else does, and returns the task's state.
func (e *Executor) inTurn(ctx context.Context, id types.TaskID, do func() error) (types.TaskResult, error) {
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

func (e *Executor) credentialOf(id types.TaskID) string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return e.unplaced[id]
}

// conclude ends the doubt whether a task has a pod.
func (e *Executor) conclude(id types.TaskID, hasPod bool) {
	if !hasPod {
		e.runners.Withdraw(id)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	delete(e.unplaced, id)
}

func (e *Executor) exists(ctx context.Context, id types.TaskID) (bool, error) {
	pod, err := e.pods.get(ctx, podName(id))
	if apierrors.IsForbidden(err) {
		err = fmt.Errorf("%w: %w", types.ErrRejected, err)
	}
	return pod != nil && pod.Labels[ownerLabel] == ownerOf(e.options), err
}

func (e *Executor) place(ctx context.Context, r *types.TaskRequest) (err error) {
	credential := e.credentialOf(r.ID)
	inDoubt := credential != ""
	if !inDoubt {
		e.mutex.Lock()
		if credential, err = e.runners.Invite(ctx, r); credential != "" {
			e.unplaced[r.ID] = credential
		}
		if e.mutex.Unlock(); credential == "" {
			return err
		}
	}
	if _, lacking := e.options.selectorFor(r.Dimensions); len(lacking) > 0 {
		e.runners.Settle(r.ID, mishap(types.ReasonNoResource, fmt.Sprintf("the pool's node_selectors lack %s", lacking)))
		e.conclude(r.ID, false)
		return nil
	}
	created := e.pods.create(ctx, e.options.podFor(r, credential), false)
	exists, err := created == nil, classify(created, r.Resources)
	refused := errors.Is(err, types.ErrRejected) || errors.As(err, new(*types.QuotaError))
	// A full quota refuses even a pod that exists, so after any doubt only a read can tell.
	if !exists && (inDoubt || !refused) {
		var readErr error
		if exists, readErr = e.exists(ctx, r.ID); readErr != nil {
			return fmt.Errorf("create a pod: %s; and look for it: %s", created.Error(), readErr.Error())
		}
	}
	switch {
	case exists:
		err = nil
	case apierrors.IsAlreadyExists(created):
		err = fmt.Errorf("%w: the pod %s is somebody else's", types.ErrRejected, podName(r.ID))
	case !refused:
		return err
	}
	e.conclude(r.ID, exists)
	return err
}

// CheckRequest implements types.RequestChecker, by a dry run. A quota that is only full is no fault of the request's.
func (e *Executor) CheckRequest(ctx context.Context, r *types.TaskRequest) error {
	if _, lacking := e.options.selectorFor(r.Dimensions); len(lacking) > 0 {
		return fmt.Errorf("%w: the pool's node_selectors lack %s", types.ErrRejected, lacking)
	}
	err := classify(e.pods.create(ctx, e.options.podFor(r, "none"), true), r.Resources)
	if apierrors.IsAlreadyExists(err) || errors.As(err, new(*types.QuotaError)) {
		return nil
	}
	return err
}

func mishap(reason types.Reason, detail string) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: detail}
}
