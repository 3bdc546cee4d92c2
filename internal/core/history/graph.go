// Package history holds a repository's commit graph, and selects from it the
// window of commits that are scheduled. It does no I/O.
//
// The caller adds commits to a Graph as it learns of them, and describes the
// branches and the period that it wants in a Query. Graph.Window answers with the
// commits in the order that the planner needs, parents first, each with its Role.
package history

import (
	"maps"
	"math"
	"slices"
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
	// seconds is the commit's own time, as a Unix time. It may be before a parent's.
	seconds int64
	// generation is the commit's time, raised above the generation of every parent. Sorting
	// by it puts parents before their children. Unlike a count of ancestors, it also puts a
	// merge near both of its parents, which keeps the walks from one to the other short.
	generation int64
}

// Add records a commit, unless it is known. Parents must be added first. Parents that
// were not, as at the edge of a shallow clone, are left out.
func (g *Graph) Add(id types.CommitID, parents []types.CommitID, when time.Time) {
	if g.Has(id) {
		return
	}
	if g.nodes == nil {
		g.nodes = map[types.CommitID]*node{}
	}
	n := &node{id: id, seconds: when.Unix(), generation: when.Unix()}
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

// Time returns the time of a commit that was added.
func (g *Graph) Time(id types.CommitID) time.Time { return time.Unix(g.nodes[id].seconds, 0).UTC() }

// Reaches reports whether each of the commits is one of the tips, or an ancestor of one.
func (g *Graph) Reaches(tips, commits []types.CommitID) bool {
	isTip := map[types.CommitID]bool{}
	for _, id := range tips {
		isTip[id] = true
	}
	commits = slices.DeleteFunc(slices.Clone(commits), func(id types.CommitID) bool { return isTip[id] })
	// The walk can stop below the oldest of the commits, because generations only fall along it.
	lowest := int64(math.MaxInt64)
	for _, n := range g.find(commits) {
		lowest = min(lowest, n.generation)
	}
	reached := reach(g.find(tips), lowest)
	return !slices.ContainsFunc(commits, func(id types.CommitID) bool { return !reached[g.nodes[id]] })
}

// Prune forgets the commits that are neither one of the tips nor an ancestor of one.
func (g *Graph) Prune(tips []types.CommitID) {
	kept := reach(g.find(tips), math.MinInt64)
	maps.DeleteFunc(g.nodes, func(_ types.CommitID, n *node) bool { return !kept[n] })
}

// find returns the nodes of the given commits, leaving out any that the graph lacks.
func (g *Graph) find(ids []types.CommitID) []*node {
	var nodes []*node
	for _, id := range ids {
		if n := g.nodes[id]; n != nil {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// reach returns the set of the tips and their ancestors, down to a generation. It overwrites the slice of tips.
func reach(tips []*node, lowest int64) map[*node]bool {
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
