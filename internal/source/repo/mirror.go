package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/types"
)

const (
	listTimeout  = time.Minute
	fetchTimeout = time.Hour
	// headRef holds the origin's HEAD, which may be detached.
	headRef = "refs/scheduler/head"
	// repairPause keeps an object that the origin lacks too from causing a clone for each read.
	repairPause = time.Minute
)

// Refs are the tips of a repository.
type Refs struct {
	// Head is empty in a repository without commits.
	Head     types.CommitID
	Branches map[string]types.CommitID
	Tries    map[types.Ref]Tip
}

// Mirror is a bare copy of an origin. It makes itself anew when it is lost or
// damaged. It is safe for concurrent use.
type Mirror struct {
	Origin
	dir string
	git git

	// updating is held while the mirror's files change.
	updating sync.Mutex
	// listing is what the origin listed before the last good fetch, which gave refs.
	listing  string
	refs     *Refs
	repaired time.Time
	tries    RefPatterns

	objects, lookups *catFile
	trees            treeConverter
}

// NewMirror returns the mirror in dir, which the first Sync fills if need be. Trees are copied to store.
func NewMirror(origin Origin, dir string, store *cas.Store) *Mirror {
	m := &Mirror{Origin: origin, dir: dir, git: gitOfBare(dir)}
	m.objects = &catFile{git: m.git, mode: "--batch"}
	m.lookups = &catFile{git: m.git, mode: "--batch-check"}
	m.trees = treeConverter{objects: m.objects, store: store}
	return m
}

// Close ends the mirror's git processes.
func (m *Mirror) Close() {
	m.objects.stop()
	m.lookups.stop()
}

// Sync brings the mirror up to date, with its branches, its tags and the try refs. If the origin is out of reach but an
// earlier copy exists, it returns that copy's refs along with the error.
func (m *Mirror) Sync(ctx context.Context, tries ...string) (*Refs, error) {
	m.updating.Lock()
	defer m.updating.Unlock()
	if !slices.Equal(m.tries, tries) {
		m.tries, m.refs = tries, nil
	}
	err := m.sync(ctx)
	if err == nil {
		return m.refs, nil
	}
	if m.refs == nil && m.exists() {
		if refs, err := m.readRefs(ctx); err == nil { // else the first error says what matters
			m.refs = refs
		}
	}
	return m.refs, fmt.Errorf("update the mirror of %s: %w", m.Name, err)
}

func (m *Mirror) exists() bool {
	_, headErr := os.Stat(filepath.Join(m.dir, "HEAD"))
	_, objectsErr := os.Stat(filepath.Join(m.dir, "objects"))
	return headErr == nil && objectsErr == nil
}

// Shallow reports whether the history is cut short, because the origin is a shallow clone.
func (m *Mirror) Shallow() bool {
	_, err := os.Stat(filepath.Join(m.dir, "shallow"))
	return err == nil
}

func (m *Mirror) sync(ctx context.Context) error {
	listing, err := m.list(ctx)
	if err != nil || m.exists() && m.refs != nil && listing == m.listing {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	// A fetch would not notice that a shallow origin has been deepened since the last start.
	if !m.exists() || m.listing == "" && m.Shallow() {
		return m.clone(ctx, listing)
	}
	if m.fetch(ctx, listing) == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if _, err := m.git.run(ctx, "fsck", "--connectivity-only", "--no-dangling"); err != nil {
		return m.clone(ctx, listing)
	}
	// A git that was killed leaves its locks.
	err = filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".lock") {
			return os.Remove(path)
		}
		return err
	})
	if err != nil {
		return err
	}
	return m.fetch(ctx, listing)
}

func (m *Mirror) list(ctx context.Context) (string, error) {
	return m.listRefs(ctx, append([]string{"HEAD", "refs/heads/*", "refs/tags/*"}, m.tries.forGit()...)...)
}

// clone replaces the mirror only once the new one is whole.
func (m *Mirror) clone(ctx context.Context, listing string) error {
	staging := m.dir + ".new"
	if err := errors.Join(os.RemoveAll(staging), os.MkdirAll(staging, 0o700)); err != nil {
		return err
	}
	// A name of its own, since the clone of a killed service may still be writing.
	fresh, err := os.MkdirTemp(staging, "")
	if err != nil {
		return err
	}
	clone := []string{"clone", "--quiet", "--bare", "--template=", "--origin=origin"}
	_, err = git{}.run(ctx, append(clone, "--", m.address, fresh)...)
	if err != nil && m.Local && os.RemoveAll(fresh) == nil {
		// Linking a path's files is quick, but fails if its own git is packing them meanwhile.
		_, err = git{}.run(ctx, append(clone, "--no-local", "--", m.address, fresh)...)
	}
	if err != nil {
		return err
	}
	// The address may hold credentials, and is given to each fetch.
	if _, err := gitOfBare(fresh).run(ctx, "config", "--remove-section", "remote.origin"); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(m.dir), os.Rename(fresh, m.dir), os.RemoveAll(staging)); err != nil {
		return err
	}
	m.Close()
	return m.fetch(ctx, listing)
}

func (m *Mirror) fetch(ctx context.Context, listing string, more ...string) error {
	args := append([]string{
		"fetch", "--quiet", "--prune", "--update-shallow", "--no-recurse-submodules", "--no-write-fetch-head", "--update-head-ok",
		"--", m.address, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*",
	}, append(m.tries.refspecs(), more...)...)
	hasHead := strings.Contains(listing+"\n", "\tHEAD\n")
	if hasHead {
		args = append(args, "+HEAD:"+headRef)
	}
	var err error
	if listing != "" {
		_, err = m.git.run(ctx, args...)
	}
	if err == nil && hasHead {
		_, err = m.git.run(ctx, "update-ref", "--no-deref", "HEAD", headRef)
	}
	if err != nil {
		return err
	}
	refs := &Refs{}
	if listing != "" {
		if refs, err = m.readRefs(ctx); err != nil {
			return err
		}
	}
	if !hasHead {
		refs.Head = ""
	}
	m.listing, m.refs = listing, refs
	return nil
}

func (m *Mirror) readRefs(ctx context.Context) (*Refs, error) {
	out, err := m.git.run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", headRef)
	if err != nil {
		return nil, err
	}
	refs := &Refs{Branches: map[string]types.CommitID{}}
	for line := range strings.SplitSeq(out, "\n") {
		id, name, _ := strings.Cut(line, " ")
		if branch, ok := strings.CutPrefix(name, "refs/heads/"); ok {
			refs.Branches[branch] = types.CommitID(id)
		} else if name == headRef {
			refs.Head = types.CommitID(id)
		}
	}
	refs.Tries, err = m.readTries(ctx)
	return refs, err
}

// errDamaged is wrapped by errors that a new clone may cure.
var errDamaged = errors.New("the mirror is damaged")

// reading runs read, and once more after a new clone if it finds the mirror damaged.
func (m *Mirror) reading(ctx context.Context, read func() error) error {
	began := time.Now()
	err := read()
	if !errors.Is(err, errDamaged) || ctx.Err() != nil {
		return err
	}
	if repairErr := m.repair(ctx, began); repairErr != nil {
		return fmt.Errorf("%w, and cannot be made anew: %w", err, repairErr)
	}
	return read()
}

func (m *Mirror) repair(ctx context.Context, seen time.Time) error {
	m.updating.Lock()
	defer m.updating.Unlock()
	if m.exists() && seen.Sub(m.repaired) < repairPause {
		return nil
	}
	listing, err := m.list(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	defer func() { m.repaired = time.Now() }()
	return m.clone(ctx, listing)
}
