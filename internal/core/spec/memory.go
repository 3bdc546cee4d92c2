package spec

import (
	"cmp"
	"math"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// maxMemory is the limit of a pool that sets none of its own.
const maxMemory = 1 << 40

// MemoryRetry says how a pool's tasks get more memory once they have run out. The zero value gives them none.
type MemoryRetry struct {
	// Multiplier is the factor by which the memory grows each time.
	Multiplier float64
	// Max is the most memory that a task is given, in bytes. Zero leaves the limit to the machines.
	Max int64
	// ErrorKeys are texts in a task's error output which show that it ran out of memory.
	ErrorKeys []string
	// Classes are the sizes of machine that the pool has, smallest first. They are needed by
	// executors that choose a machine by its dimensions only.
	Classes []SizeClass
}

// SizeClass is a size of machine, with the dimensions that select it.
type SizeClass struct {
	MemoryBytes int64
	Dimensions  types.Dimensions
}

// Limit returns the most memory that these settings allow, whatever the machines have.
func (m MemoryRetry) Limit() int64 {
	limit := cmp.Or(m.Max, maxMemory)
	if n := len(m.Classes); n > 0 {
		limit = min(limit, m.Classes[n-1].MemoryBytes)
	}
	return limit
}

// Next returns the memory for the attempt after one that ran out at the given size. It is rounded up to a
// whole MiB, or to the next class if there are classes. It equals size if the memory cannot grow.
func (m MemoryRetry) Next(size int64) int64 {
	if m.Multiplier <= 1 {
		return size
	}
	const step = 1 << 20
	next := int64(math.Ceil(min(float64(size)*m.Multiplier, float64(m.Limit()))/step)) * step
	if class := m.classOf(next); class != nil {
		next = class.MemoryBytes
	}
	return max(size, min(next, m.Limit()))
}

// classOf returns the smallest class that has so much memory, or nil.
func (m MemoryRetry) classOf(size int64) *SizeClass {
	if i := slices.IndexFunc(m.Classes, func(c SizeClass) bool { return c.MemoryBytes >= size }); i >= 0 {
		return &m.Classes[i]
	}
	return nil
}

// DimensionsFor returns the dimensions of a task that is given so much memory. If that is more than the
// task asked for, the dimensions of the size's class replace the task's own with the same keys.
func (m MemoryRetry) DimensionsFor(t *Task, size int64) types.Dimensions {
	class := m.classOf(size)
	if class == nil || size <= t.Resources.MemoryBytes {
		return t.Dimensions
	}
	kept := slices.DeleteFunc(slices.Clone(t.Dimensions), func(own types.Dimension) bool {
		return slices.ContainsFunc(class.Dimensions, func(d types.Dimension) bool { return d.Key() == own.Key() })
	})
	return append(kept, class.Dimensions...)
}
