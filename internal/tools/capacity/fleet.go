package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// fleet is the machines of one pool, or of several pools that share some machines.
type fleet struct {
	pools []types.Pool
	kinds []*kind
}

// kind is a group of machines for which the record shows the same dimensions and capacity.
type kind struct {
	dimensions types.Dimensions
	capacity   types.Room
	// count is the largest number of them that were present at one time.
	count int
}

// span is a period during which some amount, its weight, was in use.
type span struct {
	from, to time.Time
	weight   int64
}

// peak returns the highest sum of weights at any moment. Every span lasts at least an
// instant, and one that ends as another starts does not overlap it.
func peak(spans []span) (highest int64) {
	type step struct {
		at time.Time
		by int64
	}
	var steps []step
	for _, s := range spans {
		steps = append(steps, step{s.from, s.weight}, step{later(s.to, s.from.Add(1)), -s.weight})
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.by, b.by)) })
	var sum int64
	for _, s := range steps {
		sum += s.by
		highest = max(highest, sum)
	}
	return highest
}

// capacityOf returns the smallest capacity with which one machine can have had some runs.
func capacityOf(runs []*run) types.Room {
	// A run that states no CPU gets this extra weight, so that a peak shows whether it ever overlapped another.
	const heavy = math.MaxInt32
	var slots, cpu, unstated []span
	for _, r := range runs {
		slots = append(slots, span{r.Started, r.end, 1})
		cpu = append(cpu, span{r.Started, r.end, r.Resources.MilliCPU})
		if r.Resources.MilliCPU == 0 {
			unstated = append(unstated, span{r.Started, r.end, heavy})
		}
	}
	room := types.Room{Slots: peak(slots)}
	// On a machine that counts CPU, a task that states none runs alone. If one did not, the machine counts only slots.
	if room.Slots > 1 && peak(slices.Concat(slots, unstated)) <= heavy+1 {
		room.MilliCPU = peak(cpu)
	}
	return room
}

// dimensionsOf returns the dimensions that a run's machine is taken to have. For os:a|b it
// returns both, because the record does not say which one the machine had.
func (r *Record) dimensionsOf(one *run) types.Dimensions {
	all := types.Dimensions{types.Dimension("pool:" + one.Pool)}
	if t := r.commitOf(one.Task).task(one.Name); t != nil {
		for _, d := range t.Dimensions {
			all = append(all, d.Alternatives()...)
		}
	}
	return all
}

// host is the place where a run executed: one machine, or a whole elastic pool.
type host struct {
	machine types.MachineID
	elastic types.Pool
}

// runsByHost groups the recorded runs that took time. The hosts are in the order in which they are first met.
func (r *Record) runsByHost() (hosts []host, byHost map[host][]*run) {
	byHost = map[host][]*run{}
	for _, runs := range [][]run{r.runs, r.requests} {
		for i, one := range runs {
			if one.duration() == 0 {
				continue
			}
			h := host{machine: one.Machine}
			if r.Elastic[one.Pool] {
				h = host{elastic: one.Pool}
			}
			if byHost[h] == nil {
				hosts = append(hosts, h)
			}
			byHost[h] = append(byHost[h], &runs[i])
		}
	}
	return hosts, byHost
}

// inferKind returns the kind of machine that a host must have been, and the times for
// which one such machine was present. An elastic pool has one machine for each run. Any
// other host is one machine, from the start of its first run to the end of its last.
func (r *Record) inferKind(h host, runs []*run) (k *kind, present []span) {
	dimensions, whole := map[types.Dimension]bool{}, span{weight: 1}
	for _, one := range runs {
		for _, d := range r.dimensionsOf(one) {
			dimensions[d] = true
		}
		whole.from, whole.to = earlier(whole.from, one.Started), later(whole.to, one.end)
		present = append(present, span{one.Started, one.end, 1})
	}
	k = &kind{dimensions: slices.Sorted(maps.Keys(dimensions)), capacity: types.Room{Slots: 1}}
	if h.elastic != "" {
		return k, present
	}
	k.capacity = capacityOf(runs)
	return k, []span{whole}
}

// findFleets infers the machines from the recorded runs. It also sets the share of each of those runs.
func (r *Record) findFleets() (fleets []*fleet) {
	hosts, byHost := r.runsByHost()
	kinds, present := map[string]*kind{}, map[*kind][]span{}
	for _, h := range hosts {
		k, spans := r.inferKind(h, byHost[h])
		for _, one := range byHost[h] {
			one.share = shareOf(k.capacity, one.Resources)
		}
		key := fmt.Sprintf("%q %v", k.dimensions, k.capacity)
		if kinds[key] == nil {
			kinds[key] = k
			fleets = addKind(fleets, k)
		}
		present[kinds[key]] = append(present[kinds[key]], spans...)
	}
	for k, spans := range present {
		k.count = int(peak(spans))
	}
	slices.SortFunc(fleets, func(a, b *fleet) int { return slices.Compare(a.pools, b.pools) })
	return fleets
}

// shareOf returns the part of a machine that one task takes.
func shareOf(capacity types.Room, task types.Resources) float64 {
	return 1 / float64(max(1, (&types.Machine{Capacity: capacity}).Holds(task)))
}

// addKind adds a kind of machine. It merges all fleets that have one of its pools into one.
func addKind(fleets []*fleet, k *kind) []*fleet {
	joined := &fleet{}
	for _, d := range k.dimensions {
		if d.Key() == "pool" {
			joined.pools = append(joined.pools, types.Pool(d.Value()))
		}
	}
	var separate []*fleet
	for _, f := range fleets {
		if slices.ContainsFunc(f.pools, joined.has) {
			joined.pools = append(joined.pools, f.pools...)
			joined.kinds = append(joined.kinds, f.kinds...)
		} else {
			separate = append(separate, f)
		}
	}
	slices.Sort(joined.pools)
	joined.pools = slices.Compact(joined.pools)
	joined.kinds = append(joined.kinds, k)
	return append(separate, joined)
}

func (f *fleet) has(pool types.Pool) bool { return slices.Contains(f.pools, pool) }

func (f *fleet) size() (count int) {
	for _, k := range f.kinds {
		count += k.count
	}
	return count
}

// machines makes a number of machines. It makes one of each kind, starting with the kind
// that has the most dimensions, and then keeps to the recorded proportions.
func (f *fleet) machines(count int) (all []types.Machine) {
	made := map[*kind]int{}
	for i := range count {
		k := slices.MinFunc(f.kinds, func(a, b *kind) int {
			return cmp.Or(cmp.Compare(made[a]*b.count, made[b]*a.count), cmp.Compare(len(b.dimensions), len(a.dimensions)), cmp.Compare(b.capacity.Slots, a.capacity.Slots))
		})
		made[k]++
		all = append(all, types.Machine{ID: types.MachineID(fmt.Sprint(f.pools[0], "-", i)), Dimensions: k.dimensions, Capacity: k.capacity})
	}
	return all
}
