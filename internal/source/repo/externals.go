package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/retention"
)

const (
	lockRetryInterval = 20 * time.Millisecond
	// inUseFor is how long after its last use a sweep spares a shelf. A checkout reads a shelf without its lock, and
	// needs nothing of it afterwards.
	inUseFor = time.Hour
)

// Externals is a machine's cache of what checkouts need beyond their own repository: submodules, and the files that are
// kept in Git LFS. It is safe for concurrent use.
type Externals struct {
	// Dir has a folder, called a shelf, for each repository and each way of reaching it.
	Dir string
	// Store holds the LFS files. Their names in Git LFS are their digests, so they reach workers as inputs do.
	Store *cas.Store
}

// Externals returns the service's cache for the checkouts of this repository. No other repository shares it, since
// that may have other credentials.
func (m *Mirror) Externals() Externals {
	return Externals{Dir: m.dir + ".externals", Store: m.trees.store}
}

// shelfKind says how a shelf is filled. What credentials have fetched is never given to a checkout that has none.
type shelfKind string

const (
	withCredentials shelfKind = "fetched"
	anonymously     shelfKind = "anonymous"
	fromService     shelfKind = "replica"
)

// shelf is the path of a shelf. Its modification time is that of its last use.
type shelf string

// bare is the repository with a submodule's commits.
func (s shelf) bare() string { return filepath.Join(string(s), "git") }

// receipts is a folder with an empty file for each LFS file that the repository has served. The content store alone
// is no proof of that: with a made-up pointer, a commit could get a file that belongs to another repository.
func (s shelf) receipts() string { return filepath.Join(string(s), "lfs") }

// The lock's file outlives the shelf, so that all who want the shelf lock the same file.
func (s shelf) lock() *flock.Flock { return flock.New(string(s) + ".lock") }

// use calls change with the shelf for a URL, which it locks and makes if need be.
func (e Externals) use(ctx context.Context, kind shelfKind, url string, change func(shelf) error) error {
	dir, err := filepath.Abs(filepath.Join(e.Dir, fmt.Sprintf("%s-%.16x", kind, sha256.Sum256([]byte(url)))))
	if err := errors.Join(err, os.MkdirAll(e.Dir, 0o700)); err != nil {
		return err
	}
	lock := shelf(dir).lock()
	if _, err := lock.TryLockContext(ctx, lockRetryInterval); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }() // The lock also ends when its file is closed.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err = change(shelf(dir))
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // If this fails, the shelf is swept a little early.
	return err
}

// Caches lists the shelves, for a sweep. The LFS files are swept with the content store.
func (e Externals) Caches() (all []retention.Item) {
	entries, _ := os.ReadDir(e.Dir) // The folder does not exist until a checkout needs it.
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.IsDir() {
			continue
		}
		dir := filepath.Join(e.Dir, entry.Name())
		all = append(all, retention.Item{Used: info.ModTime(), Bytes: retention.FolderBytes(dir), Remove: shelf(dir).removeIfIdle})
	}
	return all
}

func (s shelf) removeIfIdle() (removed bool, _ error) {
	lock := s.lock()
	locked, err := lock.TryLock()
	if !locked {
		return false, err
	}
	defer func() { _ = lock.Unlock() }() // The lock also ends when its file is closed.
	info, err := os.Stat(string(s))
	if err != nil || time.Since(info.ModTime()) < inUseFor {
		return false, err
	}
	// Without its refs, a repository whose removal is cut short claims to have nothing.
	for _, refs := range []string{"packed-refs", "refs"} {
		if err := os.RemoveAll(filepath.Join(s.bare(), refs)); err != nil {
			return false, err
		}
	}
	err = os.RemoveAll(string(s))
	return err == nil, err
}

// discardIfDamaged deletes the copy of a submodule if reading it has failed in a way that a new copy may cure.
func (e Externals) discardIfDamaged(ctx context.Context, part Part, failure error) {
	if part.Path != "" && mayBeDamage(ctx, failure) {
		// If this fails, so does the next checkout, which then tries again.
		_ = e.use(ctx, part.shelfKind(), part.URL, func(s shelf) error { return os.RemoveAll(s.bare()) })
	}
}

// discardIfUnreadable is discardIfDamaged for a failure that may have another cause, such as a full disk. It keeps a copy
// from which the part's files can be read, since other checkouts may be using it.
func (e Externals) discardIfUnreadable(ctx context.Context, part Part, failure error) {
	if failure != nil && part.Path != "" && !canReadTree(ctx, gitOfBare(part.bare), part.Commit) {
		e.discardIfDamaged(ctx, part, failure)
	}
}

func mayBeDamage(ctx context.Context, err error) bool {
	_, gitFailed := errors.AsType[*gitError](err)
	return (gitFailed || errors.Is(err, errDamaged)) && ctx.Err() == nil
}
