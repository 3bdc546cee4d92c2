package cas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// Outputs says what to keep of a task's folder. Its fields are those of a types.TaskRequest.
type Outputs struct {
	// Paths are clean, relative paths of files and folders, in which no character is special.
	Paths []string
	// Patterns add to the paths, and Excludes take away from both. Both have the syntax of a glob.List.
	Patterns, Excludes []string
}

// CollectMatching is CollectOutputs for outputs of a task's own folder that may have patterns. A wildcard never leads
// through a symlink. A name that a pattern spells out does, if the link stays inside the folder.
func (s *Store) CollectMatching(ctx context.Context, task TaskFolder, outputs Outputs) (types.Digest, error) {
	outputs = outputs.withLiteralNames(task.Dir)
	finder := pathFinder{root: task.Dir, confined: task.Confined}
	// The paths within one group do not overlap.
	var groups [][]string
	unlessExcluded := glob.NewList([]string{"."}, outputs.Excludes)
	for _, at := range outputs.Paths {
		if err := task.checkConfined(at); err != nil {
			return types.Digest{}, err
		}
		found, _, err := finder.find(ctx, filepath.Clean(at), unlessExcluded.At(filepath.ToSlash(filepath.Clean(at))))
		if err != nil {
			return types.Digest{}, fmt.Errorf("keep the output %q: %w", at, err)
		}
		groups = append(groups, found)
	}
	if len(outputs.Patterns) > 0 {
		found, _, err := finder.find(ctx, ".", glob.NewList(outputs.Patterns, outputs.Excludes).At("."))
		if err != nil {
			return types.Digest{}, fmt.Errorf("find the outputs %q: %w", outputs.Patterns, err)
		}
		groups = append(groups, found)
	}
	links := &linkResolver{task: task, root: task.Dir, outputs: slices.Concat(groups...)}
	return (&collector{store: s, links: links}).tree(ctx, task.Dir, slices.Values(groups))
}

// withLiteralNames turns the exclusion "!x" back into a path if the folder has something that is really named "!x".
func (o Outputs) withLiteralNames(dir string) Outputs {
	literal := Outputs{Paths: slices.Clone(o.Paths), Patterns: o.Patterns}
	for _, exclusion := range o.Excludes {
		if _, err := os.Lstat(filepath.Join(dir, "!"+exclusion)); err == nil && filepath.IsLocal("!"+exclusion) {
			literal.Paths = append(literal.Paths, "!"+exclusion)
		} else {
			literal.Excludes = append(literal.Excludes, exclusion)
		}
	}
	return literal
}

// pathFinder finds what a glob.List selects on disk.
type pathFinder struct {
	root string
	// confined is [TaskFolder.Confined].
	confined bool
}

// find returns the selected paths at and below a relative path, whose cursor is given. If whole is set, nothing there
// was left out, and the result is that path alone, which need not exist.
func (f pathFinder) find(ctx context.Context, at string, cursor glob.Cursor) (found []string, whole bool, _ error) {
	if cursor.SelectsAll() {
		return []string{at}, true, nil
	}
	if cursor.SelectsNothing() {
		return nil, false, nil
	}
	info, err := os.Lstat(filepath.Join(f.root, at))
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case info.IsDir():
		return f.findInFolder(ctx, at, cursor)
	case cursor.Selected():
		return []string{at}, true, nil
	}
	return nil, false, nil
}

// findInFolder is find for a folder, or for a symlink to one that is to be followed.
func (f pathFinder) findInFolder(ctx context.Context, at string, cursor glob.Cursor) (found []string, whole bool, _ error) {
	children, err := os.ReadDir(filepath.Join(f.root, at))
	if errors.Is(err, fs.ErrPermission) && !cursor.Selected() {
		return nil, false, nil // Like a shell, a wildcard passes over a folder that it cannot read.
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, false, err
	}
	whole = cursor.Selected()
	for _, child := range children {
		more, childIsWhole, err := f.findAtChild(ctx, filepath.Join(at, child.Name()), child, cursor)
		if err != nil {
			return nil, false, err
		}
		found = append(found, more...)
		whole = whole && childIsWhole
	}
	if whole {
		return []string{at}, true, nil
	}
	return found, false, nil
}

// findAtChild is find for an entry of a folder. It takes the cursor of that folder.
func (f pathFinder) findAtChild(ctx context.Context, at string, child fs.DirEntry, parent glob.Cursor) (found []string, whole bool, _ error) {
	cursor := parent.Enter(child.Name())
	switch {
	case child.IsDir():
		return f.find(ctx, at, cursor)
	case cursor.Selected():
		return []string{at}, true, nil
	case child.Type()&fs.ModeSymlink != 0:
		if named := parent.EnterByName(child.Name()); !named.SelectsNothing() && f.isFolderInside(at) {
			return f.findInFolder(ctx, at, named)
		}
	}
	return nil, false, nil
}

// isFolderInside reports whether a symlink leads to a folder that is inside the root.
func (f pathFinder) isFolderInside(link string) bool {
	if f.confined {
		info, err := statInside(f.root, link)
		return err == nil && info.IsDir()
	}
	target, err := filepath.EvalSymlinks(filepath.Join(f.root, link))
	if _, inside := below(realPath(f.root), target); err != nil || !inside {
		return false
	}
	info, err := os.Stat(target)
	return err == nil && info.IsDir()
}
