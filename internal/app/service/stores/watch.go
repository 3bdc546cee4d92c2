package stores

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
)

// fileCheckInterval is the time between two checks of the store's files.
const fileCheckInterval = time.Second

// fileChecker is a store that consists of files, and can tell whether they are still in place.
type fileChecker interface {
	CheckFiles() error
}

// FileWatch notices that the store's files were deleted, moved or replaced, even while nothing is being written.
type FileWatch struct {
	// store is nil for a store without files.
	store fileChecker
	lost  atomic.Bool
}

// NewFileWatch returns a watch that has not started.
func NewFileWatch(store db.DB) *FileWatch {
	checker, _ := store.(fileChecker)
	return &FileWatch{store: checker}
}

// Run checks the files until ctx ends, and logs each change of their state.
func (w *FileWatch) Run(ctx context.Context, log *slog.Logger) {
	for w.store != nil && retry.Sleep(ctx, fileCheckInterval) {
		err := w.store.CheckFiles()
		wasLost := w.lost.Swap(err != nil)
		switch {
		case err != nil && !wasLost:
			log.Error("the store has lost a file, and refuses all writes", "error", err)
		case err == nil && wasLost:
			log.Info("the store's files are back in place")
		}
	}
}

// Ready returns an error if the last check failed. It names no path, since anybody may ask whether a service is ready.
func (w *FileWatch) Ready() error {
	if w.lost.Load() {
		return errors.New("a file of the store was deleted, moved or replaced")
	}
	return nil
}
