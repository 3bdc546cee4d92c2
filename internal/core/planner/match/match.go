package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// matcher places one round's tasks on its free machines. A task that finds no
// room may move earlier ones to other machines, but never pushes one out.
type matcher struct {
	machines []*machine
	// having lists, for each dimension, the indexes of the machines with it.
	having map[types.Dimension][]int
	groups map[shapeKey]*group
	// open counts the machines that can take another task.
	open int
	// packs is set if some machine counts resources, not just tasks.
	packs bool
	visit int
}

type machine struct {
	types.Machine
	placed []*placement
	// reserved machines are left to drain for a large task.
	reserved bool
	// kind is empty until it is asked for.
	kind types.MachineKind
}

func (m *machine) isOpen() bool { return !m.reserved && m.HasRoom() }

// group is the machines on which tasks of one shape can run.
type group struct {
	resources types.Resources
	machines  []*machine
	// full counts the machines at the front that are known to have no room for one more.
	full  int
	visit int
}

// placement is where a task is to run. It may change until the round ends.
type placement struct {
	group   *group
	machine *machine
}

func newMatcher(free []types.Machine) *matcher {
	m := &matcher{having: make(map[types.Dimension][]int, len(free)), groups: map[shapeKey]*group{}, machines: make([]*machine, len(free))}
	all := make([]machine, len(free))
	for i := range free {
		all[i].Machine, m.machines[i] = free[i], &all[i]
	}
	// Plain machines come first, so that special ones stay free for later rounds.
	slices.SortFunc(m.machines, func(a, b *machine) int {
		return cmp.Or(cmp.Compare(len(a.Dimensions), len(b.Dimensions)), strings.Compare(string(a.ID), string(b.ID)))
	})
	for i, machine := range m.machines {
		for _, d := range machine.Dimensions {
			if list := m.having[d]; len(list) == 0 || list[len(list)-1] != i {
				m.having[d] = append(list, i)
			}
		}
		if machine.isOpen() {
			m.open++
		}
		m.packs = m.packs || machine.Capacity.Resources != types.Resources{}
	}
	return m
}

func (m *matcher) groupOf(s *shape) *group {
	if g := m.groups[s.key]; g != nil {
		return g
	}
	// Only the machines that have its rarest dimension are looked at.
	lists := make([][]int, len(s.alternatives))
	for i, alternatives := range s.alternatives {
		lists[i] = m.havingOneOf(alternatives)
	}
	slices.SortFunc(lists, func(a, b []int) int { return len(a) - len(b) })
	g := &group{resources: s.key.resources}
	consider := func(i int) {
		lacks := func(list []int) bool {
			if len(list) == len(m.machines) {
				return false
			}
			_, found := slices.BinarySearch(list, i)
			return !found
		}
		if m.machines[i].CanEverHold(g.resources) && !slices.ContainsFunc(lists[min(1, len(lists)):], lacks) {
			g.machines = append(g.machines, m.machines[i])
		}
	}
	if len(lists) > 0 {
		for _, i := range lists[0] {
			consider(i)
		}
	} else {
		for i := range m.machines {
			consider(i)
		}
	}
	m.groups[s.key] = g
	return g
}

func (m *matcher) havingOneOf(alternatives types.Dimensions) (indexes []int) {
	if len(alternatives) == 1 {
		return m.having[alternatives[0]]
	}
	for _, d := range alternatives {
		indexes = append(indexes, m.having[d]...)
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// place finds room for a task, or returns nil.
func (m *matcher) place(g *group) *placement {
	m.visit++
	p := &placement{group: g}
	if !m.settle(p) {
		return nil
	}
	return p
}

// settle puts a placement that has no machine on one, along an augmenting path if need be.
func (m *matcher) settle(p *placement) bool {
	g := p.group
	g.visit = m.visit
	for ; g.full < len(g.machines); g.full++ {
		if to := g.machines[g.full]; !to.reserved && to.Holds(g.resources) > 0 {
			m.put(p, to)
			return true
		}
	}
	for _, to := range g.machines {
		for i := 0; i < len(to.placed) && !to.reserved; i++ {
			other := to.placed[i]
			if other.group.visit == m.visit {
				continue
			}
			// Swap first, so that the room is not taken by a move further along the path.
			m.lift(other)
			if to.Holds(g.resources) > 0 {
				m.put(p, to)
				if m.settle(other) {
					m.reopen(other, p)
					return true
				}
				m.lift(p)
				// The failed path saw the machine with the wrong task on it.
				m.reopen(other, p)
			}
			m.put(other, to)
			last := len(to.placed) - 1
			copy(to.placed[i+1:], to.placed[i:last])
			to.placed[i] = other
		}
	}
	return false
}

// reopen has all groups look at their machines again, if swapping two tasks changed what is left on one.
func (m *matcher) reopen(a, b *placement) {
	if a.group.resources != b.group.resources && m.packs {
		for _, g := range m.groups {
			g.full = 0
		}
	}
}

func (m *matcher) put(p *placement, to *machine) {
	m.change(to, func() { to.Take(p.group.resources) })
	p.machine, to.placed = to, append(to.placed, p)
}

func (m *matcher) lift(p *placement) {
	from := p.machine
	m.change(from, func() { from.Release(p.group.resources) })
	p.machine, from.placed = nil, slices.DeleteFunc(from.placed, func(other *placement) bool { return other == p })
}

func (m *matcher) change(machine *machine, apply func()) {
	if machine.isOpen() {
		m.open--
	}
	apply()
	if machine.isOpen() {
		m.open++
	}
}

// reserve keeps lower-ranked tasks off the emptiest of the machines, so that a
// task which fits on none now will fit once that one has drained.
func (m *matcher) reserve(machines []*machine) {
	var emptiest *machine
	for _, x := range machines {
		if x.reserved {
			return
		}
		if x.HasRoom() && (emptiest == nil || load(x) < load(emptiest)) {
			emptiest = x
		}
	}
	if emptiest != nil {
		m.change(emptiest, func() { emptiest.reserved = true })
	}
}

// load is the largest used share of a machine's resources.
func load(m *machine) float64 {
	share := func(used, capacity int64) float64 {
		if capacity == 0 {
			return 0
		}
		return float64(used) / float64(capacity)
	}
	return max(share(m.Used.MilliCPU, m.Capacity.MilliCPU), share(m.Used.MemoryBytes, m.Capacity.MemoryBytes))
}
