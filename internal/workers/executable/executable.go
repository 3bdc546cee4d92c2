// Package executable knows the running program: its version, its file, and how to start it anew.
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

// Version is the module's, which Go derives from the commit that it was built at.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(unknown)"
}

// Platform is as Go names it.
func Platform() string { return runtime.GOOS + "/" + runtime.GOARCH }

// Suffix ends the name of a program's file.
func Suffix() string { return map[string]string{"windows": ".exe"}[runtime.GOOS] }

// Self is the running program's file. It stays readable when another takes its place.
type Self struct {
	Path string
	file *os.File
	// Digest reads the whole file, the first time.
	Digest func() (types.Digest, error)
}

// Open is best called at the start, before anything can have replaced the file.
func Open() (*Self, error) {
	path, err := os.Executable()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, fmt.Errorf("find this program's file: %w", err)
	}
	s := &Self{Path: path}
	if s.file, err = os.Open(path); err != nil {
		return nil, err
	}
	s.Digest = sync.OnceValues(func() (types.Digest, error) { return DigestOf(io.NewSectionReader(s, 0, math.MaxInt64)) })
	return s, nil
}

// DigestOf reads to the end.
func DigestOf(r io.Reader) (types.Digest, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return types.Digest{Hash: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// ReadAt implements io.ReaderAt.
func (s *Self) ReadAt(to []byte, offset int64) (int, error) { return s.file.ReadAt(to, offset) }

// CopyTo makes another file of the program.
func (s *Self) CopyTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	// Pages that are not yet written count against a container's memory, which may be less than the file.
	const piece = 8 << 20
	for n := int64(piece); n == piece && err == nil; {
		if n, err = io.Copy(file, io.LimitReader(s.file, piece)); err == nil {
			err = file.Sync()
		}
	}
	return errors.Join(err, file.Close())
}

// Close lets go of the file.
func (s *Self) Close() error { return s.file.Close() }
