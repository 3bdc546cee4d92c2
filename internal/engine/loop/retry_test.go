package loop

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const idempotentTask = `tasks: {test: {command: x, idempotent: true}}`

func TestAHeadThatWasGivenUpTurnsGreenByItself(t *testing.T) {
	withFakeClock(t, "a", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.UntilIdle, f.config.Planner.LateRetries = false, true
		r.result = func(request *types.TaskRequest, result *types.TaskResult) {
			if slices.Index(r.requests, request) < 5 {
				result.Status, result.Reason = types.TaskMishap, types.ReasonMachineFailed
			}
		}
		assert.Equal(t, "job", f.runFor(10 * time.Minute).HeadJobs[0].Status, types.JobSuccess)
		tasks := f.tasks()
		slices.SortFunc(tasks, func(a, b *types.Task) int { return a.Attempt - b.Attempt })
		var waits []time.Duration
		for i, task := range tasks[1:] {
			waits = append(waits, task.Created.Sub(tasks[i].Finished).Truncate(5*time.Second))
		}
		assert.Equal(t, "waits", fmt.Sprint(waits), "[0s 0s 15s 30s 1m0s]")
	})
}

func TestAHeadOutlastsALongFailureOfItsInputs(t *testing.T) {
	withFakeClock(t, "ab", oneTask, func(t *testing.T, f *fixture, r *remote) {
		f.config.UntilIdle, f.config.Planner.LateRetries = false, true
		mended := time.Now().Add(time.Hour)
		f.source.inputs = func(types.CommitID, spec.Inputs) error {
			if time.Now().Before(mended) {
				return retry.PermanentFor(errAway, time.Minute)
			}
			return nil
		}
		f.runFor(70 * time.Minute)
		assert.Equal(t, "executions", r.ran(), "test@b")
	})
}

func TestTasksThatWaitForAnEqualOneLeaveTheirMachinesToOthers(t *testing.T) {
	const tasks = `{tasks: {same: {command: x, idempotent: true}, other: {command: x}},
		jobs: {same: {tasks: [same], priority: 1}, other: {tasks: [other], priority: 0.001}}}`
	withFakeClock(t, "abc", tasks, func(t *testing.T, f *fixture, r *remote) {
		r.machines = 3
		f.runFor(runTime / 2)
		var started []types.TaskName
		for _, request := range r.requests {
			started = append(started, request.Name)
		}
		slices.Sort(started)
		assert.Equal(t, "started", started, []types.TaskName{"other", "other", "same"})
		f.run()
		assert.Equal(t, "executions, with a restart", len(r.requests), 4)
	})
}

func TestTasksThatWaitedForAnEqualOneInVainGoBackToThePlanner(t *testing.T) {
	withFakeClock(t, "abcdef", idempotentTask, func(t *testing.T, f *fixture, r *remote) {
		r.machines, r.result = 3, failFrom("a")
		culprits := f.run().Culprits
		assert.Equal(t, "culprits, and most tasks at once", []int{len(culprits), r.maxAtOnce}, []int{1, 3})
		assert.Equal(t, "attempts that count, and withdrawn ones", []int{len(f.tasks()), len(f.ends) - len(f.tasks())}, []int{len(r.requests), 5})
	})
}

func TestAnEqualTaskTakesOverFromOneThatHasAMishap(t *testing.T) {
	withFakeClock(t, "abcdef", idempotentTask, func(t *testing.T, f *fixture, r *remote) {
		r.machines = 3
		r.result = func(request *types.TaskRequest, result *types.TaskResult) {
			if request == r.requests[0] {
				result.Status, result.Reason = types.TaskMishap, types.ReasonMachineLost
			}
		}
		assert.Equal(t, "job", f.run().HeadJobs[0].Status, types.JobSuccess)
		assert.Equal(t, "executions", len(r.requests), 2)
	})
}
