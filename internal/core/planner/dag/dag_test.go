package dag

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestGraph(t *testing.T) {
	g := New(plannertest.Commits("a gone, b a, c a a, m b c, n gone m"))
	var got []string
	for i := range g.Len() {
		first, found := g.FirstParent(i)
		got = append(got, fmt.Sprint(g.At(i).ID, " ", g.Parents(i), " ", g.IsCutOff(i), " ", first, " ", found))
	}
	assert.Equal(t, "parents, whether cut off, and first parent", got, []string{
		"a [] true 0 false", "b [0] false 0 true", "c [0] false 0 true", "m [1 2] false 1 true", "n [3] true 0 false",
	})
	position, _ := g.Position("m")
	_, found := g.Position("gone")
	assert.Equal(t, "the position of m", position, 3)
	assert.Equal(t, "whether a commit outside is found", found, false)
	assert.Equal(t, "the descendants of c up to m", g.Descendants([]int{2}, 3), map[int]bool{2: true, 3: true})
}

func TestAMergeCountsSharedAncestorsOnce(t *testing.T) {
	g := New(plannertest.Commits("a, b a, c b, s a, t s, m c t"))
	for _, c := range []struct{ groups, want []int }{
		{[]int{0, 0, 0, 0, 0, 0}, []int{1, 2, 3, 2, 3, 6}},
		{[]int{1, 0, 0, 0, 0, 0}, []int{1, 1, 2, 1, 2, 5}},
		{[]int{0, 0, 1, 0, 0, 0}, []int{1, 2, 1, 2, 3, 4}},
	} {
		var counter Counter
		var got []int
		for i := range g.Len() {
			got = append(got, counter.Count(g, c.groups, i))
		}
		assert.Equal(t, fmt.Sprint("counts with the groups ", c.groups), got, c.want)
	}
}

func TestCountsEqualAPlainWalk(t *testing.T) {
	var counter Counter // The counter is shared, to check that state left over from one graph does not affect the next.
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		g := New(plannertest.RandomCommits(random, 1+random.IntN(40)))
		groups := make([]int, g.Len())
		for i := range groups {
			groups[i] = random.IntN(6) / 4
			reached := []int{i}
			for n := 0; n < len(reached); n++ {
				for _, parent := range g.Parents(reached[n]) {
					if groups[parent] == groups[i] && !slices.Contains(reached, parent) {
						reached = append(reached, parent)
					}
				}
			}
			if got := counter.Count(g, groups, i); got != len(reached) {
				t.Fatalf("seed %d, position %d: got %d, want %d", seed, i, got, len(reached))
			}
		}
	}
}
