package cas

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/scheduler/scheduler/types"
)

// ErrDamaged is wrapped if the parts of a blob do not add up to it.
var ErrDamaged = errors.New("arrived with other content")

// ReadPart returns a piece of a blob. A read from the start checks all of it.
func (s *Store) ReadPart(d types.Digest, offset, length int64) ([]byte, error) {
	if offset == 0 {
		if err := s.Read(io.Discard, d); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(s.path(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missing(d)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, length)
	_, err = file.ReadAt(data, offset)
	return data, err
}

// WritePart takes a piece of a blob, and with the last one stores it. The pieces are kept in a folder of the caller's meanwhile.
func (s *Store) WritePart(dir string, d types.Digest, offset int64, data []byte) error {
	if s.Has(d) {
		return nil
	}
	path := filepath.Join(dir, d.Hash)
	var file *os.File
	if err := inFolder(dir, func() (err error) {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		return err
	}); err != nil {
		return err
	}
	_, err := file.WriteAt(data, offset)
	if err = errors.Join(err, file.Close()); err != nil || offset+int64(len(data)) < d.Size {
		return err
	}
	if err := s.adopt(path, d); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Scratch names a folder for files that are on their way. The next Open clears it.
func (s *Store) Scratch(name string) string { return filepath.Join(s.tempDir(), name) }

// Trim deletes the blobs of a cache that were used longest ago, until so many
// bytes are left. It spares those that have been used since a time.
func (s *Store) Trim(limit int64, spareSince time.Time) error {
	type blob struct {
		path string
		fs.FileInfo
	}
	var blobs []blob
	var total int64
	err := filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if path == s.tempDir() {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return nil // what cannot be read cannot be trimmed either
		}
		if info, err := entry.Info(); err == nil {
			blobs, total = append(blobs, blob{path, info}), total+info.Size()
		}
		return nil
	})
	slices.SortFunc(blobs, func(a, b blob) int { return a.ModTime().Compare(b.ModTime()) })
	for i := 0; i < len(blobs) && total > limit; i++ {
		// It may have been used during the walk.
		if now, gone := os.Stat(blobs[i].path); gone == nil && now.ModTime().Before(spareSince) {
			err, total = errors.Join(err, os.Remove(blobs[i].path)), total-blobs[i].Size()
		}
	}
	return err
}
