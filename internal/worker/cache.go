package worker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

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
