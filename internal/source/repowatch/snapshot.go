package repowatch

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// Snapshot is a repository's window at one time. It never changes.
type Snapshot struct {
	Commits []planner.Commit
	// Files holds the tasks file of each commit that has one, broken or not.
	Files map[types.CommitID]*TasksFile
	// Branches has the main one first.
	Branches []Branch
	// Changes holds the newest version of every change among the try refs, and Tries those that are worth a run.
	Changes map[types.Ref]types.RepoState
	Tries   []Try
}

// Main returns the head of the main branch, or "".
func (s *Snapshot) Main() types.CommitID {
	if len(s.Branches) == 0 {
		return ""
	}
	return s.Branches[0].Head
}

// Ancestry returns a commit and those of the snapshot that it was built on, newest first.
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

// Scheduled counts the commits that are inside the window.
func (s *Snapshot) Scheduled() (count int) {
	for _, c := range s.Commits {
		if c.Role == history.Scheduled {
			count++
		}
	}
	return count
}

// Use is a tasks file with the scheduled commits that have it, oldest first.
type Use struct {
	*TasksFile
	Commits []types.CommitID
	AtHead  bool
}

// Uses lists the distinct tasks files in the window.
func (s *Snapshot) Uses() []Use {
	var uses []Use
	places := map[*TasksFile]int{}
	for _, c := range s.Commits {
		file := s.Files[c.ID]
		if file == nil || c.Role != history.Scheduled {
			continue
		}
		if _, known := places[file]; !known {
			places[file], uses = len(uses), append(uses, Use{TasksFile: file})
		}
		use := &uses[places[file]]
		use.Commits, use.AtHead = append(use.Commits, c.ID), use.AtHead || c.Head
	}
	return uses
}
