package repos

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// A head-only task with paths is left out at a commit that changes none of them, because what its parent has deployed
// is still right. That does not hold if something else was deployed since, or if the parent was deployed for another
// branch. The history shows neither, so this file reads them from the task's latest runs, and has such a commit count
// as a change.

// markRedeployments takes the head-only tasks out of Untouched wherever they must run although their paths are unchanged.
// It replaces elements of commits, and changes nothing that they point to.
func markRedeployments(commits []planner.Commit, recent recentRuns) {
	if !slices.ContainsFunc(commits, func(c planner.Commit) bool { return c.Untouched != nil }) {
		return
	}
	lines := linesOf(commits)
	for name, runs := range recent {
		past := newDeployments(runs, lines)
		for i := range commits {
			c := &commits[i]
			if c.Untouched == nil {
				continue
			}
			if t := c.File.Task(name); t != nil && t.HeadOnly && past.requireRunAt(c, t) {
				c.Untouched = withoutSuite(c.Untouched, c.File.Suite(spec.SuiteOf(name)))
			}
		}
	}
}

type placeOnBranch struct {
	branch types.Ref
	commit types.CommitID
}

// linesOf returns each branch's head and its first parents. A run that names no branch may be for any head, so the
// branch "" has all lines.
func linesOf(commits []planner.Commit) map[placeOnBranch]bool {
	firstParents := make(map[types.CommitID]types.CommitID, len(commits))
	lines := map[placeOnBranch]bool{}
	for _, c := range commits {
		if len(c.Parents) > 0 {
			firstParents[c.ID] = c.Parents[0]
		}
		if !c.Head {
			continue
		}
		for _, name := range append([]string{""}, c.HeadOf...) {
			for at := (placeOnBranch{spec.BranchRef(name), c.ID}); at.commit != "" && !lines[at]; at.commit = firstParents[at.commit] {
				lines[at] = true
			}
		}
	}
	return lines
}

// deployments is what the latest runs of one head-only task show.
type deployments struct {
	// branchesAt holds the branches for which the task ran at each commit.
	branchesAt map[types.CommitID][]types.Ref
	// withdrawn holds the branches whose last run was at a commit that has left their line, as after a force push.
	withdrawn map[types.Ref]bool
	// replacing holds the commits of the runs that have followed such a run.
	replacing map[types.CommitID]bool
}

func newDeployments(runs []*types.Task, lines map[placeOnBranch]bool) deployments {
	d := deployments{branchesAt: map[types.CommitID][]types.Ref{}, withdrawn: map[types.Ref]bool{}, replacing: map[types.CommitID]bool{}}
	oldestFirst := func(a, b *types.Task) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) }
	for _, run := range slices.SortedFunc(slices.Values(runs), oldestFirst) {
		branch := run.Refs.Branch
		d.branchesAt[run.Commit] = append(d.branchesAt[run.Commit], branch)
		d.replacing[run.Commit] = d.replacing[run.Commit] || d.withdrawn[branch]
		d.withdrawn[branch] = !lines[placeOnBranch{branch, run.Commit}]
	}
	return d
}

// requireRunAt reports whether the result of a commit's first parent must not stand for a task at the commit.
func (d deployments) requireRunAt(c *planner.Commit, t *spec.Task) bool {
	branch := spec.BranchRef(t.BranchAmong(c.OnMain, c.Branches))
	ranForOtherBranch := func(commit types.CommitID) bool {
		branches := d.branchesAt[commit]
		return len(branches) > 0 && !slices.Contains(branches, branch) && !slices.Contains(branches, "")
	}
	// Once the commit's own branch has been merged, its run must not be shared with the parent either.
	return ranForOtherBranch(c.Parents[0]) || ranForOtherBranch(c.ID) || d.replacing[c.ID] || c.Head && d.withdrawn[branch]
}

func withoutSuite(sets []spec.TaskSet, suite []*spec.Task) (without []spec.TaskSet) {
	for _, set := range sets {
		set = slices.Clone(set)
		for _, t := range suite {
			if set.Has(t) {
				set[t.Index] = false
			}
		}
		without = append(without, set)
	}
	return without
}
