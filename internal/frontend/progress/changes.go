// Package progress has the two implementations of loop.Observer that tell people what the scheduler is doing. Console
// is for "scheduler run", on a terminal or as plain lines. Log is for "scheduler serve", and writes a structured log.
//
// The loop passes its observer complete lists again and again, so both use a changeTracker to report each item once.
package progress

import (
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// changeTracker compares each list that it is given with the one before. Its zero value starts from an empty list.
type changeTracker[K comparable] struct{ previous map[K]bool }

// update returns the keys that are new since the last call, in order, and the keys that are gone, in no order.
func (t *changeTracker[K]) update(keys []K) (added, removed []K) {
	current := map[K]bool{}
	for _, key := range keys {
		if !t.previous[key] && !current[key] {
			added = append(added, key)
		}
		current[key] = true
	}
	for key := range t.previous {
		if !current[key] {
			removed = append(removed, key)
		}
	}
	t.previous = current
	return added, removed
}

// tasksFileTracker finds the tasks files of a repository's snapshot that its previous snapshot did not have.
type tasksFileTracker map[types.Repo]*changeTracker[*repowatch.TasksFile]

func (f tasksFileTracker) update(repo types.Repo, snapshot *repowatch.Snapshot) (added []repowatch.Use) {
	if f[repo] == nil {
		f[repo] = &changeTracker[*repowatch.TasksFile]{}
	}
	var files []*repowatch.TasksFile
	for _, use := range snapshot.Uses() {
		files = append(files, use.TasksFile)
		if !f[repo].previous[use.TasksFile] {
			added = append(added, use)
		}
	}
	f[repo].update(files)
	return added
}
