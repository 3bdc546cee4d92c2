package fuzztest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestTheSeedAloneDecidesTheVariations(t *testing.T) {
	variations := func(seed uint64) (all []string) {
		m := mutator{random: rand.New(rand.NewPCG(seed, 0)), seeds: [][]any{{"30 2 * * mon", []byte("a: b"), true, uint32(1)}, {"", []byte{}, false, uint32(0)}}}
		for range 200 {
			args := m.next()
			assert.Equal(t, "types", fmt.Sprintf("%T %T %T %T", args...), "string []uint8 bool uint32")
			all = append(all, fmt.Sprintf("%#v", args))
		}
		return all
	}
	first := variations(1)
	assert.Equal(t, "the same seed again", variations(1), first)
	assert.Equal(t, "another seed gives the same", slices.Equal(variations(2), first), false)
	slices.Sort(first)
	assert.Equal(t, "most of them differ", len(slices.Compact(first)) > 100, true)
}
