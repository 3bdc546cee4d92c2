package loop

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/planner"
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

func TestWhyTellsWhenFailedInputsAreTriedAgain(t *testing.T) {
	const tasks = `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}`
	withFakeClock(t, "a", tasks, func(t *testing.T, f *fixture, _ *remote) {
		f.source.inputs = func(types.CommitID, spec.Inputs) error { return retry.PermanentFor(errAway, 10*time.Minute) }
		f.serveFor(2*time.Hour, func(d *Requests) {
			key := types.TaskKey{RepoState: types.RepoState{Repo: "repo", Commit: "a"}, Name: "test"}
			chain := assert.Must(d.ExplainTask(t.Context(), key))
			assert.Equal(t, "the dependant", chain[0].Summary, `It waits for its dependency "build".`)
			if x := chain[1]; x.State != planner.BackOff || !strings.HasSuffix(x.Summary, "The next try is in 9m59s.") {
				t.Errorf("before the first retry: %s: %s", x.State, x.Summary)
			}
			time.Sleep(time.Hour)
			assert.Equal(t, "after the last retry", assert.Must(d.ExplainTask(t.Context(), key))[1].State, planner.Failed)
		})
	})
}

func TestACanceledTaskStopsWaitingForAnEqualOne(t *testing.T) {
	withFakeClock(t, "ab", idempotentTask, func(t *testing.T, f *fixture, r *remote) {
		r.machines = 2
		f.serveFor(runTime/2, func(d *Requests) {
			waiting := map[string]types.CommitID{"test@a": "b", "test@b": "a"}[r.ran()]
			job := assert.Must(d.JobsAt(t.Context(), "repo", waiting))[0]
			_, stopped, err := d.Cancel(t.Context(), "me", job.ID, "")
			assert.Equal(t, "cancelling", []any{len(stopped), err}, []any{1, nil})
		})
		canceled := slices.ContainsFunc(f.tasks(), func(task *types.Task) bool { return task.Reason == types.ReasonCanceled })
		assert.Equal(t, "executions, and whether the waiting task has ended", []any{len(r.requests), canceled}, []any{1, true})
	})
}
