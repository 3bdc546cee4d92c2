package planner

import (
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/types"
)

// longestStreak is how many try and forced tasks start in a row on a kind of
// machine before its best regular candidate gets a turn.
const longestStreak = 10

// round is one pass down the ranking.
type round struct {
	*Planner
	matcher *matcher
	// open are the shapes that may still find room.
	open []*shape
	// searchLimits caches how many of each pool's tasks may serve the search.
	searchLimits map[*pool]int
	// uncapped is set once nothing but the search can use the remaining machines.
	uncapped bool
	// lastKind is the machine whose kind was worked out last. The next is mostly of the same.
	lastKind *machine
	// owed are the kinds of free machine on which a regular candidate's turn has come.
	owed []types.MachineKind

	starts     []Start
	placements []*placement
}

// Plan gives each free machine the most valuable task that it can run. The
// pending tasks, which will take some of the machines, are placed first.
func (p *Planner) Plan(now time.Time, free []types.Machine, pending []types.PendingTask) []Start {
	p.now = now
	defer func() {
		for _, pool := range p.pools {
			pool.gate = nil
		}
	}()
	p.liftCaps()
	// A try job that has grown has a new shape only once it is ranked.
	p.refresh()
	r := &round{Planner: p, matcher: newMatcher(free), searchLimits: map[*pool]int{}}
	for _, t := range pending {
		if r.matcher.open > 0 {
			r.matcher.place(r.matcher.groupOf(newShape(t.Dimensions, t.Resources)))
		}
	}
	if r.matcher.open == 0 {
		return nil
	}
	for _, s := range p.shapes {
		if !s.pool.paused && len(r.matcher.groupOf(s).machines) > 0 {
			r.open = append(r.open, s)
			p.rescore(&s.queues[requestClass])
		}
	}
	if len(p.streaks) > 0 {
		for _, m := range r.matcher.machines {
			r.oweIfDue(r.kindOf(m))
		}
	}
	for more := true; more && r.matcher.open > 0; {
		more = r.step()
	}
	for i, start := range r.starts {
		start.Task.Machine = r.placements[i].machine.ID
	}
	return r.starts
}

// step starts a task or rules some out, and reports whether there is more to do.
func (r *round) step() bool {
	r.refresh()
	if len(r.owed) > 0 {
		kind := r.owed[0]
		r.owed = r.owed[1:]
		r.giveTurn(kind)
		return true
	}
	var best *candidate
	for _, s := range r.open {
		best = r.better(best, r.better(r.bestRegularOf(s), s.queues[requestClass].top()))
	}
	if best == nil {
		more := !r.uncapped
		r.uncapped = true
		return more
	}
	if !r.passes(best.shape()) {
		return true
	}
	g := r.matcher.groupOf(best.shape())
	if at := r.matcher.place(g); at != nil {
		r.begin(best, at)
	} else {
		r.matcher.reserve(g.machines)
		r.open = slices.DeleteFunc(r.open, func(s *shape) bool { return s == best.shape() })
	}
	return true
}

// bestRegularOf returns a shape's best candidate that serves no request.
func (r *round) bestRegularOf(s *shape) *candidate {
	search := s.queues[searchClass].top()
	if search != nil && !r.uncapped && s.pool.searching >= r.searchLimit(s) {
		search = nil
	}
	return r.better(s.queues[regularClass].top(), search)
}

// searchLimit is half of the tasks that the pool can hold, and at least one.
// The pool is measured in its smallest searching task.
func (r *round) searchLimit(s *shape) int {
	if limit, known := r.searchLimits[s.pool]; known {
		return limit
	}
	size, member := int64(s.pool.active), types.Dimension("pool:"+s.pool.name)
	for _, m := range r.matcher.machines {
		if s.pool.name != "" && !slices.Contains(m.Dimensions, member) {
			continue
		}
		var most int64
		for _, other := range r.open {
			if other.pool == s.pool && len(other.queues[searchClass]) > 0 {
				most = max(most, m.Holds(other.key.resources))
			}
		}
		size += most
	}
	r.searchLimits[s.pool] = max(1, int(size/2))
	return r.searchLimits[s.pool]
}

// giveTurn starts the best regular candidate that a kind of machine can run.
func (r *round) giveTurn(kind types.MachineKind) {
	ofKind := func(m *machine) bool { return !m.reserved && m.HasRoom() && r.kindOf(m) == kind }
	var best *candidate
	for _, s := range r.open {
		c := r.bestRegularOf(s)
		if c != nil && r.better(best, c) == c && slices.ContainsFunc(r.matcher.groupOf(s).machines, ofKind) {
			best = c
		}
	}
	if best == nil || !r.passes(best.shape()) {
		return
	}
	g := r.matcher.groupOf(best.shape())
	machines := slices.DeleteFunc(slices.Clone(g.machines), func(m *machine) bool { return !ofKind(m) })
	if i := slices.IndexFunc(machines, func(m *machine) bool { return m.Holds(g.resources) > 0 }); i >= 0 {
		at := &placement{group: g}
		r.matcher.put(at, machines[i])
		r.begin(best, at)
	} else {
		r.matcher.reserve(machines)
	}
}

func (r *round) begin(c *candidate, at *placement) {
	if gate := c.shape().pool.gate; gate != nil {
		gate.Room--
	}
	start := r.start(c)
	r.starts, r.placements = append(r.starts, start), append(r.placements, at)
	if c.class != requestClass && len(r.streaks) == 0 {
		return
	}
	kind, streak := r.kindOf(at.machine), 0
	if c.class == requestClass {
		streak = min(r.streaks[kind]+1, longestStreak)
	}
	if streak != r.streaks[kind] {
		r.attempts[start.Task.ID].turn = turn{kind, streak - r.streaks[kind]}
		r.setStreak(kind, streak)
		r.oweIfDue(kind)
	}
}

// turn is a change in the streak of a kind of machine.
type turn struct {
	kind   types.MachineKind
	change int
}

func (p *Planner) setStreak(kind types.MachineKind, streak int) {
	p.changes.streak(kind, streak)
	if p.streaks[kind] = streak; streak == 0 {
		delete(p.streaks, kind)
	}
}

func (r *round) oweIfDue(kind types.MachineKind) {
	if r.streaks[kind] >= longestStreak && !slices.Contains(r.owed, kind) {
		r.owed = append(r.owed, kind)
	}
}

func (r *round) kindOf(m *machine) types.MachineKind {
	if m.kind != "" {
		return m.kind
	}
	isID := func(d types.Dimension) bool { return strings.HasPrefix(string(d), "id:") }
	if last := r.lastKind; last != nil && slices.EqualFunc(last.Dimensions, m.Dimensions, func(a, b types.Dimension) bool { return a == b || isID(a) && isID(b) }) {
		m.kind = last.kind
	} else {
		m.kind = types.MachineKind(slices.DeleteFunc(slices.Clone(m.Dimensions), isID).String())
	}
	r.lastKind = m
	return m.kind
}
