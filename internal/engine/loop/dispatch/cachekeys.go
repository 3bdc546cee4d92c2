package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// applyCacheKeys renames each of the request's caches that has a key, after the content of the key's files at the
// task's commit.
func (d *Dispatcher) applyCacheKeys(h *Handle, order Order, request *types.TaskRequest, expires time.Time) error {
	for name, key := range order.Spec.CacheKeys {
		wanted := spec.Inputs{Root: ".", Unprepared: true}
		wanted.Paths, wanted.Omit = glob.SplitList(key)
		files, err := d.retryGathering(h.ctx, h, expires, func(ctx context.Context) (types.Digest, error) {
			return d.pinCommitFiles(ctx, order, wanted)
		})
		if err != nil {
			return fmt.Errorf("the key of cache %q: %w", name, err)
		}
		if files.IsEmpty() {
			d.options.Log.Warn("a cache's key matches no file of the commit, so the task shares that cache with all such commits",
				"task", order.Task.Name, "commit", order.Task.Commit.Short(), "cache", name, "key", key)
		}
		request.Caches = order.Spec.WithCacheKey(request.Caches, name, files)
	}
	return nil
}
