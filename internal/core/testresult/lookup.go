package testresult

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// Lookup finds the same tests in many sets. It reads each chunk only once, however many sets share it.
type Lookup struct {
	names   []types.TestName
	bySet   map[*Set][]Status
	byChunk map[*Chunk]span
}

// span holds the statuses of the names that lie between a chunk's first test and its last.
type span struct {
	start    int
	statuses []Status
}

// NewLookup returns a Lookup for some names, which are in order and without repeats. It keeps the slice.
func NewLookup(names []types.TestName) *Lookup {
	return &Lookup{names: names, bySet: map[*Set][]Status{nil: make([]Status, len(names))}, byChunk: map[*Chunk]span{}}
}

// In returns the status of each name in a set, which may be nil. The caller must not change the slice.
func (l *Lookup) In(s *Set) []Status {
	statuses, known := l.bySet[s]
	if !known {
		statuses = make([]Status, len(l.names))
		for _, c := range s.chunks {
			found := l.spanOf(c)
			copy(statuses[found.start:], found.statuses)
		}
		l.bySet[s] = statuses
	}
	return statuses
}

func (l *Lookup) spanOf(c *Chunk) span {
	found, known := l.byChunk[c]
	if known {
		return found
	}
	tests := c.tests
	found.start, _ = slices.BinarySearch(l.names, tests[0].Name)
	for _, name := range l.names[found.start:] {
		for len(tests) > 0 && tests[0].Name < name {
			tests = tests[1:]
		}
		if len(tests) == 0 {
			break
		}
		status := Absent
		if tests[0].Name == name {
			status = tests[0].Status
		}
		found.statuses = append(found.statuses, status)
	}
	l.byChunk[c] = found
	return found
}
