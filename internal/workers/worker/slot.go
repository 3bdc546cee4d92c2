package worker

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/scheduler/scheduler/internal/workers/process"
)

// slot is a place for one task at a time. Its paths stay the same from task to
// task, so that compilers' caches hit.
type slot struct {
	dir        string
	supervisor *process.Supervisor
	// busy is set while a task has the slot. The worker's mutex guards it.
	busy bool
	// clearing counts the deletions of old folders that are in progress.
	clearing sync.WaitGroup
	// made holds the metadata of each of the slot's folders from when it was new.
	made map[string]fs.FileInfo
}

// takeSlot returns the first idle slot, or a new one.
func (w *Worker) takeSlot() *slot {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, s := range w.slots {
		if !s.busy {
			s.busy = true
			return s
		}
	}
	dir := filepath.Join(w.slotsDir(), strconv.Itoa(len(w.slots)))
	s := &slot{dir: dir, supervisor: process.NewSupervisor(dir), busy: true, made: map[string]fs.FileInfo{}}
	w.slots = append(w.slots, s)
	return s
}

const taskFolderName = "task"

func (s *slot) taskDir() string { return filepath.Join(s.dir, taskFolderName) }

func (s *slot) outDir() string { return filepath.Join(s.dir, "out") }

// homeDir is the HOME of a task in a container.
func (s *slot) homeDir() string { return filepath.Join(s.dir, "home") }

// makeFolder makes an empty folder, whatever an earlier task did to its place.
func (s *slot) makeFolder(dir string) (err error) {
	if s.isUntouched(dir) {
		return nil
	}
	if os.Mkdir(dir, 0o755) != nil {
		if err := cmp.Or(removeAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
			return err
		}
	}
	s.made[dir], err = os.Lstat(dir)
	return err
}

// isUntouched reports whether a folder's metadata is still as makeFolder left it.
func (s *slot) isUntouched(dir string) bool {
	now, err := os.Lstat(dir)
	made := s.made[dir]
	return err == nil && made != nil && os.SameFile(now, made) && now.Mode() == made.Mode() && now.ModTime().Equal(made.ModTime())
}

// clear moves a folder aside and deletes it while the next task runs. If that fails, makeFolder or the next
// Open tries again, and reports the error. A folder that the task did not touch is reused, since making
// a new one adds a tenth to the cost of a short task.
func (s *slot) clear(dir string) {
	if s.isUntouched(dir) {
		// A file system's times are too coarse to show every change.
		if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
			return
		}
	}
	delete(s.made, dir)
	s.clearing.Wait()
	if trash := dir + ".old"; os.Rename(dir, trash) == nil {
		s.clearing.Go(func() { _ = removeAll(trash) })
	}
}

func (s *slot) close() {
	s.supervisor.Close()
	s.clearing.Wait()
}
