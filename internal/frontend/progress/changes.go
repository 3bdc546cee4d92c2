// Package progress tells people what a scheduler is doing: on a terminal, as
// plain lines, or as a service's log.
package progress

import (
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// news picks out what is new in a list that is given again and again. It remembers only the last list.
type news[K comparable] struct{ last map[K]bool }

func (n *news[K]) update(keys []K) (added, removed []K) {
	current := map[K]bool{}
	for _, key := range keys {
		if !n.last[key] && !current[key] {
			added = append(added, key)
		}
		current[key] = true
	}
	for key := range n.last {
		if !current[key] {
			removed = append(removed, key)
		}
	}
	n.last = current
	return added, removed
}

// fileNews picks out the tasks files that a repository's snapshot brings.
type fileNews map[types.Repo]*news[*repowatch.TasksFile]

func (f fileNews) update(repo types.Repo, snapshot *repowatch.Snapshot) (added []repowatch.Use) {
	if f[repo] == nil {
		f[repo] = &news[*repowatch.TasksFile]{}
	}
	var files []*repowatch.TasksFile
	for _, use := range snapshot.Uses() {
		if files = append(files, use.TasksFile); !f[repo].last[use.TasksFile] {
			added = append(added, use)
		}
	}
	f[repo].update(files)
	return added
}
