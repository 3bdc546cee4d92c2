package planner

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A task that runs out of memory gets more, at every commit that states the same amount. Only a try job's keeps that to itself.
// If more does not help, the size goes back to the last that has worked.

const (
	// calmPasses in a row, each with a peak of at most calmShare of the next size down, bring a task down to that.
	calmPasses = 5
	calmShare  = 0.8
)

func sizeKey(name types.Repo, t *spec.Task) string {
	return fmt.Sprintf("%s\n%s\n%d", name, t.Name, t.Resources.MemoryBytes)
}

func (p *Planner) memoryRetry(t *spec.Task) spec.MemoryRetry {
	return p.settings.Memory[t.Dimensions.Pool()]
}

// maxMemory returns the most that a task can be given, which is no less than it states.
func (p *Planner) maxMemory(t *spec.Task) int64 {
	policy, own := p.memoryRetry(t), p.shapeOf(t.Dimensions, t.Resources)
	if policy.Multiplier <= 1 || t.Resources.MemoryBytes == 0 {
		return t.Resources.MemoryBytes
	}
	var largest int64
	for i := range own.pool.machines {
		if m := &own.pool.machines[i]; own.fits(m) {
			largest = max(largest, cmp.Or(m.Capacity.MemoryBytes, math.MaxInt64))
		}
	}
	return max(t.Resources.MemoryBytes, min(policy.Most(), cmp.Or(largest, math.MaxInt64), cmp.Or(own.pool.maxMemory, math.MaxInt64)))
}

// shapeAt returns a task's shape at a size, or as near to it as can be.
func (p *Planner) shapeAt(t *spec.Task, size int64) *shape {
	resources := t.Resources
	if size > resources.MemoryBytes {
		resources.MemoryBytes = min(size, p.maxMemory(t))
	}
	return p.shapeOf(p.memoryRetry(t).DimensionsFor(t, resources.MemoryBytes), resources)
}

func (p *Planner) shapeIn(r *repo, t *spec.Task) *shape {
	if t.Resources.MemoryBytes == 0 || len(p.sizes) == 0 {
		return p.shapeOf(t.Dimensions, t.Resources)
	}
	return p.shapeAt(t, p.sizes[sizeKey(r.name, t)].MemoryBytes)
}

// reshape follows a change in the sizes, or in what the pools can give.
func (p *Planner) reshape() {
	changed := false
	for _, r := range p.repos {
		for _, g := range r.graphs {
			for i, t := range g.file.Tasks {
				if t.Resources.MemoryBytes > 0 {
					before := g.shapes[i]
					g.shapes[i] = p.shapeIn(r, t)
					changed = changed || before != g.shapes[i]
				}
			}
		}
	}
	for _, r := range p.requests {
		changed = changed || len(r.grown) > 0
	}
	if changed {
		p.markAllStale()
	}
}

// growTry gives a try job's tasks the sizes that follow from its own attempts.
func (p *Planner) growTry(r *request) {
	r.grown = nil
	for a := range r.allAttempts {
		if a.Reason != types.ReasonOutOfMemory {
			continue
		}
		if next := p.shapeAt(a.spec, p.memoryRetry(a.spec).Next(a.Resources.MemoryBytes)); next.key.resources.MemoryBytes > r.shapeFor(a.spec).key.resources.MemoryBytes {
			if r.grown == nil {
				r.grown = map[*spec.Task]*shape{}
			}
			r.grown[a.spec] = next
		}
	}
}

// CapMemory notes the most that a pool can give one task, after its executor has refused more. A quota can change, so that ends.
func (p *Planner) CapMemory(name types.Pool, most int64, until time.Time) {
	p.pool(name).maxMemory, p.pool(name).cappedUntil = most, until
	p.reshape()
}

func (p *Planner) liftCaps() {
	for _, pool := range p.pools {
		if pool.maxMemory > 0 && p.now.After(pool.cappedUntil) {
			pool.maxMemory = 0
			p.reshape()
		}
	}
}

// learnMemory takes the end of an attempt.
func (p *Planner) learnMemory(a *attempt) {
	if a.spec == nil {
		return
	}
	if next := p.nextMemory(a); !a.IsTry() && (next > a.Resources.MemoryBytes || len(p.sizes) > 0) {
		p.resize(a, next)
	}
}

