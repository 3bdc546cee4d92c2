package history

import (
	"slices"

	"github.com/scheduler/scheduler/types"
)

// NamedHead is a branch's name, without "refs/heads/", together with its head.
type NamedHead struct {
	Name string
	Head types.CommitID
}

// AssignBranches sets Branches and HeadOf in a window's commits, which come parents first. The first of the branches
// is the trunk. In each commit the trunk comes first, and the others follow in order of name.
//
// The trunk has all ancestors of its head. Any other branch has the ancestors of its head down to the commit at
// which it was cut from the trunk's first-parent line, and none of that line's other commits. If it had all of its
// ancestors, each new branch would bring its jobs to the trunk's whole history.
func AssignBranches(commits []Commit, branches []NamedHead) {
	if len(branches) == 0 {
		return
	}
	a := assignment{byID: make(map[types.CommitID]*Commit, len(commits)), trunk: branches[0].Name}
	for i := range commits {
		c := &commits[i]
		c.Branches, c.HeadOf = nil, nil
		a.byID[c.ID] = c
	}
	onTrunkLine := map[*Commit]bool{}
	for c := a.byID[branches[0].Head]; c != nil; c = a.firstParent(c) {
		onTrunkLine[c] = true
	}
	// following holds, for each commit off the trunk's line, the branches that reach it through first parents.
	following := map[*Commit][]string{}
	for _, b := range branches {
		if c := a.byID[b.Head]; c != nil {
			c.HeadOf = a.union(c.HeadOf, []string{b.Name})
			c.Branches, following[c] = c.HeadOf, c.HeadOf
		}
	}
	onlyTrunk := []string{a.trunk}
	for i := len(commits) - 1; i >= 0; i-- {
		c := &commits[i]
		for place, id := range c.Parents {
			switch parent := a.byID[id]; {
			case parent == nil:
			case onTrunkLine[c]:
				parent.Branches = a.union(parent.Branches, onlyTrunk)
			case !onTrunkLine[parent]:
				parent.Branches = a.union(parent.Branches, c.Branches)
				if place == 0 {
					following[parent] = a.union(following[parent], following[c])
				}
			case place == 0:
				parent.Branches = a.union(parent.Branches, following[c])
			}
		}
	}
}

type assignment struct {
	byID  map[types.CommitID]*Commit
	trunk string
}

func (a assignment) firstParent(c *Commit) *Commit {
	if len(c.Parents) == 0 {
		return nil
	}
	return a.byID[c.Parents[0]]
}

// union joins two ordered lists of branches. It returns one of them if it can, so that a line of commits shares one.
func (a assignment) union(x, y []string) []string {
	switch {
	case len(x) == 0:
		return y
	case len(y) == 0 || slices.Equal(x, y):
		return x
	}
	all := slices.Concat(x, y)
	slices.Sort(all)
	all = slices.Compact(all)
	if i := slices.Index(all, a.trunk); i > 0 {
		copy(all[1:], all[:i])
		all[0] = a.trunk
	}
	return all
}
