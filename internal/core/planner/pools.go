package planner

import (
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// Gate is what a pool's quota lets through in a round.
type Gate struct {
	// Room is how many tasks may start.
	Room int
	// Admits says whether a task of some size is worth a try.
	Admits func(types.Resources) bool
	// Starves says whether one that is not has waited so long that none which ranks lower may overtake it.
	Starves func(types.Resources) bool
}

// SetGate holds for the next round alone.
func (p *Planner) SetGate(name types.Pool, gate Gate) { p.pool(name).gate = &gate }

// Unfinished counts a pool's tasks that have been started, and have not ended.
func (p *Planner) Unfinished(name types.Pool) int { return p.pool(name).active }

// passes reports whether a candidate of a shape may start, and else closes the shapes that have to wait.
func (r *round) passes(s *shape) bool {
	gate := s.pool.gate
	if gate == nil || gate.Room > 0 && gate.Admits(s.key.resources) {
		return true
	}
	wholePool := gate.Room <= 0 || gate.Starves(s.key.resources)
	r.open = slices.DeleteFunc(r.open, func(other *shape) bool { return other == s || wholePool && other.pool == s.pool })
	return false
}

// withdraw undoes the start of a task that a quota has kept out, so that it costs no attempt, uses no turn, and stands for no commit.
func (p *Planner) withdraw(now time.Time, a *attempt) {
	a.Discarded = true
	// A turn that has come due meanwhile stays due.
	if streak := p.streaks[a.turn.kind]; a.turn.change != 0 && streak < longestStreak {
		p.setStreak(a.turn.kind, min(max(0, streak-a.turn.change), longestStreak))
	}
	isIt := func(other *attempt) bool { return other == a }
	if a.request != nil {
		runs := a.request.runsOf(a.spec)
		runs.attempts = slices.DeleteFunc(runs.attempts, isIt)
	}
	if a.commit != nil {
		runs := a.commit.runsOf(a.spec)
		runs.attempts = slices.DeleteFunc(runs.attempts, isIt)
		p.returnBlamelist(a)
	}
	p.attemptChanged(now, a)
	a.commit, a.request = nil, nil
}

// returnBlamelist gives a task's commits to the attempt before it there, or else to the run that stands for the next commit.
func (p *Planner) returnBlamelist(a *attempt) {
	r, ids := p.repos[a.Repo], a.Blamelist
	var heir *attempt
	if earlier := a.commit.runsOf(a.spec).attempts; len(earlier) > 0 {
		heir = slices.MaxFunc(earlier, byAge)
	}
	for i := a.commit.position; i < len(r.commits) && heir == nil; i++ {
		if c := r.commits[i]; slices.Contains(c.parents, a.commit) && c.cell(a.Name) != nil {
			heir = c.cell(a.Name).owner
		}
	}
	p.disown(r, a)
	if a.Blamelist = nil; heir == nil || heir.commit == nil || len(ids) == 0 {
		return
	}
	position := func(id types.CommitID) int {
		if c := r.byID[id]; c != nil {
			return c.position
		}
		return -1
	}
	heir.Blamelist = slices.SortedStableFunc(slices.Values(slices.Concat(ids, heir.Blamelist)), func(x, y types.CommitID) int { return position(x) - position(y) })
	p.changes.task(heir.Task)
	p.claim(r, heir)
}

// DescribeBlock says, in sentences, how a pool waits for its quota.
func DescribeBlock(refusal string, left time.Duration, ceilings types.Resources, blocksAll bool) string {
	tried := "only tasks with less than " + DescribeResources(ceilings) + " are tried"
	if left <= 0 {
		return refusal + ". The next task will be tried."
	} else if blocksAll {
		tried = "no task is tried"
	}
	return fmt.Sprintf("%s. Until the next try, in %v, %s.", refusal, max(time.Second, left.Round(time.Second)), tried)
}
