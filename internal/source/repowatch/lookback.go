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
	needed := neededBefore(snapshot.Commits)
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

// neededBefore starts from each commit just before the window, and follows each of its tasks back through the commits
// that leave it untouched. It returns the commits on the way, and the parents of the last. Only with those is it known
// that this one has changed the task's paths.
//
// Any window that has all of these commits gives the same answer, so lookBackFor cannot go round in circles.
func neededBefore(commits []planner.Commit) map[types.CommitID]bool {
	byID, isBeforeWindow := make(map[types.CommitID]*planner.Commit, len(commits)), map[types.CommitID]bool{}
	for i, c := range commits {
		byID[c.ID] = &commits[i]
		for _, id := range c.Parents {
			if parent := byID[id]; parent != nil && c.Role == history.Scheduled && parent.Role != history.Scheduled {
				isBeforeWindow[id] = true
			}
		}
	}
	needed := map[types.CommitID]bool{}
	for id := range isBeforeWindow {
		if !byID[id].File.HasPaths() {
			continue
		}
		for _, t := range byID[id].File.Tasks {
			if len(t.Paths) > 0 {
				addWayToOrigin(needed, byID[id], t, byID)
			}
		}
	}
	return needed
}

func addWayToOrigin(needed map[types.CommitID]bool, c *planner.Commit, t *spec.Task, byID map[types.CommitID]*planner.Commit) {
	for {
		needed[c.ID] = true
		i := slices.IndexFunc(c.Untouched, func(untouched spec.TaskSet) bool { return untouched.Has(t) })
		if i < 0 {
			break
		}
		c = byID[c.Parents[i]]
		t = c.File.Task(t.Name)
	}
	for _, parent := range c.Parents {
		needed[parent] = true
	}
}
