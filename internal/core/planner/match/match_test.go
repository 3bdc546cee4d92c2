package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func room(cpus, gibibytes int64) types.Room {
	return types.Room{Resources: types.Resources{MilliCPU: cpus * 1000, MemoryBytes: gibibytes << 30}}
}

func machineWith(id types.MachineID, dimensions ...types.Dimension) types.Machine {
	return types.Machine{ID: id, Dimensions: dimensions}
}

func groupOf(m *Matcher, cpus int64, dimensions ...types.Dimension) *Group {
	return m.GroupOf(NewRequirements(dimensions, room(cpus, 0).Resources))
}

// machinesOf returns where some tasks are placed, with "-" for one that is not.
func machinesOf(placements ...*Placement) (ids []types.MachineID) {
	for _, p := range placements {
		if p == nil {
			ids = append(ids, "-")
		} else {
			ids = append(ids, p.Machine().ID)
		}
	}
	return ids
}

func TestATaskMovesEarlierOnesAlongAPathButPushesNoneOut(t *testing.T) {
	m := New([]types.Machine{machineWith("a", "os:a"), machineWith("b", "os:b"), machineWith("c", "os:c")})
	first, second := m.Place(groupOf(m, 0, "os:b|c")), m.Place(groupOf(m, 0, "os:a|b"))
	assert.Equal(t, "at first", machinesOf(first, second), []types.MachineID{"b", "a"})
	third, fourth := m.Place(groupOf(m, 0, "os:a")), m.Place(groupOf(m, 0, "os:b"))
	assert.Equal(t, "after two more", machinesOf(first, second, third, fourth), []types.MachineID{"c", "b", "a", "-"})
	assert.Equal(t, "room", m.HasRoom(), false)
}

func TestAPlainMachineIsUsedBeforeASpecialOne(t *testing.T) {
	m := New([]types.Machine{machineWith("gpu", "os:a", "gpu:x"), machineWith("plain", "os:a")})
	assert.Equal(t, "machine", machinesOf(m.Place(groupOf(m, 0, "os:a"))), []types.MachineID{"plain"})
}

func TestReserveClosesOnlyTheEmptiestMachine(t *testing.T) {
	m := New([]types.Machine{{ID: "a", Capacity: room(4, 0), Used: room(1, 0)}, {ID: "b", Capacity: room(4, 0), Used: room(3, 0)}})
	large, small := groupOf(m, 4), groupOf(m, 1)
	assert.Equal(t, "the large task", machinesOf(m.Place(large)), []types.MachineID{"-"})
	m.Reserve(large)
	m.Reserve(large)
	assert.Equal(t, "small tasks", machinesOf(m.Place(small), m.Place(small)), []types.MachineID{"b", "-"})
}

func TestMachinesThatDifferOnlyInTheirIDAreOfOneKind(t *testing.T) {
	m := New([]types.Machine{machineWith("1", "id:1", "os:a"), machineWith("2", "id:2", "os:b"), machineWith("3", "id:3", "os:a")})
	assert.Equal(t, "kinds", m.Kinds(), []types.MachineKind{"os:a", "os:b"})
	g := groupOf(m, 0)
	assert.Equal(t, "three tasks on one kind", machinesOf(m.PlaceOnKind(g, "os:a"), m.PlaceOnKind(g, "os:a"), m.PlaceOnKind(g, "os:a")), []types.MachineID{"1", "3", "-"})
	assert.Equal(t, "room on each", []bool{m.HasRoomOnKind(g, "os:a"), m.HasRoomOnKind(g, "os:b")}, []bool{false, true})
}

// canAllRun reports whether the machines can hold all the tasks at once, by trying every assignment.
func canAllRun(tasks []*Requirements, free []types.Machine) bool {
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
		m := New(free)
		var placed []*Requirements
		var placements []*Placement
		for range 8 {
			s := NewRequirements(dimensions(0.25), room(random.Int64N(3), random.Int64N(3)).Resources)
			fitsAsIs := slices.ContainsFunc(m.GroupOf(s).machines, func(x *machine) bool { return x.Holds(s.key.resources) > 0 })
			at := m.Place(m.GroupOf(s))
			// Packing by resources is NP-hard, so there the matcher need only use plain room.
			if at == nil && (fitsAsIs || !packs && canAllRun(append(slices.Clone(placed), s), free)) {
				t.Fatalf("seed %d: a task that can run was refused", seed)
			}
			if at != nil {
				placed = append(placed, s)
				placements = append(placements, at)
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
