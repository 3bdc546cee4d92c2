package match

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// FindIdle returns one of a group's machines that has no task at all, or "". It takes the preferred one if it can, and
// otherwise the one that Place gives out last, which is the most likely to stay idle.
func (m *Matcher) FindIdle(g *Group, preferred types.MachineID) (found types.MachineID) {
	for _, x := range g.machines {
		if x.isOpen() && x.Used == (types.Room{}) && (found == "" || found != preferred) {
			found = x.ID
		}
	}
	return found
}

// PlaceAlone places a task on a machine that FindIdle has returned, and keeps all later tasks off that machine.
func (m *Matcher) PlaceAlone(g *Group, id types.MachineID) *Placement {
	p, to := &Placement{group: g}, g.machines[slices.IndexFunc(g.machines, func(x *machine) bool { return x.ID == id })]
	m.put(p, to)
	m.update(to, func() { to.reserved = true })
	return p
}
