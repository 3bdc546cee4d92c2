package cas

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/types"
)

// uses are the trees that tasks have taken as inputs. Their blobs are marked as used only by a sweep, which is far rarer than a task.
type uses struct {
	mutex  sync.Mutex
	byTask map[types.TaskID][]types.Digest
	// unmarked are those that the sweep under way, if any, has yet to mark.
	unmarked []types.Digest
	sweeping bool
}

// Use has sweeps spare a tree, until ForgetUses drops the task.
func (s *Store) Use(task types.TaskID, tree types.Digest) {
	u := &s.uses
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if tree.IsEmpty() || !s.IsCache || slices.Contains(u.byTask[task], tree) {
		return
	}
	if u.byTask[task] = append(u.byTask[task], tree); u.sweeping {
		u.unmarked = append(u.unmarked, tree)
	}
}

// Users lists the tasks that have trees in use.
func (s *Store) Users() []types.TaskID {
	s.uses.mutex.Lock()
	defer s.uses.mutex.Unlock()
	return slices.Collect(maps.Keys(s.uses.byTask))
}

// ForgetUses undoes Use.
func (s *Store) ForgetUses(tasks []types.TaskID) {
	s.uses.mutex.Lock()
	defer s.uses.mutex.Unlock()
	for _, id := range tasks {
		delete(s.uses.byTask, id)
	}
}

// Sweep applies a limit to a cache. It spares the trees in use, and the blobs that have been used since a time. It is for one goroutine at a time.
func (s *Store) Sweep(ctx context.Context, limit retention.Limit, spareSince time.Time) (retention.Removed, error) {
	u, marked := &s.uses, map[types.Digest]bool{}
	u.mutex.Lock()
	trees := slices.Concat(slices.Collect(maps.Values(u.byTask))...)
	u.sweeping = true
	u.mutex.Unlock()
	defer func() {
		u.mutex.Lock()
		defer u.mutex.Unlock()
		u.sweeping, u.unmarked = false, nil
	}()
	for i := 0; i < len(trees) && ctx.Err() == nil; i++ {
		s.mark(trees[i], marked)
	}
	return retention.Sweep(ctx, limit, spareSince, func(yield func(retention.Item) bool) {
		for item := range retention.Files(s.dir, "??") {
			remove := item.Remove
			item.Remove = func() (bool, error) {
				u.mutex.Lock()
				defer u.mutex.Unlock()
				for ; len(u.unmarked) > 0; u.unmarked = u.unmarked[1:] {
					s.mark(u.unmarked[0], marked)
				}
				return remove()
			}
			if !yield(item) {
				return
			}
		}
	})
}

// mark has all that is present of a tree count as used now.
func (s *Store) mark(tree types.Digest, marked map[types.Digest]bool) {
	if marked[tree] || !s.Has(tree) {
		return
	}
	marked[tree] = true
	folder, _ := s.Folder(tree) // of a damaged one, nothing can be spared
	for _, entry := range folder {
		if entry.Kind == Directory {
			s.mark(entry.Digest, marked)
		} else {
			s.Has(entry.Digest)
		}
	}
}
