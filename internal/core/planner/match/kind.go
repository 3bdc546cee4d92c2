package match

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Kinds returns the kinds of the free machines, each once. Machines are of one
// kind if they have the same dimensions, apart from their id.
func (m *Matcher) Kinds() (kinds []types.MachineKind) {
	seen := map[types.MachineKind]bool{}
	for _, x := range m.machines {
		if kind := m.kindOf(x); !seen[kind] {
			seen[kind] = true
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// KindOf returns the kind of the machine that a task is placed on at present.
func (m *Matcher) KindOf(p *Placement) types.MachineKind { return m.kindOf(p.machine) }

// HasRoomOnKind reports whether a group has a machine of some kind with any room left.
func (m *Matcher) HasRoomOnKind(g *Group, kind types.MachineKind) bool {
	return slices.ContainsFunc(g.machines, func(x *machine) bool { return m.isOpenOfKind(x, kind) })
}

// PlaceOnKind places a task on a machine of some kind, without moving any other
// task. If none has enough room, it reserves one of them and returns nil.
func (m *Matcher) PlaceOnKind(g *Group, kind types.MachineKind) *Placement {
	var tooFull []*machine
	for _, x := range g.machines {
		if !m.isOpenOfKind(x, kind) {
			continue
		}
		if x.Holds(g.resources) > 0 {
			p := &Placement{group: g}
			m.put(p, x)
			return p
		}
		tooFull = append(tooFull, x)
	}
	m.reserveOneOf(tooFull)
	return nil
}

func (m *Matcher) isOpenOfKind(x *machine, kind types.MachineKind) bool {
	return x.isOpen() && m.kindOf(x) == kind
}

// kindOf works out a machine's kind when it is first needed. Neighbours in the
// list are mostly of one kind, so it tries the last answer before it builds a string.
func (m *Matcher) kindOf(x *machine) types.MachineKind {
	if x.kind != "" {
		return x.kind
	}
	isID := func(d types.Dimension) bool { return strings.HasPrefix(string(d), "id:") }
	alike := func(a, b types.Dimension) bool { return a == b || isID(a) && isID(b) }
	if last := m.lastKinded; last != nil && slices.EqualFunc(last.Dimensions, x.Dimensions, alike) {
		x.kind = last.kind
	} else {
		x.kind = types.MachineKind(slices.DeleteFunc(slices.Clone(x.Dimensions), isID).String())
	}
	m.lastKinded = x
	return x.kind
}