// nextMemory returns what the next attempt gets. One that has run out of the most that it can have is turned into a failure.
func (p *Planner) nextMemory(a *attempt) int64 {
	had := a.Resources.MemoryBytes
	if a.Reason != types.ReasonOutOfMemory {
		return had
	}
	next, policy := had, p.memoryRetry(a.spec)
	if !a.capped {
		next = min(policy.Next(had), p.maxMemory(a.spec))
	}
	if a.Detail = outOfMemory(a.Detail, had, next, policy); next <= had {
		a.Status = types.TaskFailure
	}
	return next
}

// resize sets the size with which the task starts from now on.
func (p *Planner) resize(a *attempt, next int64) {
	had := a.Resources.MemoryBytes
	key := sizeKey(a.Repo, a.spec)
	size, isGrown := p.sizes[key]
	switch {
	case next > had:
		size = types.Size{MemoryBytes: max(next, size.MemoryBytes), Worked: size.Worked}
	case !isGrown:
	case a.Reason == types.ReasonUnschedulable && had == size.Worked:
		size = types.Size{}
	case a.Reason == types.ReasonUnschedulable && had > size.Worked, a.Reason == types.ReasonOutOfMemory:
		size = types.Size{MemoryBytes: size.Worked, Worked: size.Worked}
	case a.Status == types.TaskSuccess && a.ReusedFrom == "":
		if grown := a.hasGrown(); grown && a.capped {
			size = types.Size{MemoryBytes: had, Worked: had}
		} else if grown {
			size.Worked, size.MemoryBytes = max(size.Worked, had), max(size.MemoryBytes, had)
		}
		if a.PeakMemoryBytes > 0 {
			size = p.calmDown(a, size)
		}
	}
	p.setSize(key, size)
}

// hasGrown reports whether an earlier attempt at the same commit ran out of memory.
func (a *attempt) hasGrown() bool {
	return a.commit != nil && slices.ContainsFunc(a.commit.runsOf(a.spec).attempts, func(earlier *attempt) bool { return earlier.Reason == types.ReasonOutOfMemory })
}

func outOfMemory(evidence string, had, next int64, policy spec.MemoryRetry) string {
	size := humanize.IBytes(uint64(had))
	switch {
	case had == 0:
		return evidence + "; it states no memory, so it cannot be given more"
	case next > had:
		return fmt.Sprintf("%s; %s was too little, so it is tried again with %s", evidence, size, humanize.IBytes(uint64(next)))
	case policy.Multiplier > 1 && had >= policy.Most():
		return fmt.Sprintf("%s; %s was too little, and is the most that its pool's memory_retry allows", evidence, size)
	case policy.Multiplier <= 1:
		return fmt.Sprintf("%s; %s was too little, and its pool gives no more", evidence, size)
	}
	return fmt.Sprintf("%s; %s was too little, and is the most that its pool's machines or quota can give", evidence, size)
}

// calmDown counts no run at an old commit as calm, since that may be from before the task grew.
func (p *Planner) calmDown(a *attempt, size types.Size) types.Size {
	lower, policy, present := a.spec.Resources.MemoryBytes, p.memoryRetry(a.spec), min(size.MemoryBytes, p.maxMemory(a.spec))
	for next := policy.Next(lower); next > lower && next < present; next = policy.Next(lower) {
		lower = next
	}
	switch {
	case float64(a.PeakMemoryBytes) > calmShare*float64(lower):
		size.Calm = 0
	case a.commit == nil || a.Purpose != types.PurposeCover && !a.commit.Head:
	case size.Calm+1 < calmPasses:
		size.Calm++
	case lower > a.spec.Resources.MemoryBytes:
		size = types.Size{MemoryBytes: lower, Worked: min(lower, size.Worked)}
	default:
		size = types.Size{}
	}
	return size
}

// setSize takes the zero size for the task's own.
func (p *Planner) setSize(key string, size types.Size) {
	before := p.sizes[key]
	if size == before {
		return
	}
	if p.changes.Sizes == nil {
		p.changes.Sizes = types.Sizes{}
	}
	if p.changes.Sizes[key], p.sizes[key] = size, size; size.MemoryBytes == 0 {
		delete(p.sizes, key)
	}
	if size.MemoryBytes != before.MemoryBytes {
		p.reshape()
	}
}
