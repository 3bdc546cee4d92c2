package memorysize

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const gibibyte = 1 << 30

// fixture has one task that states 1 GiB, in a pool that doubles memory up to 8 GiB.
type fixture struct {
	*Sizes
	changes changeset.Set
	task    *spec.Task
}

func newFixture() *fixture {
	f := &fixture{task: plannertest.Task("test")}
	f.task.Resources.MemoryBytes = gibibyte
	f.Sizes = New(map[types.Pool]spec.MemoryRetry{"p": {Multiplier: 2, Max: 8 * gibibyte}}, pools.New(nil), &f.changes)
	return f
}

// size returns the gibibytes with which the task starts.
func (f *fixture) size() int64 { return f.Shape("repo", f.task).Resources().MemoryBytes / gibibyte }

// outcome returns the end of an attempt at the task's present size.
func (f *fixture) outcome(result types.TaskResult) Outcome {
	task := &types.Task{Resources: f.Shape("repo", f.task).Resources(), TaskResult: result}
	task.Repo = "repo"
	return Outcome{Task: task, Definition: f.task, Recent: true}
}

func (f *fixture) runOutOfMemory() *types.Task {
	o := f.outcome(types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory, Detail: "killed"})
	f.Learn(o)
	return o.Task
}

// growTo makes the task run out of memory until it passes at a size.
func (f *fixture) growTo(gibibytes int64) {
	for f.size() < gibibytes {
		f.runOutOfMemory()
	}
	o := f.outcome(types.TaskResult{Status: types.TaskSuccess})
	o.AfterOutOfMemory = true
	f.Learn(o)
}

func TestATaskGrowsToTheLimitAndThenGoesBackToWhatWorked(t *testing.T) {
	f := newFixture()
	f.growTo(2)
	assert.Equal(t, "stored", f.changes.Take().Sizes, types.Sizes{"repo\ntest\n1073741824": {MemoryBytes: 2 * gibibyte, Worked: 2 * gibibyte}})
	var got []string
	for range 3 {
		task := f.runOutOfMemory()
		got = append(got, fmt.Sprint(task.Status, ", ", task.Detail, ", then ", f.size()))
	}
	assert.Equal(t, "attempts", got, []string{
		"MISHAP, killed; 2.0 GiB was too little, so it is tried again with 4.0 GiB, then 4",
		"MISHAP, killed; 4.0 GiB was too little, so it is tried again with 8.0 GiB, then 8",
		"FAILURE, killed; 8.0 GiB was too little, and is the most that its pool's memory_retry allows, then 2",
	})
}

func TestThePoolLimitsASizeOnlyForAsLongAsItMust(t *testing.T) {
	f := newFixture()
	f.growTo(8)
	machine := types.Machine{Dimensions: f.task.Dimensions}
	machine.Capacity.MemoryBytes = 6 * gibibyte
	f.pools.SetMachines("p", []types.Machine{machine}, "")
	assert.Equal(t, "on a small machine", f.size(), 6)
	f.pools.Pool("p").CapMemory(3*gibibyte, plannertest.Now)
	assert.Equal(t, "under a cap", f.size(), 3)
	f.pools.Pool("p").CapMemory(1, plannertest.Now)
	assert.Equal(t, "under a cap below what it states", f.size(), 1)
	f.pools.LiftMemoryCaps(plannertest.Now.Add(time.Second))
	assert.Equal(t, "after the cap", f.size(), 6)
}

func TestATaskShrinksAfterFiveLowPeaksInARow(t *testing.T) {
	// Each letter is a pass: l has a low peak, h a high one, o a low one at an old commit, and p a low one in a partial run.
	for passes, want := range map[string]int64{"llll": 4, "lllll": 2, "llllhllll": 4, "llllo": 4, "llllol": 2, "llllp": 4, "llllllllll": 1} {
		f := newFixture()
		f.growTo(4)
		for _, pass := range passes {
			o := f.outcome(types.TaskResult{Status: types.TaskSuccess, PeakMemoryBytes: gibibyte / 2})
			o.Recent = pass != 'o'
			if pass == 'h' {
				o.PeakMemoryBytes = 2 * gibibyte
			}
			if pass == 'p' {
				o.OnlyTests = []types.SelectedTest{{Name: "A", Selector: "A"}}
			}
			f.Learn(o)
		}
		assert.Equal(t, passes, f.size(), want)
	}
}

func TestASuspicionMakesATaskGrowButNeverFail(t *testing.T) {
	f := newFixture()
	var got []string
	for range 4 {
		o := f.outcome(types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonMachineFailed, MaybeOutOfMemory: true})
		f.Learn(o)
		got = append(got, fmt.Sprintf("%s %s, then %d", o.Status, o.Reason, f.size()))
	}
	assert.Equal(t, "the attempts", got, []string{
		"MISHAP out_of_memory, then 2", "MISHAP out_of_memory, then 4", "MISHAP out_of_memory, then 8", "MISHAP machine_failed, then 8",
	})
}

func TestATryJobTeachesNothing(t *testing.T) {
	f := newFixture()
	o := f.outcome(types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory})
	o.Patch.Issue = "1"
	assert.Equal(t, "resized", f.Learn(o), false)
	assert.Equal(t, "the size", f.size(), 1)
	assert.Equal(t, "the try job's own next size", f.ShapeAfter(f.task, gibibyte).Resources().MemoryBytes, 2*gibibyte)
}
