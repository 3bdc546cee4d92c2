package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/types"
)

func room(cpus, gibibytes int64) types.Room {
	return types.Room{Resources: types.Resources{MilliCPU: cpus * 1000, MemoryBytes: gibibytes << 30}}
}

// In Skia only the compile starts, on the one machine with a GPU.
func TestDefectAGeneralTaskLeavesTheSpecialMachine(t *testing.T) {
	s := tell(t, skiaRules, `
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
	s := tell(t, skiaRules, `tasks: {test: {command: x, dimensions: ["os:a|b"]}}`)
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
		s := tell(t, skiaRules, tasks)
		s.push(20, 0)
		free := machines(1)
		free[0].Capacity = room(4, 8)
		expect(t, tasks, len(s.begin(free)), want)
	}
}

func TestPitfallALargeTaskIsNotStarvedBySmallOnes(t *testing.T) {
	const small = "  small: {command: x, resources: {cpu: 1, memory: 1Gi}}\n"
	s := tell(t, skiaRules, "tasks:\n"+small)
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

// canAllRun tries every assignment.
func canAllRun(tasks []*shape, free []types.Machine) bool {
	if len(tasks) == 0 {
		return true
	}
	for i := range free {
		if m, t := &free[i], tasks[0]; len(m.Dimensions.Lacks(t.dimensions)) == 0 && m.Holds(t.key.resources) > 0 {
			m.Take(t.key.resources)
			ok := canAllRun(tasks[1:], free)
			m.Release(t.key.resources)
			if ok {
				return true
			}
		}
	}
	return false
}

func TestMatcherAgainstBruteForce(t *testing.T) {
	for seed := range uint64(2000) {
		random, packs := rand.New(rand.NewPCG(seed, 3)), seed%2 == 1
		dimensions := func(chance float64) (all types.Dimensions) {
			for _, d := range []types.Dimension{"a:1", "b:1", "c:1", "d:1"} {
				if random.Float64() < chance {
					all = append(all, d)
				}
			}
			return all
		}
		var free []types.Machine
		for i := range 1 + random.IntN(4) {
			m := types.Machine{ID: types.MachineID(fmt.Sprint(i)), Dimensions: dimensions(0.6), Capacity: types.Room{Slots: random.Int64N(3)}}
			if packs {
				m.Capacity = room(1+random.Int64N(4), 4)
			}
			free = append(free, m)
		}
		m := newMatcher(free)
		var placed []*shape
		var placements []*placement
		for range 8 {
			s := newShape(dimensions(0.25), room(random.Int64N(3), random.Int64N(3)).Resources)
			fitsAsIs := slices.ContainsFunc(m.groupOf(s).machines, func(x *machine) bool { return x.Holds(s.key.resources) > 0 })
			at := m.place(m.groupOf(s))
			// Packing by resources is NP-hard, so there the matcher need only use plain room.
			if at == nil && (fitsAsIs || !packs && canAllRun(append(slices.Clone(placed), s), free)) {
				t.Fatalf("seed %d: a task that can run was refused", seed)
			}
			if at != nil {
				placed, placements = append(placed, s), append(placements, at)
			}
		}
		for i, at := range placements {
			to := &free[slices.IndexFunc(free, func(x types.Machine) bool { return x.ID == at.machine.ID })]
			if len(to.Dimensions.Lacks(placed[i].dimensions)) > 0 || to.Holds(placed[i].key.resources) == 0 {
				t.Fatalf("seed %d: machine %s cannot run task %d", seed, to.ID, i)
			}
			to.Take(placed[i].key.resources)
		}
	}
}
