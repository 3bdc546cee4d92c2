package planner

import (
	"slices"
	"testing"

	"github.com/scheduler/scheduler/types"
)

func room(cpus, gibibytes int64) types.Room {
	return types.Room{Resources: types.Resources{MilliCPU: cpus * 1000, MemoryBytes: gibibytes << 30}}
}

// Skia's scheduler has a defect here: only the compile starts, on the one machine with a GPU.
func TestDefectAGeneralTaskLeavesTheSpecialMachine(t *testing.T) {
	s := newFixture(t, skiaRules, `
tasks:
  compile: {command: x, dimensions: ["os:Linux"]}
  gputest: {command: x, dimensions: ["os:Linux", "gpu:x"]}
jobs: {compile: {tasks: [compile], priority: 1}, gputest: {tasks: [gputest]}}`)
	s.push(1, 0)
	tasks := s.begin([]types.Machine{
		{ID: "a", Dimensions: types.Dimensions{"pool:p", "os:Linux", "gpu:x"}},
		{ID: "b", Dimensions: types.Dimensions{"pool:p", "os:Linux", "disk:ssd"}},
	})
	s.expectRuns(tasks, "compile@c1 gputest@c1")
	expect(t, "machines", []types.MachineID{tasks[0].Machine, tasks[1].Machine}, []types.MachineID{"b", "a"})
}

func TestPendingTasksCountAgainstFreeMachines(t *testing.T) {
	s := newFixture(t, skiaRules, `tasks: {test: {command: x, dimensions: ["os:a|b"]}}`)
	s.push(9, 0)
	free := slices.Concat(machines(2, "os:a"), machines(2, "os:b"), machines(1, "os:c"))
	pending := []types.PendingTask{
		{Dimensions: types.Dimensions{"pool:p"}}, // moves to os:c
		{Dimensions: types.Dimensions{"pool:p", "os:a"}},
		{Dimensions: types.Dimensions{"pool:p", "os:nowhere"}},
	}
	expect(t, "tasks", len(s.Plan(s.now, free, pending)), 3)
}

func TestAMachineWithResourcesHoldsSeveralTasks(t *testing.T) {
	for tasks, want := range map[string]int{
		`tasks: {t: {command: x, resources: {cpu: 500m}}}`:           8,
		`tasks: {t: {command: x, resources: {cpu: 1, memory: 3Gi}}}`: 2,
		`tasks: {t: {command: x}}`:                                   1,
		`tasks: {t: {command: x, resources: {cpu: 5}}}`:              0,
	} {
		s := newFixture(t, skiaRules, tasks)
		s.push(20, 0)
		free := machines(1)
		free[0].Capacity = room(4, 8)
		expect(t, tasks, len(s.begin(free)), want)
	}
}

func TestPitfallALargeTaskIsNotStarvedBySmallOnes(t *testing.T) {
	const small = "  small: {command: x, resources: {cpu: 1, memory: 1Gi}}\n"
	s := newFixture(t, skiaRules, "tasks:\n"+small)
	s.push(200, 0)
	machine := machines(1)
	machine[0].Capacity = room(16, 8)
	var running []*types.Task
	fill := func() {
		for _, task := range s.begin(machine) {
			machine[0].Take(task.Resources)
			running = append(running, task)
		}
	}
	fill()
	expect(t, "small tasks at once", len(running), 8)
	s.define("tasks:\n" + small + "  large: {command: x, resources: {cpu: 1, memory: 8Gi}}\n")
	s.push(1, 0)
	s.ask(types.JobForced, "large", s.head)
	for range 8 {
		machine[0].Release(running[0].Resources)
		s.finish(running[0])
		running = running[1:]
		fill()
	}
	s.expectRuns(running, "large@c201")
}
