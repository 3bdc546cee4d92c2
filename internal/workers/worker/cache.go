package worker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/types"
)

func (r *run) mountCaches() error {
	for _, cache := range r.request.Caches {
		dir := r.lendCache(cache.Name)
		r.caches = append(r.caches, dir)
		if err := r.mountCache(cache, dir); err != nil {
			return fmt.Errorf("provide the cache %q: %w", cache.Name, err)
		}
	}
	return nil
}

// lendCache returns the first folder of that name that no other task has. Tasks
// that run at the same time thus fill copies of their own, and none waits.
func (w *Worker) lendCache(name string) string {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for i := 0; ; i++ {
		if dir := filepath.Join(w.Dir, "caches", name, strconv.Itoa(i)); !w.lent[dir] {
			w.lent[dir] = true
			return dir
		}
	}
}

func (r *run) mountCache(cache types.Cache, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil || cache.Path == "" {
		return err
	}
	// The inputs may hold symlinks, which must not lead these changes out of the folder.
	root, err := os.OpenRoot(r.slot.taskDir())
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(root.MkdirAll(filepath.Dir(cache.Path), 0o755), root.RemoveAll(cache.Path), root.Symlink(dir, cache.Path))
}

// Caches lists the folders of the named caches, for a sweep. Each counts as used when its last task ended.
func (w *Worker) Caches() (all []retention.Item) {
	dirs, _ := fs.Glob(os.DirFS(w.Dir), "caches/*/*") // Glob fails only for a malformed pattern.
	for _, dir := range dirs {
		dir = filepath.Join(w.Dir, dir)
		info, err := os.Lstat(dir)
		if err != nil {
			continue
		}
		item := retention.Item{Used: info.ModTime(), Bytes: retention.FolderBytes(dir), Remove: func() (bool, error) { return w.removeCache(dir, info.ModTime()) }}
		w.mutex.Lock()
		if w.lent[dir] {
			item.Used = time.Now()
		}
		w.mutex.Unlock()
		all = append(all, item)
	}
	return all
}

// removeCache deletes a cache folder, unless a task has used it since it was listed. It first renames
// the folder, under the mutex, so that no task can get a half-deleted cache. If the deletion is cut
// short, the next Open completes it.
func (w *Worker) removeCache(dir string, lastUsed time.Time) (removed bool, err error) {
	trash := filepath.Join(w.slotsDir(), "cache.old")
	if err := errors.Join(removeAll(trash), os.MkdirAll(w.slotsDir(), 0o755)); err != nil {
		return false, err
	}
	w.mutex.Lock()
	if info, statErr := os.Lstat(dir); statErr == nil && !w.lent[dir] && info.ModTime().Equal(lastUsed) {
		err = os.Rename(dir, trash)
		removed = err == nil
	}
	if !w.lendsAnyOf(filepath.Dir(dir)) {
		_ = os.Remove(filepath.Dir(dir)) // This fails, as it should, if the cache has other copies.
	}
	w.mutex.Unlock()
	return removed, errors.Join(err, removeAll(trash))
}

// lendsAnyOf reports whether a task is using any copy of a cache. The caller holds the mutex.
func (w *Worker) lendsAnyOf(named string) bool {
	for dir := range w.lent {
		if filepath.Dir(dir) == named {
			return true
		}
	}
	return false
}
