package loop

import (
	"context"
	"errors"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// recheck paces the question whether a refusal still stands. Its cause may be a permission, which can be granted.
var recheck = retry.Policy{First: 30 * time.Second, Max: 15 * time.Minute}

// maxPardons is how often a commit's task comes back after a failure that was permanent only for a while.
const maxPardons = 3

// refusal is what is known of a definition that its executor has refused. While
// it has attempts, the task is held back at every commit.
type refusal struct {
	repo     types.Repo
	attempts []types.TaskID
	// checks goes on counting if the task is refused again, so that the waits keep growing.
	checks int
	cancel context.CancelFunc
}

func (s *session) holdBack(p *pool, o order, cause error) {
	p.metrics.TriggersRejected.Inc()
	r := s.refusals[o.spec]
	if r == nil {
		r = &refusal{repo: o.task.Repo}
		s.refusals[o.spec] = r
	}
	if r.attempts = append(r.attempts, o.task.ID); len(r.attempts) > 1 {
		return
	}
	s.planner.SetRefusal(r.repo, o.spec, cause.Error())
	ctx, cancel := context.WithCancel(executorcall.WithTask(s.ctx, &o.task))
	r.cancel = cancel
	checks := r.checks
	s.tasks.Go(func() {
		defer cancel()
		for checks++; retry.Sleep(ctx, recheck.Delay(checks)); checks++ {
			if s.mayBeTaken(ctx, p, o, checks) {
				s.post(func() { s.letGo(r, o.spec, checks) })
				return
			}
		}
	})
}

// mayBeTaken asks without triggering. An executor that cannot tell gets a real attempt, seldom.
func (s *session) mayBeTaken(ctx context.Context, p *pool, o order, checks int) bool {
	request := o.spec.Request(&o.task, p.Limits)
	var err error
	if request.Inputs, err = s.inputs(ctx, p, o); errors.Is(err, cas.ErrRemote) || errors.Is(err, types.ErrRejected) {
		return false
	}
	err = p.calls.CheckRequest(ctx, request)
	return err == nil || errors.Is(err, errors.ErrUnsupported) && recheck.Delay(checks) == recheck.Max
}

// letGo also has the refused attempts made again.
func (s *session) letGo(r *refusal, definition *spec.Task, checks int) {
	s.Log.Info("a task that was refused is tried again", "repo", r.repo, "task", definition.Name)
	s.planner.SetRefusal(r.repo, definition, "")
	s.forgive(r.attempts...)
	r.attempts, r.checks = nil, checks
}

func (s *session) forgive(attempts ...types.TaskID) {
	for _, id := range attempts {
		s.planner.Forgive(s.now(), id)
	}
	s.hasNews = true
	s.wakePools()
}

// dropRefusals stops asking about the definitions that no commit has any more.
func (s *session) dropRefusals() {
	for definition, r := range s.refusals {
		if !s.planner.Defines(r.repo, definition) {
			r.cancel()
			delete(s.refusals, definition)
		}
	}
}

// pardonLater has an attempt made again, if its error is permanent only for a while.
func (s *session) pardonLater(task *types.Task, err error) {
	if wait, passes := retry.Lasts(err); passes && task.Attempt < maxPardons {
		s.tasks.Go(func() {
			if retry.Sleep(s.ctx, wait) {
				s.post(func() { s.forgive(task.ID) })
			}
		})
	}
}
