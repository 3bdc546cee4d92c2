package pools

import (
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func machine(id types.MachineID, cpus int64, dimensions ...types.Dimension) types.Machine {
	return types.Machine{ID: id, Dimensions: append(dimensions, "pool:p"), Capacity: types.Room{Resources: types.Resources{MilliCPU: cpus * 1000}}}
}

func TestEqualRequirementsShareAShapeUntilItIsDropped(t *testing.T) {
	r := New(nil)
	shape := r.Shape(types.Dimensions{"pool:p", "os:a"}, types.Resources{})
	larger := r.Shape(types.Dimensions{"pool:p", "os:a"}, types.Resources{MilliCPU: 1})
	assert.Equal(t, "in another order", r.Shape(types.Dimensions{"os:a", "pool:p"}, types.Resources{}) == shape, true)
	assert.Equal(t, "with other resources", larger == shape, false)
	r.KeepShapes(map[*Shape]bool{larger: true})
	assert.Equal(t, "what is left", slices.Equal(slices.Collect(r.Shapes()), []*Shape{larger}), true)
}

func TestObstacles(t *testing.T) {
	r := New([]types.Pool{"p", "empty", "refusing", "unlisted"})
	r.SetMachines("p", []types.Machine{machine("far", 2), machine("near", 2, "os:a")}, "")
	r.SetMachines("empty", nil, "")
	r.SetMachines("refusing", nil, "no access")
	for _, c := range []struct {
		dimensions types.Dimensions
		milliCPU   int64
		want       Obstacle
	}{
		{types.Dimensions{"pool:p", "os:a|b"}, 2000, Obstacle{}},
		{types.Dimensions{"pool:unlisted"}, 0, Obstacle{}},
		{types.Dimensions{"pool:p", "os:a", "gpu:x"}, 0, Obstacle{"no machine has its dimensions: the nearest, near, lacks gpu:x", "near", types.Dimensions{"gpu:x"}}},
		{types.Dimensions{"pool:p", "os:a"}, 2500, Obstacle{"no machine is large enough: the task asks for 2.5 cpu, and near has 2 cpu", "near", nil}},
		{types.Dimensions{"pool:empty"}, 0, Obstacle{Cause: `pool "empty" has no machines`}},
		{types.Dimensions{"pool:refusing"}, 0, Obstacle{Cause: "no access"}},
		{types.Dimensions{"pool:q"}, 0, Obstacle{Cause: `no machine has pool:q: there is no such pool (the pools are ["p" "empty" "refusing" "unlisted"])`}},
	} {
		assert.Equal(t, c.dimensions.String(), r.Shape(c.dimensions, types.Resources{MilliCPU: c.milliCPU}).Obstacle(), c.want)
	}
}

func TestSetMachinesSaysHowMuchHasChanged(t *testing.T) {
	r := New(nil)
	shape := r.Shape(types.Dimensions{"pool:p", "os:a"}, types.Resources{})
	busy := machine("m", 2, "os:a")
	busy.Used.Slots = 1
	var got []Change
	for _, m := range []types.Machine{machine("m", 2, "os:a"), busy, machine("m", 4, "os:a"), machine("m", 4, "os:b")} {
		got = append(got, r.SetMachines("p", []types.Machine{m}, ""))
	}
	assert.Equal(t, "changes", got, []Change{MachinesChanged, Unchanged, MachinesChanged, ObstaclesChanged})
	assert.Equal(t, "whether the shape can run", shape.CanRun(), false)
}

func TestAGate(t *testing.T) {
	r := New(nil)
	p := r.Pool("p")
	ask := func() (answers []Admission) {
		for size := range int64(3) {
			answers = append(answers, p.Admit(types.Resources{MilliCPU: size}))
		}
		return answers
	}
	p.SetGate(Gate{
		Room:    1,
		Admits:  func(size types.Resources) bool { return size.MilliCPU == 0 },
		Starves: func(size types.Resources) bool { return size.MilliCPU == 2 },
	})
	assert.Equal(t, "with room", ask(), []Admission{Admitted, ShapeWaits, PoolWaits})
	p.PassGate()
	assert.Equal(t, "without room", ask(), []Admission{PoolWaits, PoolWaits, PoolWaits})
	r.RemoveGates()
	assert.Equal(t, "without a gate", ask(), []Admission{Admitted, Admitted, Admitted})
}

func TestAMemoryCapExpires(t *testing.T) {
	r := New(nil)
	r.Pool("p").CapMemory(8, time.Unix(10, 0))
	assert.Equal(t, "lifted at its end", r.LiftMemoryCaps(time.Unix(10, 0)), false)
	assert.Equal(t, "lifted after it", r.LiftMemoryCaps(time.Unix(11, 0)), true)
	assert.Equal(t, "the cap", r.Pool("p").MemoryCap(), 0)
}
