package changepoint

import "math/rand/v2"

// Graph is a commit graph that is prepared for sums over ancestors and over descendants. Commits are numbered so that
// parents come first.
//
// A commit's ancestors are those of its first parent, and whatever it adds to them: itself and, for a merge, the commits
// that came in with its other parents. With those additions listed once, each sum is one pass over the lists.
type Graph struct {
	// firstParent is -1 for a commit without a parent.
	firstParent []int32
	// merged holds, for each merge, the commits that it brings in.
	merged [][]int32
}

// NewGraph returns the graph of some commits. parentsOf must return only numbers below its argument.
func NewGraph(commits int, parentsOf func(int) []int) *Graph {
	g := &Graph{firstParent: make([]int32, commits), merged: make([][]int32, commits)}
	var marks []mark
	for i := range commits {
		parents := parentsOf(i)
		g.firstParent[i] = -1
		if len(parents) > 0 {
			g.firstParent[i] = int32(parents[0])
		}
		if len(parents) > 1 {
			if marks == nil {
				marks = make([]mark, commits)
			}
			g.merged[i] = findMerged(i, parentsOf, marks)
		}
	}
	return g
}

// mark is a commit's state in findMerged. Where two paths meet, the higher mark wins.
type mark uint8

const (
	unmarked mark = iota
	incoming
	known
)

// findMerged returns the ancestors of a merge that its first parent lacks. It goes down the numbers and hands each
// commit's mark to its parents, until no incoming commit is left. The marks are all unmarked before and after.
func findMerged(merge int, parentsOf func(int) []int, marks []mark) (merged []int32) {
	waiting, lowest := 0, merge
	pass := func(m mark, to int) {
		switch {
		case m == incoming && marks[to] == unmarked:
			waiting++
		case m == known && marks[to] == incoming:
			waiting--
		}
		marks[to], lowest = max(marks[to], m), min(lowest, to)
	}
	parents := parentsOf(merge)
	pass(known, parents[0])
	for _, parent := range parents[1:] {
		pass(incoming, parent)
	}
	for i := merge - 1; waiting > 0; i-- {
		if marks[i] == unmarked {
			continue
		}
		if marks[i] == incoming {
			merged = append(merged, int32(i))
			waiting--
		}
		for _, parent := range parentsOf(i) {
			pass(marks[i], parent)
		}
	}
	clear(marks[lowest:merge])
	return merged
}

// Len returns the number of commits.
func (g *Graph) Len() int { return len(g.firstParent) }

// Summable is a type of number that can be summed over a graph.
type Summable interface {
	~int32 | ~int64 | ~uint64 | ~float64
}

// SumAncestors returns, for each commit, the sum of its own value and the values of its ancestors.
func SumAncestors[T Summable](g *Graph, values []T) []T {
	sums := make([]T, len(values))
	for i, parent := range g.firstParent {
		sums[i] = values[i]
		if parent >= 0 {
			sums[i] += sums[parent]
		}
		for _, other := range g.merged[i] {
			sums[i] += values[other]
		}
	}
	return sums
}

// SumDescendants returns, for each commit, the sum of its own value and the values of its descendants.
func SumDescendants[T Summable](g *Graph, values []T) []T {
	// line[i] sums the commits whose first parents lead to i. A merge hands that sum to each commit that it brings in.
	line, sums := make([]T, len(values)), make([]T, len(values))
	for i := len(values) - 1; i >= 0; i-- {
		line[i] += values[i]
		sums[i] += line[i]
		if parent := g.firstParent[i]; parent >= 0 {
			line[parent] += line[i]
		}
		for _, other := range g.merged[i] {
			sums[other] += line[i]
		}
	}
	return sums
}

// Leader returns the commits that hold the most weight and that no run can tell apart, in rising order, and the
// sum of their weights. tells reports whether a commit has a result, or can get one.
//
// Two commits cannot be told apart if the same such commits descend from both. That is usually one
// commit, or a range of untestable commits with the testable one after it.
func Leader(g *Graph, weights []float64, tells func(int) bool) (commits []int, weight float64) {
	tokens := make([]uint64, g.Len())
	allTell := true
	for i := range tokens {
		if tells(i) {
			tokens[i] = scramble(uint64(i))
		} else {
			allTell = false
		}
	}
	if allTell {
		for i, w := range weights {
			if w > weight {
				commits, weight = append(commits[:0], i), w
			}
		}
		return commits, weight
	}

	// The sum of its descendants' tokens identifies a commit's set.
	sets, totals := SumDescendants(g, tokens), map[uint64]float64{}
	var best uint64
	for i, w := range weights {
		totals[sets[i]] += w
		if totals[sets[i]] > weight {
			best, weight = sets[i], totals[sets[i]]
		}
	}
	for i, w := range weights {
		if sets[i] == best && w > 0 {
			commits = append(commits, i)
		}
	}
	return commits, weight
}

// scramble maps a number to one that looks random, and is the same every time.
func scramble(n uint64) uint64 { return rand.NewPCG(n, 1).Uint64() }
