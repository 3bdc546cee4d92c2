package cas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/types"
)

// Materialize copies a tree into an existing folder. It replaces whatever is in the way, and never follows a
// symlink. The files are real copies, so changing them cannot harm the store.
//
// It goes on after a missing blob, and returns that error at the end. Reading a damaged blob deletes it, so one call
// clears out all the damaged blobs of the tree.
func (s *Store) Materialize(ctx context.Context, tree types.Digest, dir string) error {
	m := &materializer{store: s}
	m.group, ctx = errgroup.WithContext(ctx)
	m.group.SetLimit(runtime.GOMAXPROCS(0))
	m.group.Go(func() error { return m.folder(ctx, tree, dir) })
	return cmp.Or(m.group.Wait(), m.missing)
}

// materializer is the state of one call of Materialize.
type materializer struct {
	store *Store
	// group runs the goroutines that fill subfolders.
	group *errgroup.Group
	// once guards missing, which is the error for the first blob that was found missing.
	once    sync.Once
	missing error
}

// deferIfMissing keeps an error about a missing blob for the end, and returns any other error.
func (m *materializer) deferIfMissing(err error) error {
	if errors.Is(err, ErrMissing) {
		m.once.Do(func() { m.missing = err })
		return nil
	}
	return err
}

func (m *materializer) folder(ctx context.Context, tree types.Digest, dir string) error {
	folder, err := m.store.Folder(tree)
	if err != nil {
		return m.deferIfMissing(err)
	}
	for name, entry := range folder {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		path := filepath.Join(dir, name)
		err := m.create(path, entry)
		if errors.Is(err, fs.ErrExist) {
			err = m.replace(path, entry)
		}
		if err == nil && entry.Kind == Directory {
			// If all goroutines are busy, this one does the work. To wait for a free one could deadlock.
			fill := func() error { return m.folder(ctx, entry.Digest, path) }
			if !m.group.TryGo(fill) {
				err = fill()
			}
		}
		if err := m.deferIfMissing(err); err != nil {
			return err
		}
	}
	return nil
}

func (m *materializer) create(path string, entry Entry) error {
	mode := fs.FileMode(0o644)
	switch entry.Kind {
	case Directory:
		return os.Mkdir(path, 0o755)
	case Symlink:
		return os.Symlink(entry.Target, path)
	case Executable:
		mode = 0o755
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(m.store.Read(file, entry.Digest), file.Close())
}

// replace creates an entry at a path that is taken. An existing folder stays if the entry is a folder too, so the
// two are merged.
func (m *materializer) replace(path string, entry Entry) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() && entry.Kind == Directory {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return m.create(path, entry)
}

// Collect stores the files and folders at the given paths under root, and returns them as one tree. The paths must
// be clean and relative. Paths that do not exist are left out, as are sockets, pipes and devices.
func (s *Store) Collect(ctx context.Context, root string, paths []string) (types.Digest, error) {
	var trees []types.Digest
	for _, at := range paths {
		entry, found, err := s.collect(ctx, filepath.Join(root, at))
		if err != nil {
			return types.Digest{}, fmt.Errorf("keep the output %q: %w", at, err)
		}
		if found && (at != "." || entry.Kind == Directory) {
			tree, err := s.Nest(at, entry)
			if err != nil {
				return types.Digest{}, err
			}
			trees = append(trees, tree)
		}
	}
	return s.Overlay(trees...)
}

func (s *Store) collect(ctx context.Context, path string) (entry Entry, found bool, err error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return entry, false, nil
	case err != nil || ctx.Err() != nil:
		return entry, false, cmp.Or(err, ctx.Err())
	case info.Mode().IsRegular():
		if info.Mode()&0o100 != 0 {
			entry.Kind = Executable
		}
		entry.Digest, err = s.putFile(path, info.Size())
	case info.Mode()&fs.ModeSymlink != 0:
		entry.Kind = Symlink
		entry.Target, err = os.Readlink(path)
	case info.IsDir():
		entry.Kind = Directory
		entry.Digest, err = s.collectFolder(ctx, path)
	default:
		return entry, false, nil
	}
	return entry, true, err
}

func (s *Store) putFile(path string, size int64) (types.Digest, error) {
	file, err := os.Open(path)
	if err != nil {
		return types.Digest{}, err
	}
	defer file.Close()
	return s.Put(file, size)
}

func (s *Store) collectFolder(ctx context.Context, dir string) (types.Digest, error) {
	children, err := os.ReadDir(dir)
	if err != nil {
		return types.Digest{}, err
	}
	folder := Folder{}
	for _, child := range children {
		entry, found, err := s.collect(ctx, filepath.Join(dir, child.Name()))
		if err != nil {
			return types.Digest{}, err
		}
		if found {
			folder[child.Name()] = entry
		}
	}
	return s.PutFolder(folder)
}
