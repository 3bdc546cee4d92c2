// Package cas is the content store on disk: files and trees, addressed by
// SHA-256 in the Remote Execution API's format.
//
// Blobs are not synced. They are checked whenever they are read, and one that
// is damaged is deleted and counts as missing, which callers must expect.
package cas

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/scheduler/scheduler/types"
)

// ErrMissing is wrapped by errors about a blob that is absent or damaged.
var ErrMissing = errors.New("missing from the content store")

// smallBlob is the size up to which a blob is hashed before it is written, to see if it need be.
const smallBlob = 1 << 20

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// Store is a content store. It is safe for concurrent use by one process.
type Store struct {
	dir string
	// IsCache has each blob that is found or stored marked as used, for Sweep. Set it before any use.
	IsCache bool
	uses    uses
}

// New returns the store in a folder, which it makes when it first needs it.
func New(dir string) *Store {
	return &Store{dir: dir, uses: uses{byTask: map[types.TaskID][]types.Digest{}}}
}

// ClearScratch deletes what an earlier process left half written.
func (s *Store) ClearScratch() error {
	if err := os.RemoveAll(s.tempDir()); err != nil {
		return fmt.Errorf("clear the content store's scratch folder: %w", err)
	}
	return nil
}

func (s *Store) tempDir() string { return filepath.Join(s.dir, "tmp") }

func (s *Store) path(d types.Digest) string { return filepath.Join(s.dir, d.Hash[:2], d.Hash) }

// Has reports whether a blob is present. It does not read it.
func (s *Store) Has(d types.Digest) bool {
	if d.IsEmpty() {
		return true
	}
	info, err := os.Stat(s.path(d))
	if err == nil && s.IsCache {
		err = os.Chtimes(s.path(d), time.Time{}, time.Now())
	}
	return err == nil && info.Size() == d.Size
}

// Put stores the next size bytes of r.
func (s *Store) Put(r io.Reader, size int64) (types.Digest, error) {
	if size > smallBlob {
		return s.write(r, size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return types.Digest{}, err
	}
	return s.putBytes(data)
}

func (s *Store) putBytes(data []byte) (types.Digest, error) {
	sum := sha256.Sum256(data)
	if d := (types.Digest{Hash: hex.EncodeToString(sum[:]), Size: int64(len(data))}); s.Has(d) {
		return d, nil
	}
	return s.write(bytes.NewReader(data), int64(len(data)))
}

func (s *Store) write(r io.Reader, size int64) (types.Digest, error) {
	var temp *os.File
	err := inFolder(s.tempDir(), func() (err error) {
		temp, err = os.CreateTemp(s.tempDir(), "")
		return err
	})
	if err != nil {
		return types.Digest{}, err
	}
	d, err := copyAndHash(temp, io.LimitReader(r, size))
	if err == nil && d.Size != size {
		err = io.ErrUnexpectedEOF
	}
	if err = errors.Join(err, temp.Close()); err == nil {
		err = inFolder(filepath.Dir(s.path(d)), func() error { return os.Rename(temp.Name(), s.path(d)) })
	}
	if err != nil {
		return types.Digest{}, errors.Join(err, os.Remove(temp.Name()))
	}
	return d, nil
}

// inFolder makes the folder only once create has failed for lack of it.
func inFolder(dir string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return create()
}

func copyAndHash(to io.Writer, from io.Reader) (types.Digest, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(hash, to), from, buffer[:])
	return types.Digest{Hash: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// Read copies a blob to w. What it wrote is good only if it returns nil.
func (s *Store) Read(w io.Writer, d types.Digest) error {
	if d.IsEmpty() {
		return nil
	}
	file, err := os.Open(s.path(d))
	if errors.Is(err, fs.ErrNotExist) {
		return missing(d)
	} else if err != nil {
		return err
	}
	defer file.Close()
	// The wrapper hides WriteTo, which would not use the shared buffer.
	found, err := copyAndHash(w, struct{ io.Reader }{file})
	switch {
	case err != nil || found == d:
		return err
	case found.Hash == d.Hash:
		return missing(d) // the blob is fine, and the digest has the wrong size
	}
	return errors.Join(missing(d), os.Remove(s.path(d)))
}

func missing(d types.Digest) error { return fmt.Errorf("blob %s is %w", d, ErrMissing) }

// adopt moves a file into the store, if it is the blob that it should be.
func (s *Store) adopt(path string, d types.Digest) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	found, err := copyAndHash(io.Discard, struct{ io.Reader }{file})
	if err != nil {
		return err
	} else if found != d {
		return fmt.Errorf("blob %s %w", d, ErrDamaged)
	}
	return inFolder(filepath.Dir(s.path(d)), func() error { return os.Rename(path, s.path(d)) })
}
