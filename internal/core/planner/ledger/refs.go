package ledger

import (
	"github.com/scheduler/scheduler/internal/core/planner/queue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// recordRefs notes the branch, the tag or the target for which a new attempt runs. What its job was started for
// comes first. Otherwise the branch is one of those that have the commit. A commit that only a merge queue has is on
// no branch, so that a task which acts on the name of its branch does not act on a change that may be rejected.
func (l *Ledger) recordRefs(e *entry, c *queue.Candidate) {
	if e.request != nil {
		if job := e.request.NewestJobNeeding(c.Task); job != nil {
			e.Refs, e.ForTag = job.Refs, job.Kind == types.JobTag
		}
	}
	if commit := l.parts.Windows.Commit(e.RepoState); commit != nil && e.Refs == (types.Refs{}) {
		e.Refs.Branch = spec.BranchRef(commit.BranchFor(c.Task))
	}
	if c.Purpose == types.PurposeQueue {
		e.Refs.Target = c.Target
	}
}
