// Package dag numbers the commits of a window, so that the algorithms which
// walk it can keep their working state in slices.
//
// A commit's number is its position. Every parent has a lower position than its
// children, because New takes the commits in that order and links each only to the
// commits before it. A loop over rising positions thus sees all ancestors of a commit
// before the commit, and a loop over falling ones all descendants.
//
// A Graph never changes. When the window moves there is a new Graph, and the
// positions of the old one mean nothing in it.
package dag

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// Graph is the commits of one window. The zero value is empty.
type Graph struct {
	commits []history.Commit
	// parents holds the positions of each commit's parents in the window, without repeats.
	parents [][]int
	// cutOff is set for the commits that have a parent outside the window.
	cutOff []bool
	// lineStarts holds the answers of LineStart.
	lineStarts []int
	positions  map[types.CommitID]int
	// summable caches the answer of Summable.
	summable *changepoint.Graph
	// scheduled and ruledOut are set only by Contract. Scheduled and Remaining explain them.
	scheduled []bool
	ruledOut  int
}

// New numbers commits, which come parents first. It keeps the slice.
func New(commits []history.Commit) *Graph {
	g := &Graph{
		commits:    commits,
		parents:    make([][]int, len(commits)),
		cutOff:     make([]bool, len(commits)),
		lineStarts: make([]int, len(commits)),
		positions:  make(map[types.CommitID]int, len(commits)),
	}
	for i, c := range commits {
		for _, id := range c.Parents {
			parent, known := g.positions[id]
			if !known {
				g.cutOff[i] = true
			} else if !slices.Contains(g.parents[i], parent) {
				g.parents[i] = append(g.parents[i], parent)
			}
		}
		g.positions[c.ID] = i
		g.lineStarts[i] = i
		if parent, found := g.FirstParent(i); found {
			g.lineStarts[i] = g.lineStarts[parent]
		}
	}
	return g
}

// Summable returns the graph in the form that the search's model needs. Most windows never need it, so it is made at the first call.
func (g *Graph) Summable() *changepoint.Graph {
	if g.summable == nil {
		g.summable = changepoint.NewGraph(g.Len(), g.Parents)
	}
	return g.summable
}

// Len returns the number of commits.
func (g *Graph) Len() int { return len(g.commits) }

// At returns the commit at a position. The caller must not change it.
func (g *Graph) At(position int) *history.Commit { return &g.commits[position] }

// Position finds a commit, and reports whether the window has it.
func (g *Graph) Position(id types.CommitID) (int, bool) {
	position, found := g.positions[id]
	return position, found
}

// Parents returns a commit's parents that are in the window, in git's order.
func (g *Graph) Parents(position int) []int { return g.parents[position] }

// IsParent reports whether one commit is a parent of another.
func (g *Graph) IsParent(parent, child int) bool { return slices.Contains(g.parents[child], parent) }

// FirstParent returns a commit's first parent, and reports whether the window has it.
func (g *Graph) FirstParent(position int) (int, bool) {
	parents := g.parents[position]
	if len(parents) == 0 || g.commits[parents[0]].ID != g.commits[position].Parents[0] {
		return 0, false
	}
	return parents[0], true
}

// LineStart returns the oldest commit that first parents lead to from a commit, within the window.
func (g *Graph) LineStart(position int) int { return g.lineStarts[position] }

// IsCutOff reports whether a commit has a parent that is not in the window.
func (g *Graph) IsCutOff(position int) bool { return g.cutOff[position] }

// Descendants returns the set of the roots, and of the commits up to the
// position last that descend from one of them.
func (g *Graph) Descendants(roots []int, last int) map[int]bool {
	found, lowest := map[int]bool{}, last
	for _, root := range roots {
		found[root] = true
		lowest = min(lowest, root)
	}
	for i := lowest; i <= last; i++ {
		if slices.ContainsFunc(g.parents[i], func(parent int) bool { return found[parent] }) {
			found[i] = true
		}
	}
	return found
}
