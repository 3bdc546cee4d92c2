// Package overlay lays files of the working copy over every commit, so that old commits can run a new test or script.
package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/inputs"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

// These limit an overlay as a whole. A larger one is most likely a mistake, such as a folder of build outputs.
const (
	maxBytes   = 256 << 20
	maxEntries = 20_000
)

// Overlay is a copy of some files of a working tree. Later changes to those files do not affect it.
type Overlay struct {
	store *cas.Store
	// Tree holds the files at their paths from the root of the working tree.
	Tree types.Digest
}

// Read copies files and folders of a working tree into a store. A relative path starts at the current folder. If
// that is outside the working tree and the path does not lead into it, the path starts at the tree's root.
func Read(ctx context.Context, store *cas.Store, workTree string, paths []string) (*Overlay, error) {
	if workTree == "" {
		return nil, errors.New("--overlay needs a repository with a working copy on this machine")
	}
	var inTree []string
	var total size
	for _, path := range paths {
		relative, err := locate(workTree, path)
		if err == nil {
			err = total.add(filepath.Join(workTree, relative))
		}
		if err != nil {
			return nil, fmt.Errorf("--overlay %q: %w", path, err)
		}
		inTree = append(inTree, relative)
	}
	tree, err := store.Collect(ctx, workTree, inTree)
	if err != nil {
		return nil, fmt.Errorf("--overlay: %w", err)
	}
	return &Overlay{store: store, Tree: tree}, nil
}

// locate returns a path as seen from the root of the working tree.
func locate(workTree, path string) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty")
	}
	current, err := os.Getwd()
	if err == nil {
		current, err = filepath.EvalSymlinks(current)
	}
	if err != nil {
		return "", err
	}
	absolute := path
	if !filepath.IsAbs(path) {
		absolute = filepath.Join(current, path)
		if !contains(workTree, current) && !contains(workTree, absolute) && filepath.IsLocal(path) && !exists(absolute) {
			absolute = filepath.Join(workTree, path)
		}
	}
	absolute = filepath.Clean(absolute)
	if !exists(absolute) {
		return "", fmt.Errorf("there is no file or folder %s", absolute)
	}
	// A link on the way may lead out of the tree. A link at the end is copied as a link.
	folder, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	if err != nil {
		return "", err
	}
	relative, err := filepath.Rel(workTree, filepath.Join(folder, filepath.Base(absolute)))
	switch {
	case err != nil || !filepath.IsLocal(relative):
		return "", fmt.Errorf("it is outside the repository %s", workTree)
	case relative == ".":
		return "", errors.New("it is the whole working copy, which would make all commits alike; name the files that they lack")
	case slices.Contains(strings.Split(filepath.ToSlash(relative), "/"), ".git"):
		return "", errors.New("it belongs to git")
	}
	return relative, nil
}

func contains(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// size sums up the files of an overlay.
type size struct{ bytes, entries int64 }

// add counts what is at a path, and returns an error once a limit is passed.
func (s *size) add(path string) error {
	return filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		s.entries++
		if info.Mode().IsRegular() {
			s.bytes += info.Size()
		}
		if s.bytes > maxBytes || s.entries > maxEntries {
			return fmt.Errorf("an overlay may hold at most %d MiB, in %d files and folders", maxBytes>>20, maxEntries)
		}
		return nil
	})
}

// Apply returns the files that a task takes from a commit, with the part of the overlay that its inputs select laid
// over them. checkoutName is the name of the checkout's folder, for inputs whose root is above it.
func (o *Overlay) Apply(ctx context.Context, files types.Digest, wanted spec.Inputs, checkoutName string) (types.Digest, error) {
	if len(wanted.Paths) == 0 {
		return files, nil
	}
	above, err := o.store.Nest(checkoutName, cas.Entry{Kind: cas.Directory, Digest: o.Tree})
	if err != nil {
		return types.Digest{}, err
	}
	// The inputs may also name what a prepare command has put beside the checkout, and that is no error here.
	workspace := inputs.Workspace{Node: inputs.Stored(o.store, above), CheckoutName: checkoutName, Prepared: true}
	selected, err := workspace.Select(ctx, o.store, wanted)
	if err != nil {
		return types.Digest{}, fmt.Errorf("read the overlay: %w", err)
	}
	return o.store.Overlay(files, selected)
}
