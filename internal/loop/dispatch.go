package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/cas"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/retry"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

// inputAttempts is how often a task's inputs are tried for before the attempt ends as setup_failed.
const inputAttempts = 4

// order is a dispatch's own copy of what it needs.
type order struct {
	task types.Task
	// spec is nil for a task from before a restart that can no longer be put together.
	spec    *spec.Task
	parents []types.Task
	// findFirst is set if an earlier session may have triggered the task.
	findFirst bool
}

// prepareOrder also counts the task against the machines of every pool of its executor, until they can see it.
func (s *session) prepareOrder(f *flight, start planner.Start) order {
	f.dimensions, f.parents = start.Spec.Dimensions, copyTasks(start.Parents)
	for _, p := range s.pools {
		if p.Executor == f.pool.Executor {
			p.unseen[f.task.ID] = f
		}
	}
	return order{task: *f.task, spec: start.Spec, parents: f.parents}
}

// dispatch takes a stored task to its executor, or to an end without one. It runs in its own goroutine.
func (s *session) dispatch(f *flight, o order) {
	if report := s.launch(f.pool, o); s.ctx.Err() == nil {
		s.post(func() { s.receive(f, report) })
	}
}

func (s *session) launch(p *pool, o order) planner.Report {
	if o.findFirst {
		if result, found := s.find(p, o.task.ID); found {
			return planner.Report{TaskResult: result}
		}
	}
	if o.spec == nil {
		return mishap(types.ReasonInterrupted, errors.New("the service stopped before the task started, and it is no longer needed"))
	}
	request, err := s.request(p, o)
	if errors.Is(err, cas.ErrMissing) {
		return mishap(types.ReasonInputsMissing, err)
	} else if err != nil {
		return setupFailure(err)
	}
	key := spec.ReuseKey(request)
	if key != "" {
		var earlier *types.Task
		if key, earlier = s.findReusable(o.task, key); earlier != nil {
			return reuse(earlier)
		}
	}
	report := s.trigger(p, request, o.task.Created.Add(request.Expiration))
	report.ReuseKey = key
	return report
}

func setupFailure(err error) planner.Report {
	report := mishap(types.ReasonSetupFailed, err)
	report.Permanent = retry.IsPermanent(err)
	return report
}

// find asks until it has an answer, if the executor can give one.
func (s *session) find(p *pool, id types.TaskID) (result types.TaskResult, found bool) {
	finder, ok := p.Executor.(types.TaskFinder)
	if !ok {
		return result, false
	}
	err := backoff.Do(s.ctx, func() (err error) {
		result, err = call(s.ctx, p, func(ctx context.Context) (types.TaskResult, error) { return finder.FindTask(ctx, id) })
		if errors.Is(err, types.ErrUnknownTask) {
			return retry.Permanent(err)
		}
		return err
	}, func(err error, wait time.Duration) {
		s.warn("cannot look for a task", err, wait, "pool", p.Name, "id", id)
	})
	return result, err == nil
}

func (s *session) request(p *pool, o order) (*types.TaskRequest, error) {
	if len(o.spec.Secrets) > 0 {
		return nil, retry.Permanent(fmt.Errorf("the task needs the secret %s, which pool %q does not grant", o.spec.Secrets[0], p.Name))
	}
	request := o.spec.Request(&o.task)
	request.Expiration = cmp.Or(request.Expiration, p.Expiration)
	policy := backoff
	policy.Attempts = inputAttempts
	err := policy.Do(s.ctx, func() (err error) {
		request.Inputs, err = s.inputs(o)
		if errors.Is(err, cas.ErrMissing) || errors.Is(err, cas.ErrConflict) {
			return retry.Permanent(err)
		}
		return err
	}, func(err error, wait time.Duration) {
		s.warn("cannot prepare a task's inputs", err, wait, "task", o.task.Name, "id", o.task.ID)
	})
	return request, err
}

// inputs lays the dependencies' outputs, which must agree with each other, over the commit's files.
func (s *session) inputs(o order) (types.Digest, error) {
	own, err := s.sources[o.task.Repo].Inputs(s.ctx, o.task.Commit, o.spec.Inputs)
	if err != nil {
		return types.Digest{}, err
	}
	trees := make([]types.Digest, len(o.parents))
	for i, parent := range o.parents {
		trees[i] = parent.Outputs
	}
	outputs, err := s.Store.Union(trees...)
	if err != nil {
		return types.Digest{}, fmt.Errorf("merge the outputs of its dependencies: %w", err)
	}
	return s.Store.Overlay(own, outputs)
}

// trigger sends the same request until it has an answer, since one that went
// unanswered may have arrived. It gives up only when the executor says that it has not.
func (s *session) trigger(p *pool, request *types.TaskRequest, expires time.Time) planner.Report {
	var report planner.Report
	_, canFind := p.Executor.(types.TaskFinder)
	_ = backoff.Do(s.ctx, func() (err error) { // an error is left only if the session is over
		report.TaskResult, err = call(s.ctx, p, func(ctx context.Context) (types.TaskResult, error) { return p.Executor.TriggerTask(ctx, request) })
		switch {
		case errors.Is(err, types.ErrRejected):
			report = setupFailure(retry.Permanent(err))
		case err != nil && canFind && time.Now().After(expires):
			var found bool
			if report.TaskResult, found = s.find(p, request.ID); !found {
				report = mishap(types.ReasonExpired, fmt.Errorf("the executor did not take the task in %v: %w", request.Expiration, err))
			}
		default:
			return err
		}
		return nil
	}, func(err error, wait time.Duration) {
		s.warn("cannot trigger a task", err, wait, "pool", p.Name, "task", request.Name, "id", request.ID)
	})
	return report
}
