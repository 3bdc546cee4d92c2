package repowatch

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// The result that stands in the window may come from a commit that has long left the window. If the planner lost sight of
// that commit, it would run the task again, deploy again, and forget a culprit. So more commits from before the window
// are kept while their results stand in it.

// lookBacks are the values of history.Query.MinPast to choose from. They are few, so that the window seldom changes for this.
var lookBacks = []int{0, 100, 300, 1000}

// lookBackFor returns the smallest of lookBacks with which the window has every commit whose result stands at one of a
// snapshot's scheduled commits. The query is the snapshot's. If the answer differs from its MinPast, the snapshot must be made again.
func (p *pathCache) lookBackFor(snapshot *Snapshot, graph *history.Graph, q history.Query) int {
	if !q.KeepPast || len(p.untouched) == 0 {
		return 0
	}
	needed := parentsOfOrigins(snapshot.Commits)
	for _, lookBack := range lookBacks {
		q.MinPast = lookBack
		found := 0
		for _, c := range graph.Window(q).Commits {
			if needed[c.ID] {
				found++
			}
		}
		if found == len(needed) {
			return lookBack
		}
	}
	return slices.Max(lookBacks)
}

// parentsOfOrigins starts from each commit just before the window, and follows each of its tasks back through the commits
// that leave it untouched. It returns the parents of the commits where that ends. Only with those is it known that a
// commit has changed the task's paths.
func parentsOfOrigins(commits []planner.Commit) map[types.CommitID]bool {
	byID, isBeforeWindow := make(map[types.CommitID]*planner.Commit, len(commits)), map[types.CommitID]bool{}
	for i, c := range commits {
		byID[c.ID] = &commits[i]
		for _, id := range c.Parents {
			if parent := byID[id]; parent != nil && c.Role == history.Scheduled && parent.Role != history.Scheduled {
				isBeforeWindow[id] = true
			}
		}
	}
	parents := map[types.CommitID]bool{}
	for id := range isBeforeWindow {
		c := byID[id]
		if c.File == nil {
			continue
		}
		for _, t := range c.File.Tasks {
			if len(t.Paths) == 0 {
				continue
			}
			for _, parent := range originOf(c, t, byID).Parents {
				parents[parent] = true
			}
		}
	}
	return parents
}

func originOf(c *planner.Commit, t *spec.Task, byID map[types.CommitID]*planner.Commit) *planner.Commit {
	for {
		i := slices.IndexFunc(c.Untouched, func(untouched spec.TaskSet) bool { return untouched.Has(t) })
		if i < 0 {
			return c
		}
		c = byID[c.Parents[i]]
		t = c.File.Task(t.Name)
	}
}
