package repowatch

import (
	"cmp"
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

// TasksFile is the result of parsing a tasks file. Commits share one if their files, and all that
// those include, have the same paths and contents.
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
	// pathWarnings apply to the entries of paths that match no file.
	pathWarnings map[string]document.Problem
	// whole is set if File has only some of its tasks.
	whole *spec.File
}

// ReadTasksFile reads a tasks file and its includes from disk, and marks it as one that no commit holds. The error is
// only for a file that cannot be read; a broken one has Err set.
func ReadTasksFile(path string, defaultPool types.Pool) (*TasksFile, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file := parse(tasksfile.OnDisk(path), data, defaultPool)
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

func parse(source tasksfile.Source, data []byte, defaultPool types.Pool) *TasksFile {
	result, err := tasksfile.ParseFrom(source, data, defaultPool)
	return &TasksFile{File: result.File, Err: err, Warnings: result.Warnings, imageWarnings: result.ImageWarnings, pathWarnings: result.PathWarnings}
}

// withImageWarnings returns the file with a warning added for each pool that ignores the image which a task names. It
// returns a copy, since several repositories may share one file.
func (f *TasksFile) withImageWarnings(pools map[types.Pool]spec.Containers) *TasksFile {
	if len(f.imageWarnings) == 0 {
		return f
	}
	warned := *f
	for _, pool := range slices.Sorted(maps.Keys(f.imageWarnings)) {
		if rules, known := pools[pool]; known && rules.IgnoreImages() {
			warned.Warnings = append(slices.Clip(warned.Warnings), f.imageWarnings[pool])
		}
	}
	return &warned
}

// adapt applies the options to a tasks file, which may be nil. With an overlay or MarkContained it changes the file,
// which no other watcher may then use.
func (o Options) adapt(f *TasksFile) *TasksFile {
	if f != nil && f.File != nil && o.Overlay != (types.Digest{}) {
		f.File.MarkOverlaid(o.Overlay)
	}
	if f == nil || o.Containers == nil {
		return f
	}
	pools := o.Containers()
	if f.File != nil && o.MarkContained {
		f.File.MarkContained(pools)
	}
	return f.withImageWarnings(pools)
}

// fileKey identifies a tasks file by its path in the commit and by its content.
type fileKey struct {
	path    string
	content repo.ObjectID
}

// parsedFile is a tasks file as it came out with one version of the files that it includes.
type parsedFile struct {
	*TasksFile
	includes includes
}

// fileCache parses each distinct tasks file once, and keeps it while a commit of the window uses it.
type fileCache struct {
	mirror  *repo.Mirror
	options Options

	// mutex guards the fields below. The callers of at hold it.
	mutex sync.Mutex
	// only holds the texts that were given to KeepOnly.
	only []string
	// keys says which file each commit has. It holds nil for a commit that has none.
	keys map[types.CommitID]*TasksFile
	// parsed holds the versions of each file, oldest first. A file without includes has one.
	parsed   map[fileKey][]parsedFile
	searches map[searchKey]search
}

func newFileCache(mirror *repo.Mirror, options Options) *fileCache {
	options.Override = options.adapt(options.Override)
	options.Fallback = options.adapt(options.Fallback)
	return &fileCache{
		mirror: mirror, options: options,
		keys: map[types.CommitID]*TasksFile{}, parsed: map[fileKey][]parsedFile{}, searches: map[searchKey]search{},
	}
}

// load returns the tasks files of the given commits, and drops all others from the cache.
func (c *fileCache) load(ctx context.Context, commits []types.CommitID) (map[types.CommitID]*TasksFile, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	files, inWindow, used := map[types.CommitID]*TasksFile{}, map[types.CommitID]bool{}, map[*TasksFile]bool{}
	for _, commit := range commits {
		file, err := c.at(ctx, commit)
		if err != nil {
			return nil, err
		}
		if file != nil {
			files[commit] = file
		}
		inWindow[commit] = true
		used[file] = true
	}
	maps.DeleteFunc(c.keys, func(id types.CommitID, _ *TasksFile) bool { return !inWindow[id] })
	for key, versions := range c.parsed {
		c.parsed[key] = slices.DeleteFunc(versions, func(version parsedFile) bool { return !used[version.TasksFile] })
	}
	maps.DeleteFunc(c.parsed, func(_ fileKey, versions []parsedFile) bool { return len(versions) == 0 })
	return files, nil
}

// at returns the tasks file that applies to a commit, or nil if there is none.
func (c *fileCache) at(ctx context.Context, commit types.CommitID) (*TasksFile, error) {
	if c.options.Override != nil {
		return c.options.Override, nil
	}
	if _, known := c.keys[commit]; !known {
		file, err := c.read(ctx, commit)
		if err != nil {
			return nil, fmt.Errorf("read the tasks file of commit %s: %w", commit.Short(), err)
		}
		c.keys[commit] = file
	}
	return cmp.Or(c.keys[commit], c.options.Fallback), nil
}

// read returns a commit's own tasks file, or nil. It parses the file unless another commit has the same one.
func (c *fileCache) read(ctx context.Context, commit types.CommitID) (*TasksFile, error) {
	key, err := c.find(ctx, commit)
	if err != nil || key == (fileKey{}) {
		return nil, err
	}
	tree := c.treeOf(ctx, commit)
	for _, version := range slices.Backward(c.parsed[key]) {
		agrees := tree.agreesWith(version.includes)
		if tree.failure != nil {
			return nil, tree.failure
		}
		if agrees {
			return version.TasksFile, nil
		}
	}
	// One byte more than the limit lets the parser see that a file is too long.
	data, err := c.mirror.ReadFile(ctx, key.content, document.MaxBytes+1)
	if err != nil {
		return nil, err
	}
	// A new tree records only what this version asks for.
	tree = c.treeOf(ctx, commit)
	file := parse(tasksfile.Source{Name: key.path, Tree: tree, Path: key.path}, data, c.options.DefaultPool)
	if tree.failure != nil {
		return nil, tree.failure
	}
	file = c.narrow(c.options.adapt(file))
	c.parsed[key] = append(c.parsed[key], parsedFile{file, tree.answers})
	return file, nil
}

// find returns the zero key for a commit that has no tasks file.
func (c *fileCache) find(ctx context.Context, commit types.CommitID) (fileKey, error) {
	for _, path := range tasksfile.Paths() {
		content, err := c.mirror.FindFile(ctx, commit, path)
		if err != nil || content != "" {
			return fileKey{path, content}, err
		}
	}
	return fileKey{}, nil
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
