package dag

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
)

// Contract returns the graph as a task with paths sees it. origins gives, for each position, the commit whose result
// stands there. That is the commit itself, unless the task's paths rule it out.
//
// The positions stay the same. But the children of a ruled-out commit get its origin as their parent, so that it is no
// commit's ancestor, and no walk back from a result ever meets it. It hangs from its origin as a commit that is Past.
// The origin takes over what it has lost: it is a head if one of its commits is, and does not count as Past while a
// task can still run at one of them.
func (g *Graph) Contract(origins []int) *Graph {
	contracted := &Graph{
		commits: slices.Clone(g.commits), parents: make([][]int, g.Len()), cutOff: slices.Clone(g.cutOff),
		lineStarts: g.lineStarts, positions: g.positions, scheduled: make([]bool, g.Len()),
	}
	for i, origin := range origins {
		c := &g.commits[i]
		contracted.scheduled[origin] = contracted.scheduled[origin] || c.Role == history.Scheduled
		if origin == i {
			contracted.parents[i] = originsOf(g.parents[i], origins)
			continue
		}
		first := &contracted.commits[origin]
		first.Head = first.Head || c.Head
		if g.commits[origin].Role == history.Past {
			// The roles are in order of how much may happen at a commit, the most first.
			first.Role = min(first.Role, c.Role)
		}
		contracted.commits[i].Role, contracted.commits[i].Head = history.Past, false
		contracted.parents[i], contracted.cutOff[i] = origins[i:i+1:i+1], false
		contracted.ruledOut++
	}
	return contracted
}

// originsOf returns the origins of some commits, in the same order and without repeats.
func originsOf(positions, origins []int) (found []int) {
	for _, position := range positions {
		if !slices.Contains(found, origins[position]) {
			found = append(found, origins[position])
		}
	}
	return found
}

// Remaining counts the commits that are not ruled out.
func (g *Graph) Remaining() int { return g.Len() - g.ruledOut }

// Scheduled returns nil, unless the graph was made by Contract. It then says, by position, whether the commit is the
// origin of a scheduled commit, which may be itself. The caller must not change the slice.
func (g *Graph) Scheduled() []bool { return g.scheduled }
