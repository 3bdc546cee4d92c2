// Package history holds a repository's commit graph, and cuts from it the
// window of commits that are scheduled. It does no I/O.
package history

import (
	"time"

	"github.com/scheduler/scheduler/types"
)

// Graph is a set of commits with their parents. The zero value is empty.
type Graph struct {
	nodes map[types.CommitID]*node
}

type node struct {
	id      types.CommitID
	parents []*node
	seconds int64
	// generation is above that of every parent. Unlike a commit's time, it cannot lie.
	generation int
}

// Add records a commit. Parents must be added first; those that were not, as
// at the edge of a shallow clone, are left out.
func (g *Graph) Add(id types.CommitID, parents []types.CommitID, when time.Time) {
	if g.Has(id) {
		return
	}
	if g.nodes == nil {
		g.nodes = map[types.CommitID]*node{}
	}
	n := &node{id: id, seconds: when.Unix()}
	for _, parentID := range parents {
		if parent := g.nodes[parentID]; parent != nil {
			n.parents = append(n.parents, parent)
			n.generation = max(n.generation, parent.generation+1)
		}
	}
	g.nodes[id] = n
}

// Has reports whether the commit was added.
func (g *Graph) Has(id types.CommitID) bool { return g.nodes[id] != nil }

// Len returns the number of commits.
func (g *Graph) Len() int { return len(g.nodes) }

// Time returns the time of a commit that was added.
func (g *Graph) Time(id types.CommitID) time.Time { return time.Unix(g.nodes[id].seconds, 0).UTC() }

// IsAncestor reports whether descendant is, or was built on, ancestor.
func (g *Graph) IsAncestor(ancestor, descendant types.CommitID) bool {
	a, d := g.nodes[ancestor], g.nodes[descendant]
	return a != nil && d != nil && reach([]*node{d}, a.generation)[a]
}

// Prune forgets the commits that none of the given ones was built on.
func (g *Graph) Prune(keep []types.CommitID) {
	var tips []*node
	for _, id := range keep {
		if n := g.nodes[id]; n != nil {
			tips = append(tips, n)
		}
	}
	g.nodes = map[types.CommitID]*node{}
	for n := range reach(tips, 0) {
		g.nodes[n.id] = n
	}
}

// reach returns the tips and their ancestors, down to a generation.
func reach(tips []*node, lowest int) map[*node]bool {
	seen := map[*node]bool{}
	for stack := tips; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !seen[n] && n.generation >= lowest {
			seen[n] = true
			stack = append(stack, n.parents...)
		}
	}
	return seen
}
