package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// The functions here ask whether an executor would accept a task, without triggering it.

const maxParallelChecks = 8

// CheckCommit logs the tasks of a commit that could not start, whether or not a machine is free for them. A dry
// run uses it. id serves as the ID of every task in the requests that are checked.
func (d *Dispatcher) CheckCommit(ctx context.Context, repo types.Repo, c planner.Commit, id types.TaskID) {
	log := d.options.Log.With("repo", repo, "commit", c.ID)
	var checks errgroup.Group
	checks.SetLimit(maxParallelChecks)
	var failed atomic.Int64
	for _, t := range c.File.Tasks {
		key := types.TaskKey{RepoState: types.RepoState{Repo: repo, Commit: c.ID}, Name: t.Name}
		order := Order{Spec: t, Task: types.Task{ID: id, TaskKey: key, Pool: t.Dimensions.Pool(), Resources: t.Resources}}
		checks.Go(func() error {
			if err := d.checkTask(executorcall.WithTask(ctx, &order.Task), order); err != nil && ctx.Err() == nil {
				log.Warn("would not start", "task", t.Name, "pool", order.Task.Pool, "detail", err)
				failed.Add(1)
			}
			return nil
		})
	}
	_ = checks.Wait() // No check returns an error.
	if ctx.Err() == nil {
		log.Info("checked the tasks of a head", "tasks", len(c.File.Tasks), "would_not_start", failed.Load())
	}
}

// checkTask goes through a dispatch up to the trigger, without the outputs of dependencies.
func (d *Dispatcher) checkTask(ctx context.Context, order Order) error {
	p := d.options.Pools[order.Task.Pool]
	if p == nil {
		return fmt.Errorf("there is no pool %q", order.Task.Pool)
	}
	request, err := newRequest(p, d.atPresentURL(order))
	if err != nil {
		return err
	}
	request.Inputs, err = d.buildInputs(ctx, p, order)
	if err == nil {
		err = p.Calls.CheckRequest(ctx, request)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// Recheck asks whether the executor would accept a task that it has rejected before. It returns nil if so, and
// errors.ErrUnsupported if the executor can tell only by being triggered.
func (d *Dispatcher) Recheck(ctx context.Context, order Order) error {
	p := d.options.Pools[order.Task.Pool]
	request := order.Spec.Request(new(d.atPresentURL(order).Task), p.LimitsFor(order.Spec))
	var err error
	request.Inputs, err = d.buildInputs(ctx, p, order)
	// Any other trouble with the inputs is not the executor's fault, so the question is asked without them.
	if errors.Is(err, cas.ErrRemote) || errors.Is(err, types.ErrRejected) {
		return err
	}
	return p.Calls.CheckRequest(ctx, request)
}
