package window

import "github.com/scheduler/scheduler/internal/core/spec"

// BranchFor names the branch for which a task runs at this commit, or is empty if the commit belongs to none.
func (c *Commit) BranchFor(t *spec.Task) string {
	if t.HeadOnly && !t.IsWantedOn(c.OnMain) && t.IsWantedOn(false, c.HeadOf...) {
		// The task is here for a branch whose head this is, even if one that has moved on matches too.
		return t.BranchAmong(false, c.HeadOf)
	}
	return t.BranchAmong(c.OnMain, c.Branches)
}
