package spec

import (
	"cmp"
	"math"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// maxMemory ends the growth where nothing else does.
const maxMemory = 1 << 40

// MemoryRetry says how a pool's tasks get more memory once they have run out. The zero value gives them none.
type MemoryRetry struct {
	Multiplier float64
	// Max of zero leaves the limit to the machines.
	Max       int64
	ErrorKeys []string
	// Classes are in order of size.
	Classes []SizeClass
}

// SizeClass is the dimensions of the machines that have up to so much memory.
type SizeClass struct {
	MemoryBytes int64
	Dimensions  types.Dimensions
}

// Most is the limit that the settings alone give.
func (m MemoryRetry) Most() int64 {
	most := cmp.Or(m.Max, maxMemory)
	if n := len(m.Classes); n > 0 {
		most = min(most, m.Classes[n-1].MemoryBytes)
	}
	return most
}

// Next returns the size after one, which is the same if there is no growth. With classes it is a whole class.
func (m MemoryRetry) Next(size int64) int64 {
	if m.Multiplier <= 1 {
		return size
	}
	const step = 1 << 20
	next := int64(math.Ceil(min(float64(size)*m.Multiplier, float64(m.Most()))/step)) * step
	if class := m.classOf(next); class != nil {
		next = class.MemoryBytes
	}
	return max(size, min(next, m.Most()))
}

func (m MemoryRetry) classOf(size int64) *SizeClass {
	if i := slices.IndexFunc(m.Classes, func(c SizeClass) bool { return c.MemoryBytes >= size }); i >= 0 {
		return &m.Classes[i]
	}
	return nil
}

// DimensionsFor returns a task's at a size. Above its own, those of the class replace the ones with the same keys.
func (m MemoryRetry) DimensionsFor(t *Task, size int64) types.Dimensions {
	class := m.classOf(size)
	if class == nil || size <= t.Resources.MemoryBytes {
		return t.Dimensions
	}
	return append(slices.DeleteFunc(slices.Clone(t.Dimensions), func(own types.Dimension) bool {
		return slices.ContainsFunc(class.Dimensions, func(d types.Dimension) bool { return d.Key() == own.Key() })
	}), class.Dimensions...)
}
