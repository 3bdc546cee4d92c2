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

// Materialize copies a tree into an existing folder. Whatever is in the way is
// replaced, and no symlink is followed. The copies share nothing with the store.
//
// It goes on past a missing blob, so that one call clears out all the damaged ones.
func (s *Store) Materialize(ctx context.Context, tree types.Digest, dir string) error {
	m := &materializer{store: s}
	m.group, ctx = errgroup.WithContext(ctx)
	m.group.SetLimit(runtime.GOMAXPROCS(0))
	m.group.Go(func() error { return m.folder(ctx, tree, dir) })
	return cmp.Or(m.group.Wait(), m.missing)
}

type materializer struct {
	store   *Store
	group   *errgroup.Group
	once    sync.Once
	missing error
}

// tolerate sets the first missing blob aside.
func (m *materializer) tolerate(err error) error {
	if errors.Is(err, ErrMissing) {
		m.once.Do(func() { m.missing = err })
		return nil
	}
	return err
}

func (m *materializer) folder(ctx context.Context, tree types.Digest, dir string) error {
	folder, err := m.store.Folder(tree)
	if err != nil {
		return m.tolerate(err)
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
			if fill := func() error { return m.folder(ctx, entry.Digest, path) }; !m.group.TryGo(fill) {
				err = fill()
			}
		}
		if err := m.tolerate(err); err != nil {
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

func (m *materializer) replace(path string, entry Entry) error {
	if info, err := os.Lstat(path); err == nil && info.IsDir() && entry.Kind == Directory {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return m.create(path, entry)
}

// Collect stores the files and folders at some clean paths under root, as one
// tree. Paths that do not exist are left out, as are sockets, pipes and devices.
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
