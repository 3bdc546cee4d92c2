package planner

import (
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

// LastGreen returns the newest of a head and its first parents at which every job has passed, or "" if there is none.
func (p *Planner) LastGreen(name types.Repo, head types.CommitID) types.CommitID {
	for c := p.windows.Repo(name).Commit(head); c != nil; c = c.FirstParent() {
		if isGreen(c) {
			return c.ID
		}
	}
	return ""
}

// LacksPasses reports whether a commit is scheduled, and some job has not passed there. It says nothing of an older
// commit, whose results may have been deleted.
func (p *Planner) LacksPasses(name types.Repo, id types.CommitID) bool {
	c := p.windows.Repo(name).Commit(id)
	return c != nil && c.Role == history.Scheduled && !isGreen(c)
}

// isGreen reports whether a commit has regular jobs, and all their tasks have passed at the commit itself. A result
// whose blamelist only covers the commit does not count. Nor does a head-only task that was left to a newer commit.
// Only the jobs of the commit's first branch are looked at, so a branch that is cut from main changes nothing there.
func isGreen(c *window.Commit) (green bool) {
	if c.File == nil {
		return false
	}
	for _, j := range c.File.Jobs {
		if !j.Applies(c.OnMain, c.Branches[:min(1, len(c.Branches))]...) {
			continue
		}
		if c.JobStatus(j, nil) != types.JobSuccess {
			return false
		}
		green = true
	}
	return green
}
