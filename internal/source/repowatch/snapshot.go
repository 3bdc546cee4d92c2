package repowatch

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Snapshot is a repository's window at one time. It is never changed, so any goroutine may read it.
type Snapshot struct {
	// Commits has parents before their children.
	Commits []planner.Commit
	// Files holds the tasks file of each commit that has one, even if it is broken.
	Files map[types.CommitID]*TasksFile
	// Branches holds the watched branches, with the main one first.
	Branches []Branch
	// Changes holds the newest version of every change that the try refs have, by its ChangeOf.
	Changes map[types.Ref]types.RepoState
	// Tries holds the entries of Changes that should be tested. With Options.TryMerge, each comes once it is merged.
	Tries []Try
	// Tags is nil unless a tasks file of the window has a job for tags.
	Tags *Tags
}

// MainRef returns the full name of the main branch, or "" if no branch is watched.
func (s *Snapshot) MainRef() types.Ref {
	if len(s.Branches) == 0 || s.Branches[0].Name == detached {
		return ""
	}
	return spec.BranchRef(s.Branches[0].Name)
}

// Main returns the head of the main branch, or "".
func (s *Snapshot) Main() types.CommitID {
	if len(s.Branches) == 0 {
		return ""
	}
	return s.Branches[0].Head
}

// Ancestry returns a commit and its ancestors, as far as the snapshot has them, newest first.
func (s *Snapshot) Ancestry(head types.CommitID) (commits []planner.Commit) {
	wanted := map[types.CommitID]bool{head: true}
	for _, c := range slices.Backward(s.Commits) {
		if wanted[c.ID] {
			commits = append(commits, c)
			for _, parent := range c.Parents {
				wanted[parent] = true
			}
		}
	}
	return commits
}

// Scheduled counts the commits at which tasks are scheduled. The snapshot may also hold older ones.
func (s *Snapshot) Scheduled() (count int) {
	for _, c := range s.Commits {
		if c.Role == history.Scheduled {
			count++
		}
	}
	return count
}

// Use is a tasks file with the scheduled commits that have it.
type Use struct {
	*TasksFile
	// Commits are ordered oldest first.
	Commits []types.CommitID
	// AtHead is set if one of them is the head of a branch.
	AtHead bool
}

// Uses lists the distinct tasks files in the window.
func (s *Snapshot) Uses() []Use {
	var uses []Use
	indexOf := map[*TasksFile]int{}
	for _, c := range s.Commits {
		file := s.Files[c.ID]
		if file == nil || c.Role != history.Scheduled {
			continue
		}
		if _, known := indexOf[file]; !known {
			indexOf[file] = len(uses)
			uses = append(uses, Use{TasksFile: file})
		}
		use := &uses[indexOf[file]]
		use.Commits = append(use.Commits, c.ID)
		use.AtHead = use.AtHead || c.Head
	}
	return uses
}
