package loop

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/check"
	"github.com/scheduler/scheduler/types"
)

// instant is an executor with 1,000 slots, whose tasks pass as they are triggered.
type instant struct{ types.TaskExecutor }

func (instant) GetFreeMachines(context.Context, types.Pool) ([]types.Machine, error) {
	return []types.Machine{{ID: "m", Dimensions: types.Dimensions{"pool:p"}, Capacity: types.Room{Slots: 1000}}}, nil
}

func (instant) GetPendingTasks(context.Context, types.Pool) ([]types.PendingTask, error) {
	return nil, nil
}

func (instant) TriggerTask(_ context.Context, r *types.TaskRequest) (types.TaskResult, error) {
	return types.TaskResult{ExecutorID: types.ExecutorTaskID(r.ID), Status: types.TaskSuccess, Reason: types.ReasonExit}, nil
}

func BenchmarkAnExecutorThatDoesNothing(b *testing.B) {
	const tasks, commits = 1000, "abcdefghijklmnopqrstuvwxyzABCD"
	var file strings.Builder
	for i := range tasks {
		fmt.Fprintf(&file, "  t%d: {command: x}\n", i)
	}
	for b.Loop() {
		f := newFixture(b, commits, "tasks:\n"+file.String())
		f.addPool("p", instant{})
		check.Must(f.newLoop().Run(b.Context()))
		b.StopTimer()
		check.Equal(b, "passes", len(check.Must(f.db.Tasks(b.Context(), db.TaskQuery{Status: types.TaskSuccess}))), tasks*len(commits))
		b.StartTimer()
	}
	b.ReportMetric(float64(b.N*tasks*len(commits))/b.Elapsed().Seconds(), "tasks/s")
}
