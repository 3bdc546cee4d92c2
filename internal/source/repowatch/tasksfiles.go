package repowatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// TasksFile is the result of parsing a tasks file. Commits whose files have the same path and content share one.
type TasksFile struct {
	// File is nil if the tasks file is broken.
	File *spec.File
	// Err says why it is broken.
	Err      error
	Warnings document.Problems
	// WorkingCopy is the file's path in the working tree, if it was read from there and not from a commit.
	WorkingCopy string
	// imageWarnings are added to Warnings for the pools that cannot run containers.
	imageWarnings map[types.Pool]document.Problem
}

// ReadTasksFile reads a tasks file from disk, and marks it as one that no commit holds. The error is only for a file
// that cannot be read; a broken one has Err set.
func ReadTasksFile(path string, defaultPool types.Pool) (*TasksFile, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := parse(path, data, defaultPool)
	if file.File != nil {
		file.File.MarkExternal()
	}
	return file, nil
}

// ReadWorkingCopy reads the tasks file of a work tree. It returns nil if there is none.
func ReadWorkingCopy(dir string, defaultPool types.Pool) (*TasksFile, error) {
	name := tasksfile.Find(dir)
	if name == "" {
		return nil, nil
	}
	file, err := ReadTasksFile(filepath.Join(dir, name), defaultPool)
	if err == nil {
		file.WorkingCopy = name
	}
	return file, err
}

func parse(name string, data []byte, defaultPool types.Pool) *TasksFile {
	result, err := tasksfile.Parse(name, data, defaultPool)
	return &TasksFile{File: result.File, Err: err, Warnings: result.Warnings, imageWarnings: result.ImageWarnings}
}

// withImageWarnings returns the file with a warning added for each of these pools in which a task names an image. It
// returns a copy, since several repositories may share one file. f may be nil.
func (f *TasksFile) withImageWarnings(poolsWithoutImages []types.Pool) *TasksFile {
	if f == nil || len(f.imageWarnings) == 0 {
		return f
	}
	warned := *f
	for _, pool := range poolsWithoutImages {
		if warning, found := f.imageWarnings[pool]; found {
			warned.Warnings = append(slices.Clip(warned.Warnings), warning)
		}
	}
	return &warned
}

// adapt applies the options to a tasks file, which may be nil. With an overlay it changes the file, which no other
// watcher may then use.
func (o Options) adapt(f *TasksFile) *TasksFile {
	if f != nil && f.File != nil && o.Overlay != (types.Digest{}) {
		f.File.MarkOverlaid(o.Overlay)
	}
	return f.withImageWarnings(o.PoolsWithoutImages)
}

// fileKey identifies a tasks file by its path in the commit and by its content.
type fileKey struct {
	path    string
	content repo.ObjectID
}

// fileCache parses each distinct tasks file once, and keeps it while a commit of the window uses it.
type fileCache struct {
	mirror  *repo.Mirror
	options Options

	// mutex guards the two maps. The callers of at and find hold it.
	mutex sync.Mutex
	// keys says which file each commit has. It holds the zero key for a commit that has none.
	keys   map[types.CommitID]fileKey
	parsed map[fileKey]*TasksFile
}

func newFileCache(mirror *repo.Mirror, options Options) *fileCache {
	options.Override = options.adapt(options.Override)
	options.Fallback = options.adapt(options.Fallback)
	return &fileCache{mirror: mirror, options: options, keys: map[types.CommitID]fileKey{}, parsed: map[fileKey]*TasksFile{}}
}

// load returns the tasks files of the given commits, and drops all others from the cache.
func (c *fileCache) load(ctx context.Context, commits []types.CommitID) (map[types.CommitID]*TasksFile, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	files, inWindow, used := map[types.CommitID]*TasksFile{}, map[types.CommitID]bool{}, map[fileKey]bool{}
	for _, commit := range commits {
		file, err := c.at(ctx, commit)
		if err != nil {
			return nil, err
		}
		if file != nil {
			files[commit] = file
		}
		inWindow[commit] = true
		used[c.keys[commit]] = true
	}
	maps.DeleteFunc(c.keys, func(id types.CommitID, _ fileKey) bool { return !inWindow[id] })
	maps.DeleteFunc(c.parsed, func(key fileKey, _ *TasksFile) bool { return !used[key] })
	return files, nil
}

// at returns the tasks file that applies to a commit, or nil if there is none.
func (c *fileCache) at(ctx context.Context, commit types.CommitID) (*TasksFile, error) {
	if c.options.Override != nil {
		return c.options.Override, nil
	}
	key, err := c.find(ctx, commit)
	if err == nil && key == (fileKey{}) {
		return c.options.Fallback, nil
	}
	if err == nil && c.parsed[key] == nil {
		var data []byte
		// One byte more than the limit lets the parser see that a file is too long.
		data, err = c.mirror.ReadFile(ctx, key.content, document.MaxBytes+1)
		if err == nil {
			c.parsed[key] = c.options.adapt(parse(key.path, data, c.options.DefaultPool))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the tasks file of commit %s: %w", commit.Short(), err)
	}
	return c.parsed[key], nil
}

func (c *fileCache) find(ctx context.Context, commit types.CommitID) (fileKey, error) {
	key, known := c.keys[commit]
	if known {
		return key, nil
	}
	for _, path := range tasksfile.Paths() {
		content, err := c.mirror.FindFile(ctx, commit, path)
		if err != nil {
			return key, err
		}
		if content != "" {
			key = fileKey{path, content}
			break
		}
	}
	c.keys[commit] = key
	return key, nil
}

// TasksFileAt returns the tasks file of any commit, whether it is in the window or not. It returns nil if there is
// none.
func (w *Watcher) TasksFileAt(ctx context.Context, commit types.CommitID) (*TasksFile, error) {
	w.files.mutex.Lock()
	defer w.files.mutex.Unlock()
	return w.files.at(ctx, commit)
}

// TasksAt returns the tasks of a commit, or nil if its tasks file is absent or broken.
func (w *Watcher) TasksAt(ctx context.Context, commit types.CommitID) (*spec.File, error) {
	file, err := w.TasksFileAt(ctx, commit)
	if file == nil {
		return nil, err
	}
	return file.File, nil
}

// Usable returns the file's tasks, or an error that says why there are none. It may be called on nil.
func (f *TasksFile) Usable() (*spec.File, error) {
	switch {
	case f == nil:
		return nil, errors.New("the commit has no tasks file")
	case f.Err != nil:
		return nil, fmt.Errorf("the commit's tasks file is broken:\n%w", f.Err)
	}
	return f.File, nil
}
