package loop

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// inputAttempts is how often a task's inputs are tried for before the attempt ends as setup_failed.
const inputAttempts = 4

// gatherInputs waits for a remote store as for the executor itself: until the task expires.
func (s *session) gatherInputs(f *flight, o order, expires time.Time) (inputs types.Digest, err error) {
	ctx, span := telemetry.Tracer().Start(f.ctx, "inputs")
	defer func() { telemetry.End(span, err) }()
	failures := 0
	_ = backoff.Do(ctx, func() error { // its error is err
		inputs, err = s.inputs(ctx, f.pool, o)
		switch {
		case retry.IsPermanent(err):
		case errors.Is(err, cas.ErrMissing), errors.Is(err, cas.ErrConflict), errors.Is(err, types.ErrRejected):
			err = retry.Permanent(err)
		case errors.Is(err, cas.ErrRemote) && s.now().Before(expires):
			f.pool.metrics.TriggersFailed.Inc()
		case err != nil:
			if failures++; failures == inputAttempts {
				return nil
			}
		}
		return err
	}, s.warner(f, "cannot gather a task's inputs"))
	return inputs, err
}

// inputs lays the dependencies' outputs, which must agree with each other, over
// the commit's files, in the store that the pool's machines read.
func (s *session) inputs(ctx context.Context, p *pool, o order) (types.Digest, error) {
	own, err := s.sources[o.task.Repo].Inputs(ctx, o.task.RepoState, o.spec.Inputs)
	if err == nil {
		s.Store.Use(o.task.ID, own)
		err = p.send(ctx, own)
	}
	if err != nil {
		return types.Digest{}, err
	}
	trees := make([]types.Digest, len(o.parents))
	for i, parent := range o.parents {
		s.Store.Use(o.task.ID, parent.Outputs)
		if from := s.filesOf(&parent); from != nil && from != p.Files {
			err = from.Fetch(ctx, parent.Outputs)
		}
		if trees[i] = parent.Outputs; err == nil {
			err = p.send(ctx, parent.Outputs)
		}
		if err != nil {
			return types.Digest{}, fmt.Errorf("the outputs of %q: %w", parent.Name, err)
		}
	}
	outputs, err := s.Store.Union(trees...)
	if err != nil {
		var names []types.TaskName
		for _, parent := range o.parents[:min(len(o.parents), 10)] {
			names = append(names, parent.Name)
		}
		return types.Digest{}, fmt.Errorf("merge the outputs of its dependencies %q: %w", names, err)
	}
	merged, err := s.Store.Overlay(own, outputs)
	if err != nil {
		return types.Digest{}, err
	}
	return merged, p.send(ctx, merged)
}

func (p *pool) send(ctx context.Context, tree types.Digest) error {
	if p.Files == nil {
		return nil
	}
	return p.Files.Send(ctx, tree)
}

// filesOf returns the remote store that has a task's outputs, or nil for the local one.
func (s *session) filesOf(task *types.Task) *cas.Remote {
	if p := s.pools[task.Pool]; p != nil {
		return p.Files
	}
	return nil
}

// lostOutputs reports whether some of a task's outputs are known to be gone.
func (s *session) lostOutputs(ctx context.Context, task *types.Task) bool {
	if files := s.filesOf(task); files != nil {
		return errors.Is(files.Send(ctx, task.Outputs), cas.ErrMissing)
	}
	return !s.Store.Complete(task.Outputs)
}

// findLost says which of the parents of a task with missing inputs are to
// blame, and has the commit's own files stored anew.
func (s *session) findLost(f *flight, repo types.Repo, parents []types.Task) (lost []types.TaskID) {
	for _, p := range s.Pools {
		if p.Files != nil {
			p.Files.Forget()
		}
	}
	if source := s.sources[repo]; source != nil {
		source.ForgetInputs()
	}
	for _, parent := range parents {
		if s.lostOutputs(f.ctx, &parent) {
			lost = append(lost, parent.ID)
		}
	}
	return lost
}
