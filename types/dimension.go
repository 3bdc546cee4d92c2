package types

import (
	"slices"
	"strings"
)

// Dimension is a "key:value" pair that a machine has or a task asks for. A
// task may give alternatives, as in "os:Debian|Ubuntu".
type Dimension string

// Key returns the part before the first colon.
func (d Dimension) Key() string {
	key, _, _ := strings.Cut(string(d), ":")
	return key
}

// Value returns the part after the first colon.
func (d Dimension) Value() string {
	_, value, _ := strings.Cut(string(d), ":")
	return value
}

// Alternatives returns the dimensions of which a machine needs one to satisfy d.
func (d Dimension) Alternatives() Dimensions {
	var all Dimensions
	for value := range strings.SplitSeq(d.Value(), "|") {
		all = append(all, Dimension(d.Key()+":"+value))
	}
	return all
}

// Dimensions is a set of dimensions. A key may occur more than once.
type Dimensions []Dimension

// Pool returns the value of the first "pool" dimension, or "".
func (ds Dimensions) Pool() Pool {
	for _, d := range ds {
		if d.Key() == "pool" {
			return Pool(d.Value())
		}
	}
	return ""
}

// Lacks returns the wanted dimensions that ds does not satisfy. A machine suits a task if its
// dimensions lack none of the task's.
func (ds Dimensions) Lacks(wanted Dimensions) Dimensions {
	var lacking Dimensions
	for _, w := range wanted {
		if !slices.ContainsFunc(w.Alternatives(), func(d Dimension) bool { return slices.Contains(ds, d) }) {
			lacking = append(lacking, w)
		}
	}
	return lacking
}

// String lists the dimensions sorted and without repeats, so that equal sets give equal strings.
func (ds Dimensions) String() string {
	texts := make([]string, len(ds))
	for i, d := range ds {
		texts[i] = string(d)
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ", ")
}
