package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/storage/retention"
)

const diskPause = 5 * time.Second

// keepHouse bounds the cache and watches the disk, in a small share of the time.
func (a *Agent) keepHouse(ctx context.Context) {
	sweeps := time.NewTicker(retention.Defaults().Interval)
	defer sweeps.Stop()
	for signal(a.untrimmed); ; {
		select {
		case <-sweeps.C:
			a.sweepCaches(ctx)
		case <-a.untrimmed:
			began := time.Now()
			a.trim(ctx, a.CacheBytes)
			retry.Sleep(ctx, min(diskPause, 20*time.Since(began)))
		case <-time.After(diskPause):
		case <-ctx.Done():
			return
		}
		a.checkDisk(ctx)
	}
}

func (a *Agent) sweepCaches(ctx context.Context) {
	limit := retention.Limit{Age: retention.Defaults().Caches.Age, Size: a.NamedCacheBytes}
	if _, err := retention.Sweep(ctx, limit, time.Now(), slices.Values(a.worker.Caches())); err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot delete a named cache", "error", err)
	}
}

// trim spares what the tasks at hand have used.
func (a *Agent) trim(ctx context.Context, limit int64) {
	spareSince := time.Now()
	a.mutex.Lock()
	for _, t := range a.tasks {
		if since := t.accepted.Add(-retention.CoarsestTime); since.Before(spareSince) {
			spareSince = since
		}
	}
	a.mutex.Unlock()
	if _, err := a.store.Sweep(ctx, retention.Limit{Size: limit}, spareSince); err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot trim the cache", "error", err)
	}
}

// checkDisk gives up the cache before it gives up working.
func (a *Agent) checkDisk(ctx context.Context) {
	isLow := func() bool {
		free, err := freeBytes(a.dir.Root())
		return err == nil && free < uint64(a.MinFreeBytes)
	}
	var trouble string
	if isLow() {
		if a.trim(ctx, 0); isLow() {
			trouble = fmt.Sprintf("its disk has less than %s free", humanize.IBytes(uint64(a.MinFreeBytes)))
		}
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if trouble == a.trouble {
		return
	} else if a.trouble = trouble; trouble == "" {
		a.Log.Info("the disk has room again")
	} else {
		a.Log.Warn("the worker takes no tasks: "+trouble, "data", a.dir.Root())
	}
	a.endPoll()
}
