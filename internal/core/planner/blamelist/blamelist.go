package planner

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/types"
)

// A record's Blamelist is replaced, never changed in place, so that copies of the record stay valid.

// cell returns the commit's cell for a task name, or nil if it has no such task.
func (c *commit) cell(name types.TaskName) *cell {
	if t := c.task(name); t != nil {
		return &c.cells[t.Index]
	}
	return nil
}

// takeBlamelist gives a new task its commits, and takes them from their owner.
func (p *Planner) takeBlamelist(a *attempt) {
	at := a.commit
	r := p.repos[a.Repo]
	victim := at.cells[a.spec.Index].owner
	if victim != nil && victim.commit == at {
		a.Blamelist, victim.Blamelist = victim.Blamelist, nil
		p.changes.task(victim.Task)
		p.claim(r, a)
		return
	}
	taken := []*commit{at}
	at.cells[a.spec.Index].setOwner(a)
	for i := 0; i < len(taken); i++ {
		for _, parent := range taken[i].parents {
			if cell := parent.cell(a.Name); cell != nil && cell.owner == victim && parent.Role == history.Scheduled {
				cell.setOwner(a)
				taken = append(taken, parent)
			}
		}
	}
	slices.SortFunc(taken, func(a, b *commit) int { return cmp.Compare(a.position, b.position) })
	for _, c := range taken {
		a.Blamelist = append(a.Blamelist, c.ID)
		if c.Head && c != at && c.task(a.Name).HeadOnly {
			p.settleJobs(p.now, c)
		}
	}
	if victim != nil {
		p.trimBlamelist(r, victim, func(c *cell) bool { return c.owner == a })
	}
}

// claim makes a task the owner of the commits in its blamelist. If two lists
// hold a commit, which only windows that jumped about can cause, the task that
// ran there keeps it, or else the newer one.
func (p *Planner) claim(r *repo, a *attempt) {
	var losers []*attempt
	for _, id := range a.Blamelist {
		c := r.byID[id]
		if c == nil || c.cell(a.Name) == nil {
			continue
		}
		cell := c.cell(a.Name)
		rival := cell.owner
		switch {
		case rival == a, rival == nil, len(rival.Blamelist) == 0:
			cell.setOwner(a)
		case a.commit == c && rival.commit != c, (a.commit == c) == (rival.commit == c) && byAge(a, rival) > 0:
			cell.setOwner(a)
			losers = append(losers, rival)
		default:
			losers = append(losers, a)
		}
	}
	for _, loser := range slices.Compact(losers) {
		p.trimBlamelist(r, loser, func(c *cell) bool { return c.owner != loser && c.owner != nil })
	}
	p.markStale(r.series[a.Name])
}

// reclaim is for a window that has grown back, since blamelists still hold the commits that had left it.
func (p *Planner) reclaim(r *repo) {
	for _, c := range r.commits {
		for i := range c.cells {
			if cell := &c.cells[i]; cell.runs != nil && !cell.isClosed() {
				for _, a := range cell.runs.attempts {
					p.claim(r, a)
				}
			}
		}
	}
}

// disown frees the history's commits from a task that did not run in that history.
func (p *Planner) disown(r *repo, a *attempt) {
	p.trimBlamelist(r, a, func(c *cell) bool {
		if c.owner == a {
			c.setOwner(nil)
		}
		return true
	})
}

// trimBlamelist removes from a task's list those commits of the history whose cell is lost to it.
func (p *Planner) trimBlamelist(r *repo, a *attempt, lost func(*cell) bool) {
	var kept []types.CommitID
	for _, id := range a.Blamelist {
		if c := r.byID[id]; c == nil || c.cell(a.Name) == nil || !lost(c.cell(a.Name)) {
			kept = append(kept, id)
		}
	}
	if len(kept) < len(a.Blamelist) {
		a.Blamelist = kept
		p.changes.task(a.Task)
	}
}
