// Package executable knows the running program: its version, its file, and how to restart it.
package executable

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"sync"

	"github.com/scheduler/scheduler/types"
)

// Version returns the module's version, which Go derives from the commit that the program was built at.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// Platform returns the system and CPU as Go names them, such as linux/amd64.
func Platform() string { return runtime.GOOS + "/" + runtime.GOARCH }

// Suffix returns the end of a program's file name: ".exe" on Windows, and otherwise nothing.
func Suffix() string { return map[string]string{"windows": ".exe"}[runtime.GOOS] }

// Self is the running program's file. It is kept open, so it stays readable when another file takes its path.
type Self struct {
	// Path has no symbolic links.
	Path string
	file *os.File
	// Digest returns the file's digest. The first call reads the whole file.
	Digest func() (types.Digest, error)
}

// Open opens the running program's file. Call it at the start, before anything can have replaced the file.
func Open() (*Self, error) {
	path, err := os.Executable()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, fmt.Errorf("find this program's file: %w", err)
	}
	s := &Self{Path: path}
	s.file, err = os.Open(path)
	if err != nil {
		return nil, err
	}
	s.Digest = sync.OnceValues(func() (types.Digest, error) { return DigestOf(io.NewSectionReader(s, 0, math.MaxInt64)) })
	return s, nil
}

// DigestOf returns the digest of everything that can be read from r.
func DigestOf(r io.Reader) (types.Digest, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return types.Digest{Hash: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// ReadAt implements io.ReaderAt.
func (s *Self) ReadAt(to []byte, offset int64) (int, error) { return s.file.ReadAt(to, offset) }

// CopyTo writes a copy of the program.
func (s *Self) CopyTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	// Each piece is synced, because unwritten pages count against a container's memory limit,
	// which may be smaller than the file.
	const piece = 8 << 20
	for n := int64(piece); n == piece && err == nil; {
		n, err = io.Copy(file, io.LimitReader(s.file, piece))
		if err == nil {
			err = file.Sync()
		}
	}
	return errors.Join(err, file.Close())
}

// Close closes the file.
func (s *Self) Close() error { return s.file.Close() }
