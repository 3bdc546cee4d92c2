package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// maxInputAttempts is how often a task's inputs are tried for, before the task ends as setup_failed.
const maxInputAttempts = 4

// gatherInputs builds a task's input tree, with retries. While a remote content store is unreachable it keeps
// trying until the task expires, as it would for the executor itself.
func (d *Dispatcher) gatherInputs(h *Handle, order Order, expires time.Time) (inputs types.Digest, err error) {
	ctx, span := telemetry.Tracer().Start(h.ctx, "inputs")
	defer func() { telemetry.End(span, err) }()
	failures := 0
	// The policy's own result is not needed, since err always holds the last error.
	_ = pool.Backoff().Do(ctx, func() error {
		inputs, err = d.buildInputs(ctx, h.pool, order)
		switch {
		case err == nil, retry.IsPermanent(err):
		case errors.Is(err, cas.ErrMissing), errors.Is(err, cas.ErrConflict), errors.Is(err, types.ErrRejected):
			err = retry.Permanent(err)
		case errors.Is(err, cas.ErrRemote) && d.options.Now().Before(expires):
			h.pool.Metrics.TriggersFailed.Inc()
		default:
			failures++
			if failures == maxInputAttempts {
				// This stops the retries without marking err as permanent, so the task gets another attempt.
				return nil
			}
		}
		return err
	}, d.beforeRetry(h, "cannot gather a task's inputs"))
	return inputs, err
}

// buildInputs lays the outputs of a task's dependencies over the commit's files, and makes the result available in
// the content store that the pool's machines read. The outputs must not conflict with each other.
func (d *Dispatcher) buildInputs(ctx context.Context, p *pool.Client, order Order) (types.Digest, error) {
	store := d.options.Store
	own, err := d.options.Sources[order.Task.Repo].Inputs(ctx, order.Task.RepoState, order.Spec.Inputs)
	if err != nil {
		return types.Digest{}, err
	}
	store.Use(order.Task.ID, own)
	if err := upload(ctx, p, own); err != nil {
		return types.Digest{}, err
	}
	trees := make([]types.Digest, len(order.Parents))
	for i, parent := range order.Parents {
		trees[i] = parent.Outputs
		store.Use(order.Task.ID, parent.Outputs)
		if err := d.transferOutputs(ctx, &parent, p); err != nil {
			return types.Digest{}, fmt.Errorf("the outputs of %q: %w", parent.Name, err)
		}
	}
	outputs, err := store.Union(trees...)
	if err != nil {
		var names []types.TaskName
		for _, parent := range order.Parents[:min(len(order.Parents), 10)] {
			names = append(names, parent.Name)
		}
		return types.Digest{}, fmt.Errorf("merge the outputs of its dependencies %q: %w", names, err)
	}
	merged, err := store.Overlay(own, outputs)
	if err != nil {
		return types.Digest{}, err
	}
	return merged, upload(ctx, p, merged)
}

// transferOutputs makes a task's outputs available to a pool, which may have another content store than the task had.
func (d *Dispatcher) transferOutputs(ctx context.Context, task *types.Task, to *pool.Client) error {
	if from := d.remoteStoreOf(task); from != nil && from != to.Files {
		if err := from.Fetch(ctx, task.Outputs); err != nil {
			return err
		}
	}
	return upload(ctx, to, task.Outputs)
}

// upload sends a tree to the pool's own content store, if it has one.
func upload(ctx context.Context, p *pool.Client, tree types.Digest) error {
	if p.Files == nil {
		return nil
	}
	return p.Files.Send(ctx, tree)
}

// remoteStoreOf returns the remote content store that has a task's outputs, or nil if the local one has them.
func (d *Dispatcher) remoteStoreOf(task *types.Task) *cas.Remote {
	if p := d.options.Pools[task.Pool]; p != nil {
		return p.Files
	}
	return nil
}

// outputsAreLost reports whether some of a task's outputs are known to be gone.
func (d *Dispatcher) outputsAreLost(ctx context.Context, task *types.Task) bool {
	if remote := d.remoteStoreOf(task); remote != nil {
		return errors.Is(remote.Send(ctx, task.Outputs), cas.ErrMissing)
	}
	return !d.options.Store.Complete(task.Outputs)
}

// FindLostOutputs is for a task that failed because some of its inputs were missing. It returns those of the task's
// parents whose outputs are gone, which must run again. It also drops all that is remembered of what the content
// stores hold, so that the next attempt stores the commit's own files anew.
func (d *Dispatcher) FindLostOutputs(h *Handle, repo types.Repo, parents []types.Task) (lost []types.TaskID) {
	for _, p := range d.options.Pools {
		if p.Files != nil {
			p.Files.Forget()
		}
	}
	if source := d.options.Sources[repo]; source != nil {
		source.ForgetInputs()
	}
	for _, parent := range parents {
		if d.outputsAreLost(h.ctx, &parent) {
			lost = append(lost, parent.ID)
		}
	}
	return lost
}
