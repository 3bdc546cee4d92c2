package match

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// Key is a comparable form of Requirements. The order of the dimensions has no effect on it.
type Key struct {
	dimensions string
	resources  types.Resources
}

// KeyOf returns the Key of the requirements with some dimensions and resources.
func KeyOf(dimensions types.Dimensions, resources types.Resources) Key {
	var text strings.Builder
	for _, d := range slices.Sorted(slices.Values(dimensions)) {
		text.WriteString(string(d))
		text.WriteByte(0)
	}
	return Key{text.String(), resources}
}

// Requirements are the dimensions and resources that a task needs from a machine. They never change.
type Requirements struct {
	key        Key
	dimensions types.Dimensions
	// alternatives has an entry for each dimension. For os:a|b it holds os:a and
	// os:b, of which a machine needs one.
	alternatives []types.Dimensions
}

// NewRequirements returns the requirements of a task with some dimensions and resources.
func NewRequirements(dimensions types.Dimensions, resources types.Resources) *Requirements {
	r := &Requirements{key: KeyOf(dimensions, resources), dimensions: dimensions}
	for _, d := range dimensions {
		r.alternatives = append(r.alternatives, d.Alternatives())
	}
	return r
}

// Key returns a value that is equal for equal requirements.
func (r *Requirements) Key() Key { return r.key }

// Dimensions returns the dimensions as they were given.
func (r *Requirements) Dimensions() types.Dimensions { return r.dimensions }

// Resources returns the CPU and memory that the task needs.
func (r *Requirements) Resources() types.Resources { return r.key.resources }

// Fits reports whether a machine could run the task once it is idle.
func (r *Requirements) Fits(m *types.Machine) bool {
	has := func(d types.Dimension) bool { return slices.Contains(m.Dimensions, d) }
	lacksAll := func(alternatives types.Dimensions) bool { return !slices.ContainsFunc(alternatives, has) }
	return m.CanEverHold(r.key.resources) && !slices.ContainsFunc(r.alternatives, lacksAll)
}
