package planner

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestRefusalsAndGrowthLeaveWhatARestartWouldRebuild(t *testing.T) {
	for seed := range 15 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t, seed)
			w.resources.MemoryBytes = 1 << 30
			w.files["c000"] = w.newFile()
			for _, s := range []*stored{w.steady, w.rebuilt} {
				s.settings.Memory = map[types.Pool]spec.MemoryRetry{"p": {Multiplier: 2, Max: 8 << 30}}
				s.Planner = New(s.settings)
			}
			var open []*types.Task
			for round := range 30 {
				w.now = w.now.Add(pick(w, time.Minute, time.Hour, 5*time.Hour))
				w.moveHistory()
				for range pick(w, 0, 0, 0, 0, 0, 0, 1, 7) {
					w.request()
				}
				if w.chance(0.3) {
					w.restart()
				}
				free := filter(w.machines, func(types.Machine) bool { return w.chance(0.6) })
				w.checkExplanations(w.steady.Planner)
				for _, s := range w.steady.Plan(w.now, free, nil) {
					open = append(open, s.Task)
				}
				w.rebuilt.Plan(w.now, free, nil)
				open = slices.DeleteFunc(open, w.endOrRefuse)
				assert.Equal(t, fmt.Sprint("round ", round), w.rebuilt.state(), w.steady.state())
				assert.Equal(t, "sizes", w.rebuilt.sizes, w.steady.sizes)
				for _, c := range w.window {
					ids := []types.CommitID{c.ID}
					assert.Equal(t, "the grid", fmt.Sprintf("%+v", w.rebuilt.Rows(testRepo, ids)), fmt.Sprintf("%+v", w.steady.Rows(testRepo, ids)))
				}
			}
		})
	}
}

// endOrRefuse may end a task, and reports whether it did. Like a quota, it refuses a task only in the round that chose it.
func (w *world) endOrRefuse(task *types.Task) (ended bool) {
	result := types.TaskResult{Status: types.TaskSuccess, PeakMemoryBytes: 1 << 20}
	switch {
	case task.Created.Equal(w.now) && w.chance(0.35):
		result = types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonQuota}
	case w.chance(0.2):
		return false
	case w.chance(0.15):
		result = types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory}
	case w.broken[task.Commit][task.Name]:
		result = types.TaskResult{Status: types.TaskFailure}
	}
	w.steady.Update(w.now, task.ID, Report{TaskResult: result})
	w.rebuilt.Update(w.now, task.ID, Report{TaskResult: result})
	return true
}
