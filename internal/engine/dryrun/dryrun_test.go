package dryrun

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/types"
)

func TestATaskHoldsItsMachineForAWhileAndThenPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Without a machine, the real executor ends at once what it is given.
		actual := fleet.New(fleet.Options{Dir: t.TempDir()})
		earlier := assert.Must(actual.TriggerTask(t.Context(), &types.TaskRequest{ID: "earlier"})).ExecutorID
		e, dimensions := New(actual, slog.New(slog.DiscardHandler)), types.Dimensions{"pool:p"}
		id := assert.Must(e.TriggerTask(t.Context(), &types.TaskRequest{ID: "new", Dimensions: dimensions})).ExecutorID
		expect := func(status types.TaskStatus, pending ...types.PendingTask) {
			t.Helper()
			assert.Equal(t, "statuses", assert.Must(e.GetTaskCompletionStatuses(t.Context(), []types.ExecutorTaskID{earlier, id, "new"})),
				[]types.TaskStatus{types.TaskMishap, status, types.TaskUnknown})
			assert.Equal(t, "result", assert.Must(e.GetTaskResult(t.Context(), id)).Status, status)
			assert.Equal(t, "pending", assert.Must(e.GetPendingTasks(t.Context(), "p")), pending)
		}
		expect(types.TaskPending, types.PendingTask{ID: "new", Dimensions: dimensions})
		time.Sleep(holdTime)
		expect(types.TaskSuccess)
	})
}
