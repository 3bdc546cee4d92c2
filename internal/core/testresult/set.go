package testresult

import (
	"cmp"
	"hash/fnv"
	"iter"
	"slices"

	"github.com/scheduler/scheduler/types"
)

const (
	// meanChunkTests is the average number of tests in a chunk.
	meanChunkTests = 256
	// maxChunkBytes bounds the texts of a chunk, so that it fits into one record of any store.
	maxChunkBytes = 256 << 10
)

// Set lists the tests of one attempt with their statuses, in order of name. It never changes.
//
// From one commit to the next, few tests are added and few change their status. A Set is therefore cut into chunks,
// which many sets share, both in memory and in the store. A new test or a new failure costs one chunk, and an attempt
// without news costs none.
type Set struct {
	chunks        []*Chunk
	failed, flaky []Test
	size          int
}

// Chunk is a run of tests, in order of name. It is not empty, and never changes.
type Chunk struct {
	tests         []Test
	failed, flaky []Test
}

// NewChunk returns the chunk of some tests that Cut has put together. It keeps the slice.
func NewChunk(tests []Test) *Chunk {
	c := &Chunk{tests: tests}
	for _, test := range tests {
		switch test.Status {
		case Failed:
			c.failed = append(c.failed, test)
		case Flaky:
			c.flaky = append(c.flaky, test)
		}
	}
	return c
}

// Tests returns the chunk's tests. The caller must not change the slice.
func (c *Chunk) Tests() []Test { return c.tests }

// Cut divides tests, which are in order of name and without repeats, into the parts that become chunks. A part
// ends where the hash of a name says so. A test that is added or removed thus moves no other part's boundaries.
func Cut(tests []Test) (parts [][]Test) {
	start, bytes := 0, 0
	hash := fnv.New32a()
	for i, test := range tests {
		hash.Reset()
		hash.Write([]byte(test.Name))
		bytes += len(test.Name) + len(test.Selector) + len(test.File)
		// The low bits of this hash depend only on the low bits of each character, so it is folded first.
		sum := hash.Sum32()
		if (sum^sum>>16)%meanChunkTests == 0 || bytes >= maxChunkBytes || i == len(tests)-1 {
			parts = append(parts, tests[start:i+1:i+1])
			start, bytes = i+1, 0
		}
	}
	return parts
}

// NewSet returns the set of some chunks, which are in order. It keeps the slice.
func NewSet(chunks []*Chunk) *Set {
	s := &Set{chunks: chunks}
	for _, c := range chunks {
		s.failed = append(s.failed, c.failed...)
		s.flaky = append(s.flaky, c.flaky...)
		s.size += len(c.tests)
	}
	return s
}

// SetOf returns the set of some tests with different names, in any order. It shares no chunk with another set.
func SetOf(tests ...Test) *Set {
	tests = slices.SortedFunc(slices.Values(tests), func(a, b Test) int { return cmp.Compare(a.Name, b.Name) })
	var chunks []*Chunk
	for _, part := range Cut(tests) {
		chunks = append(chunks, NewChunk(part))
	}
	return NewSet(chunks)
}

// Len returns the number of tests.
func (s *Set) Len() int { return s.size }

// All yields the tests in order of name, each with its index.
func (s *Set) All() iter.Seq2[int, Test] {
	return func(yield func(int, Test) bool) {
		index := 0
		for _, c := range s.chunks {
			for _, test := range c.tests {
				if !yield(index, test) {
					return
				}
				index++
			}
		}
	}
}

// Failed returns the tests whose status is Failed, in order of name. The caller must not change the slice.
// A nil set has none.
func (s *Set) Failed() []Test {
	if s == nil {
		return nil
	}
	return s.failed
}

// Flaky is like Failed, for the tests whose status is Flaky.
func (s *Set) Flaky() []Test {
	if s == nil {
		return nil
	}
	return s.flaky
}

// Chunks returns the set's chunks, in order. The caller must not change the slice.
func (s *Set) Chunks() []*Chunk { return s.chunks }

// Index returns the position of a test in the set, or -1 if the set lacks it.
func (s *Set) Index(name types.TestName) int {
	before := 0
	for _, c := range s.chunks {
		i, found := slices.BinarySearchFunc(c.tests, name, func(t Test, name types.TestName) int { return cmp.Compare(t.Name, name) })
		if found {
			return before + i
		}
		before += len(c.tests)
	}
	return -1
}

// Find returns the test with a name. Its status is Absent if there is none, or if the set is nil.
func (s *Set) Find(name types.TestName) Test {
	if s == nil {
		return Test{Name: name}
	}
	// This finds the first chunk whose last name is not before the wanted one.
	i, _ := slices.BinarySearchFunc(s.chunks, name, func(c *Chunk, name types.TestName) int {
		return cmp.Compare(c.tests[len(c.tests)-1].Name, name)
	})
	if i < len(s.chunks) {
		tests := s.chunks[i].tests
		j, found := slices.BinarySearchFunc(tests, name, func(t Test, name types.TestName) int { return cmp.Compare(t.Name, name) })
		if found {
			return tests[j]
		}
	}
	return Test{Name: name}
}
