package planner

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// queueActor is who cancels the runs that a merge queue no longer needs.
const queueActor types.Actor = "merge queue"

// SetLine replaces the line of a merge queue. It returns those of its commits, the base included, that were on no line
// before. Their stored attempts must be restored before the next round or verdict. A queue that has become empty must
// be given as a line without steps.
func (p *Planner) SetLine(now time.Time, line mergequeue.Line) (added []types.CommitID) {
	p.lines.SetTime(now)
	added, dropped := p.lines.SetLine(line)
	p.ledger.FollowLine(line.Repo, added, dropped)
	if len(dropped) > 0 {
		p.collectGarbage(line.Repo)
	}
	return added
}

// Verdict says which steps of the line that was last given for a target can land, and which must leave.
func (p *Planner) Verdict(target mergequeue.Target) mergequeue.Verdict {
	p.refresh()
	return p.lines.Verdict(target)
}

// Waits says what each step of a target's line waits for, in the order of the steps.
func (p *Planner) Waits(target mergequeue.Target) []mergequeue.Wait {
	p.refresh()
	return p.lines.Waits(target)
}

// CancelLineRuns marks the attempts of a target's queue as canceled that are under way at commits which have left its
// line without landing. It returns those that were not marked before, and the caller must stop them. It must be
// called only after SetLine and its Restore.
func (p *Planner) CancelLineRuns(target mergequeue.Target) []*types.Task {
	return p.ledger.Cancel(p.ledger.LeftBehindBy(target.Repo, target.Branch), queueActor)
}
