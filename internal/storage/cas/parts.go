package cas

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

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

// Scratch names a folder for files that are on their way. ClearScratch deletes it.
func (s *Store) Scratch(name string) string { return filepath.Join(s.tempDir(), name) }
