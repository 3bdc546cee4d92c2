package loop

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// longestDoubt is how long a refusal is not believed, while it cannot be learned whether an earlier trigger arrived.
const longestDoubt = 10 * time.Minute

// order is a dispatch's own copy of what it needs.
type order struct {
	task types.Task
	// spec is nil for a task from before a restart that can no longer be put together.
	spec     *spec.Task
	parents  []types.Task
	failures []types.Failure
	// findFirst is set if an earlier session may have triggered the task.
	findFirst bool
}

// prepareOrder also counts the task against the machines of every pool of its executor, until they can see it.
func (s *session) prepareOrder(f *flight, start planner.Start) order {
	f.spec, f.parents = start.Spec, copyTasks(start.Parents)
	for _, p := range s.pools {
		if p.Executor == f.pool.Executor {
			p.unseen[f.task.ID] = f
		}
	}
	return order{task: *f.task, spec: start.Spec, parents: f.parents, failures: start.Failures}
}

// dispatch takes a stored task to its executor, or to an end without one. It runs in its own goroutine.
func (s *session) dispatch(f *flight, o order) {
	report, err := s.launch(f, o)
	if s.ctx.Err() != nil {
		return
	}
	rejected, most := errors.Is(err, types.ErrRejected), maxMemory(o, err)
	switch {
	case isOverQuota(err) || most > 0:
		report, rejected = mishap(types.ReasonQuota, err), false
	case errors.Is(err, cas.ErrMissing):
		report = mishap(types.ReasonInputsMissing, err)
	case err != nil:
		report = mishap(types.ReasonSetupFailed, err)
		report.Permanent = rejected || retry.IsPermanent(err)
	}
	s.post(func() {
		if most > 0 {
			s.planner.CapMemory(f.pool.Name, most, time.Now().Add(capTime))
		} else if refusal, is := errors.AsType[*types.QuotaError](err); is {
			s.noteRefusal(f.pool, o, refusal)
		}
		if rejected {
			s.holdBack(f.pool, o, err)
		} else {
			s.pardonLater(&o.task, err)
		}
		s.receive(f, report, telemetry.FromTrigger)
	})
}

func (s *session) launch(f *flight, o order) (report planner.Report, err error) {
	if o.findFirst {
		if report.TaskResult, err = s.find(f); err == nil {
			return report, nil
		}
	}
	if o.spec == nil {
		return mishap(types.ReasonInterrupted, errors.New("the service stopped before the task started, and it is no longer needed")), nil
	}
	request, err := f.pool.request(o)
	if err != nil {
		return report, err
	}
	expires := o.task.Created.Add(request.Expiration)
	if request.Inputs, err = s.gatherInputs(f, o, expires); err != nil {
		return report, err
	}
	key := spec.ReuseKey(request)
	if key != "" {
		var earlier *types.Task
		if key, earlier = s.findReusable(f, o.task, key); earlier != nil {
			return s.reused(earlier), nil
		}
		request.Idempotent = s.executorMayReuse(&o.task)
	}
	report, err = s.trigger(f, request, expires, o.findFirst)
	report.ReuseKey = key
	return report, err
}

// request gives a try job's task no secrets.
func (p *pool) request(o order) (*types.TaskRequest, error) {
	if o.task.Patch.Untrusted && !p.AllowTry {
		return nil, retry.Permanent(notAllowed(p.Name))
	}
	request := o.spec.Request(&o.task, p.Limits)
	if request.Failures = o.failures; o.task.IsTry() {
		return request, nil
	}
	for _, name := range o.spec.Secrets {
		value, granted := p.Secrets[name]
		if !granted {
			return nil, retry.Permanent(fmt.Errorf("the task needs the secret %s, which pool %q does not grant", name, p.Name))
		}
		put(&request.Secrets, name, value)
	}
	return request, nil
}

// find asks until it has an answer. An error means that the executor does not know the task, or cannot tell.
func (s *session) find(f *flight) (result types.TaskResult, err error) {
	err = backoff.Do(s.ctx, func() (err error) {
		result, err = f.pool.calls.FindTask(f.ctx, f.pool.Name, f.id)
		if errors.Is(err, types.ErrUnknownTask) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, types.ErrRejected) {
			return retry.Permanent(err)
		}
		return err
	}, s.warner(f, "cannot look for a task"))
	return result, err
}

// trigger sends the same request until it has an answer, since one that went
// unanswered may have arrived. It gives up only when the executor says that it has not.
func (s *session) trigger(f *flight, request *types.TaskRequest, expires time.Time, mayHaveArrived bool) (report planner.Report, err error) {
	var refusedSince time.Time
	err = backoff.Do(s.ctx, func() (err error) {
		if f.canceled.Load() {
			if err = types.ErrUnknownTask; mayHaveArrived {
				report.TaskResult, err = s.find(f)
			}
			// Where the executor cannot tell, only the trigger finds the task, which is then stopped.
			if errors.Is(err, types.ErrUnknownTask) {
				report, err = mishap(types.ReasonCanceled, errors.New("its job was canceled before it started")), nil
			}
			if err == nil {
				return nil
			}
		}
		if s.Leads != nil && !s.Leads() {
			return errors.New("another instance may be leading")
		}
		if report.TaskResult, err = f.pool.trigger(f.ctx, request); err == nil {
			return nil
		}
		rejected := errors.Is(err, types.ErrRejected) || isOverQuota(err)
		if rejected && !mayHaveArrived {
			return retry.Permanent(err)
		} else if rejected {
			refusedSince = cmp.Or(refusedSince, time.Now())
		} else if f.pool.metrics.TriggersFailed.Inc(); s.now().Before(expires) {
			mayHaveArrived = true
			return err
		}
		var notFound error
		switch report.TaskResult, notFound = s.find(f); {
		case notFound == nil:
			return nil
		case rejected && (!errors.Is(notFound, types.ErrRejected) || time.Since(refusedSince) > longestDoubt):
			return retry.Permanent(err)
		case errors.Is(notFound, types.ErrUnknownTask):
			report = mishap(types.ReasonExpired, fmt.Errorf("the executor did not take the task in %v: %w", request.Expiration, err))
			return nil
		}
		mayHaveArrived = true
		return err
	}, s.warner(f, "cannot trigger a task"))
	return report, err
}
