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

// fleet is the machines of a pool, or of several that share some.
type fleet struct {
	pools []types.Pool
	kinds []*kind
}

// kind is machines that were seen to do the same.
type kind struct {
	dimensions types.Dimensions
	capacity   types.Room
	// count is the most that there were at one time.
	count int
}

// span is a time for which something had a weight.
type span struct {
	from, to time.Time
	weight   int64
}

// peak returns the highest sum of weights at any moment.
func peak(spans []span) (most int64) {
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
		most = max(most, sum)
	}
	return most
}

// capacityOf is the least with which one machine can have had some runs.
func capacityOf(runs []*run) types.Room {
	var slots, cpu, claims []span
	for _, r := range runs {
		slots, cpu = append(slots, span{r.Started, r.end, 1}), append(cpu, span{r.Started, r.end, r.Resources.MilliCPU})
		if r.Resources.MilliCPU == 0 {
			claims = append(claims, span{r.Started, r.end, math.MaxInt32})
		}
	}
	room := types.Room{Slots: peak(slots)}
	// Where cores are shared, a task that states none never has company.
	if room.Slots > 1 && peak(slices.Concat(slots, claims)) <= math.MaxInt32+1 {
		room.MilliCPU = peak(cpu)
	}
	return room
}

// dimensionsOf returns what a machine must have had for a run.
func (r *Record) dimensionsOf(one *run) types.Dimensions {
	all := types.Dimensions{types.Dimension("pool:" + one.Pool)}
	if t := r.commitOf(one.Task).task(one.Name); t != nil {
		for _, d := range t.Dimensions {
			all = append(all, d.Alternatives()...)
		}
	}
	return all
}

// findFleets also gives the recorded runs their shares.
func (r *Record) findFleets() (fleets []*fleet) {
	type owner struct {
		machine types.MachineID
		elastic types.Pool
	}
	owned, owners := map[owner][]*run{}, []owner{}
	for _, runs := range [][]run{r.runs, r.requests} {
		for i, one := range runs {
			o := owner{machine: one.Machine}
			if r.Elastic[one.Pool] {
				o = owner{elastic: one.Pool}
			}
			if one.duration() == 0 {
				continue
			} else if owned[o] == nil {
				owners = append(owners, o)
			}
			owned[o] = append(owned[o], &runs[i])
		}
	}
	kinds, present := map[string]*kind{}, map[*kind][]span{}
	for _, o := range owners {
		has, stay, each := map[types.Dimension]bool{}, span{weight: 1}, []span{}
		for _, one := range owned[o] {
			for _, d := range r.dimensionsOf(one) {
				has[d] = true
			}
			stay.from, stay.to, each = earlier(stay.from, one.Started), later(stay.to, one.end), append(each, span{one.Started, one.end, 1})
		}
		k := &kind{dimensions: slices.Sorted(maps.Keys(has)), capacity: types.Room{Slots: 1}}
		if o.elastic == "" {
			k.capacity, each = capacityOf(owned[o]), []span{stay}
		}
		for _, one := range owned[o] {
			one.share = shareOf(k.capacity, one.Resources)
		}
		key := fmt.Sprintf("%q %v", k.dimensions, k.capacity)
		if kinds[key] == nil {
			kinds[key], fleets = k, join(fleets, k)
		}
		present[kinds[key]] = append(present[kinds[key]], each...)
	}
	for k, spans := range present {
		k.count = int(peak(spans))
	}
	slices.SortFunc(fleets, func(a, b *fleet) int { return slices.Compare(a.pools, b.pools) })
	return fleets
}

func shareOf(capacity types.Room, task types.Resources) float64 {
	return 1 / float64(max(1, (&types.Machine{Capacity: capacity}).Holds(task)))
}

// join adds a kind, and makes one fleet of all that have any of its pools.
func join(fleets []*fleet, k *kind) []*fleet {
	joined := &fleet{}
	for _, d := range k.dimensions {
		if d.Key() == "pool" {
			joined.pools = append(joined.pools, types.Pool(d.Value()))
		}
	}
	fleets = slices.DeleteFunc(fleets, func(f *fleet) bool {
		shares := slices.ContainsFunc(f.pools, joined.has)
		if shares {
			joined.pools, joined.kinds = append(joined.pools, f.pools...), append(joined.kinds, f.kinds...)
		}
		return shares
	})
	slices.Sort(joined.pools)
	joined.pools, joined.kinds = slices.Compact(joined.pools), append(joined.kinds, k)
	return append(fleets, joined)
}

func (f *fleet) has(pool types.Pool) bool { return slices.Contains(f.pools, pool) }

func (f *fleet) size() (count int) {
	for _, k := range f.kinds {
		count += k.count
	}
	return count
}

// machines makes so many: one of each kind, the most able first, and then in the recorded proportions.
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
