package report

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// origins holds, for each task at each commit that changes none of its paths, the last commit that did. The attempts at
// all such commits are shown there.
type origins map[cellKey]types.CommitID

// originsOf follows the commits' unchanged parents. The commits come parents first.
func originsOf(commits []planner.Commit) origins {
	found := origins{}
	for _, c := range commits {
		for place, untouched := range slices.Backward(c.Untouched) {
			for _, t := range c.File.Tasks {
				// The first such parent wins, and a head-only task has no other.
				if untouched.Has(t) && (place == 0 || !t.HeadOnly) {
					found[cellKey{c.ID, t.Name}] = found.of(cellKey{c.Parents[place], t.Name}).commit
				}
			}
		}
	}
	return found
}

// of returns the cell that has the result which stands in another.
func (o origins) of(at cellKey) cellKey {
	if origin, found := o[at]; found {
		at.commit = origin
	}
	return at
}

// standingCell returns the cell of a task at a commit that changes none of its paths.
func (g *grid) standingCell(at cellKey) cell {
	t := g.decidingAttempt(at)
	if t == nil {
		return cell{" =", faint}
	}
	_, colour := statusWord(t)
	return cell{" =", colour}
}

// writeStanding explains the mark of standingCell, and says which results stand at the heads.
func (p *printer) writeStanding(g *grid) {
	if len(g.origins) == 0 {
		return
	}
	p.printf("%s\n", p.paint(faint, "= marks a commit that changes none of the task's paths, so the result before it stands."))
	for _, c := range g.commits {
		if !c.Head {
			continue
		}
		var order []types.CommitID
		names := map[types.CommitID][]string{}
		for _, name := range g.names {
			origin, stands := g.origins[cellKey{c.ID, name}]
			if !stands || g.decidingAttempt(cellKey{c.ID, name}) == nil {
				continue
			}
			if names[origin] == nil {
				order = append(order, origin)
			}
			names[origin] = append(names[origin], string(name))
		}
		for _, origin := range order {
			p.printf("At %s, the result of %s stands from commit %s.\n", c.ID.Short(), joinFirst(names[origin]), origin.Short())
		}
	}
	p.printf("\n")
}
