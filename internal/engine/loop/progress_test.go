package loop_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// A leader gives up its lease when its progress stands still for five minutes.
func TestProgressStopsOnlyWhenTheLoopIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newOutageWorld(t)
		w.requests = loop.NewRequests()
		hangs, release := make(chan struct{}), make(chan struct{})
		w.failWrite = func(ctx context.Context) error {
			select {
			case <-hangs:
				<-release
			case <-ctx.Done():
			}
			return context.DeadlineExceeded
		}
		assert.Equal(t, "progress before the start", w.requests.Progress(), 0)
		w.start(t)
		progressesIn := func(d time.Duration) bool {
			before := w.requests.Progress()
			time.Sleep(d)
			return w.requests.Progress() > before
		}
		time.Sleep(5 * time.Minute)
		assert.Equal(t, "progress while idle", progressesIn(2*time.Second), true)

		w.storeDown.Store(true)
		w.commits <- "b"
		for range 10 {
			assert.Equal(t, "progress while the store is away", progressesIn(2*time.Minute), true)
		}
		close(hangs)
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "progress in a call that never returns", progressesIn(outageLength), false)
		w.storeDown.Store(false)
		close(release)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, "progress afterwards", progressesIn(2*time.Second), true)
	})
}
