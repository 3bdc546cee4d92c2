package loop

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop/refusals"
	"github.com/scheduler/scheduler/internal/engine/loop/running"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// checkingRemote is a remote that can say, without being triggered, whether it would accept a request.
type checkingRemote struct{ findingRemote }

func (j checkingRemote) CheckRequest(ctx context.Context, _ *types.TaskRequest) error {
	return j.before(ctx, "CheckRequest")
}

// refuseFor has some methods refused for a while from now.
func refuseFor(while time.Duration, methods ...string) func(context.Context, string) error {
	until := time.Now().Add(while)
	return func(_ context.Context, method string) error {
		if slices.Contains(methods, method) && time.Now().Before(until) {
			return types.ErrRejected
		}
		return nil
	}
}

func TestARefusedTaskIsHeldBackUntilItWouldBeTaken(t *testing.T) {
	const day = 24 * time.Hour
	withFakeClock(t, "abcdef", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.Pools[0].Executor, f.config.Pools[0].PollInterval = checkingRemote{findingRemote{r}}, time.Minute
		r.machines, r.before = 2, refuseFor(day, "TriggerTask", "CheckRequest")
		f.serve()
		time.Sleep(day - time.Second)
		assert.Equal(t, "attempts: those of the first round", len(f.tasks()), 2)
		assert.Equal(t, "the metric", f.metric("refused_tasks"), "1")
		time.Sleep(refusals.RecheckPolicy().Max + time.Hour)
		assert.Equal(t, "the metric at the end", f.metric("refused_tasks"), "0")
		assert.Equal(t, "executions", r.ran(), "test@a test@b test@c test@d test@e test@f")
		for _, job := range assert.Must(f.db.Jobs(t.Context(), db.JobQuery{})) {
			assert.Equal(t, "job", job.Status, types.JobSuccess)
		}
	})
}

func TestAnExecutorThatCannotJudgeGetsAnotherAttemptSeldom(t *testing.T) {
	withFakeClock(t, "abc", oneTask, func(t *testing.T, f *fixture, r *remote) {
		r.before = refuseFor(2*time.Hour, "TriggerTask")
		f.serve()
		time.Sleep(3 * time.Hour)
		assert.Equal(t, "executions", r.ran(), "test@a test@b test@c")
		if refused := len(f.tasks()) - 3; refused < 2 || refused > 8 {
			t.Errorf("%d attempts were refused in two hours", refused)
		}
	})
}

func TestARefusalAfterALostReplyIsNotBelieved(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(_ *testing.T, f *fixture, r *remote) {
		refuse := refuseFor(time.Minute, "TriggerTask", "FindTask")
		f.config.Pools[0].Executor, r.after = findingRemote{r}, first(1, "TriggerTask", fail)
		r.before = func(ctx context.Context, method string) error {
			if r.ran() == "" {
				return nil
			}
			return refuse(ctx, method)
		}
		f.run()
		f.expectStored("test@a SUCCESS exit")
	})
}

func TestATaskThatCannotBeReadEndsInTheEnd(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(_ *testing.T, f *fixture, r *remote) {
		r.before = refuseFor(running.MaxDenial+time.Minute, "GetTaskResult")
		f.run()
		f.expectStored("test@a MISHAP machine_lost", "test@a SUCCESS exit")
	})
}

type listed struct{ *remote }

func (l listed) GetAllMachines(ctx context.Context, _ types.Pool) ([]types.Machine, error) {
	return serve(ctx, l.remote, "GetAllMachines", func() ([]types.Machine, error) {
		return []types.Machine{{ID: "m0", Dimensions: types.Dimensions{"pool:p"}}}, nil
	})
}

func TestAPoolThatWasRefusedIsUsedFromTheNextPoll(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.Pools[0].Executor, f.config.Pools[0].ListInterval = listed{r}, 10*time.Second
		r.before = refuseFor(time.Second, "GetAllMachines", "GetFreeMachines")
		f.serve()
		time.Sleep(30 * time.Second)
		assert.Equal(t, "executions", r.ran(), "test@a")
	})
}

func TestInputsThatFailForAWhileAreTriedAgainAFewTimes(t *testing.T) {
	const failed = "test@a MISHAP setup_failed"
	for failures, want := range map[int32][]string{1: {failed, "test@a SUCCESS exit"}, always: slices.Repeat([]string{failed}, 1+refusals.MaxLateRetries)} {
		withFakeClock(t, "a", oneTask, func(_ *testing.T, f *fixture, _ *remote) {
			var tries atomic.Int32
			f.source.inputs = func(types.CommitID, spec.Inputs) error {
				if tries.Add(1) <= failures {
					return retry.PermanentFor(errAway, 10*time.Minute)
				}
				return nil
			}
			f.serve()
			time.Sleep(9 * time.Minute)
			f.expectStored(failed)
			time.Sleep(2 * time.Hour)
			f.expectStored(want...)
		})
	}
}
