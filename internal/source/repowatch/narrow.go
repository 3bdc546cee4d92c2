package repowatch

import (
	"context"
	"fmt"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// This file has what "scheduler run" can ask of a watcher before its first poll.

// FollowWorkingCopy ends the window with a commit of the working tree's files, whose parent is HEAD, and returns that
// commit. It returns "" if there are no uncommitted changes. Untracked files in dataFolder are left out.
//
// The window is then a range, so nothing is deployed from its end. That end gets the jobs of the branch that is checked out.
func (w *Watcher) FollowWorkingCopy(ctx context.Context, dataFolder string) (types.CommitID, error) {
	if w.WorkTree == "" {
		return "", fmt.Errorf("%s has no working copy on this machine", w.Name)
	}
	refs, err := w.Sync(ctx)
	if err != nil {
		return "", err
	}
	w.bad, err = w.CommitWorkingCopy(ctx, refs.Head, dataFolder)
	if err != nil || w.bad == refs.Head {
		return "", err
	}
	w.endsWithWorkingCopy = true
	if w.options.Window.Commits > 0 {
		w.options.Window.Commits++
	}
	return w.bad, nil
}

// KeepOnly takes from every tasks file all but the tasks that some texts select, and their dependencies.
func (w *Watcher) KeepOnly(texts []string) {
	c := w.files
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.only = texts
	c.options.Override, c.options.Fallback = c.narrow(c.options.Override), c.narrow(c.options.Fallback)
}

// narrow applies KeepOnly to a tasks file, which may be nil. It returns a copy, since watchers may share the file.
func (c *fileCache) narrow(f *TasksFile) *TasksFile {
	if len(c.only) == 0 || f == nil || f.File == nil {
		return f
	}
	narrowed := *f
	narrowed.whole = f.File
	narrowed.File, narrowed.Err = f.File.Only(f.File.Select(c.only...))
	return &narrowed
}

// Whole returns all of the file's tasks, including those that KeepOnly has taken away. It is nil for a broken file.
func (f *TasksFile) Whole() *spec.File {
	if f.whole != nil {
		return f.whole
	}
	return f.File
}

// hasMainCheckedOut reports whether the working copy is on the main branch, or has no commit yet.
func (w *Watcher) hasMainCheckedOut(ctx context.Context, refs *repo.Refs) bool {
	name := w.CheckedOutBranch(ctx)
	return len(refs.Branches) == 0 || name == "main" || name == "master" && refs.Branches["main"] == ""
}
