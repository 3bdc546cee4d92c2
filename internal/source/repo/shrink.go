package repo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/types"
)

// minGarbageBytes is the least gain for which a mirror is packed again. The gain must also be a tenth of the mirror.
const minGarbageBytes = 1 << 20

// minShrinkingGitMinor is that of git 2.31, which added "rev-list --disk-usage". With an older git, Shrink does nothing.
const minShrinkingGitMinor = 31

// loans remembers what checkouts have borrowed from a mirror. A checkout has its own copy of the branches and tags, so it
// can still name objects that the mirror's refs no longer reach.
type loans struct {
	// cloning is held for reading while a checkout is cloned, and for writing while objects are deleted.
	cloning sync.RWMutex
	// mutex guards latest.
	mutex sync.Mutex
	// latest holds the time of the last checkout that had a commit or a tag's object as one of its refs.
	latest map[types.CommitID]time.Time
}

// lend calls clone, which must make a checkout of a commit in dir, and notes what that checkout refers to.
func (l *loans) lend(ctx context.Context, commit types.CommitID, dir string, clone func() error) error {
	l.cloning.RLock()
	defer l.cloning.RUnlock()
	if err := clone(); err != nil {
		return err
	}
	tips, err := gitIn(dir).run(ctx, "for-each-ref", "--format=%(objectname)")
	if err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.latest == nil {
		l.latest = map[types.CommitID]time.Time{}
	}
	now := time.Now()
	for id := range strings.FieldsSeq(tips + " " + string(commit)) {
		l.latest[types.CommitID(id)] = now
	}
	return nil
}

// forgetBefore forgets the loans that were made before a time, and returns the others.
func (l *loans) forgetBefore(cutoff time.Time) []types.CommitID {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	maps.DeleteFunc(l.latest, func(_ types.CommitID, lent time.Time) bool { return lent.Before(cutoff) })
	return slices.Collect(maps.Keys(l.latest))
}

// Shrink deletes the objects that nothing needs, if there are enough of them, and returns the bytes that it has freed.
// It spares what can be reached from a ref, from a kept commit, from a commit that needed returns, from a checkout that
// was made after spareSince, or from an object that was written after spareSince.
//
// It has two steps. Packing is slow but deletes nothing, so only fetches wait for it. Checkouts wait just for the
// deletion, before which needed is asked again.
func (m *Mirror) Shrink(ctx context.Context, spareSince time.Time, needed func() ([]types.CommitID, error)) (int64, error) {
	if err := m.updating.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer m.updating.Release(1)
	version, err := CheckGit(ctx)
	if err != nil || !m.exists() || isOlder(version, minGitMajor, minShrinkingGitMinor) {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	freed, err := m.shrink(ctx, spareSince, needed)
	if err != nil {
		return 0, fmt.Errorf("shrink the mirror of %s: %w", m.URL(), err)
	}
	return freed, nil
}

func (m *Mirror) shrink(ctx context.Context, spareSince time.Time, needed func() ([]types.CommitID, error)) (int64, error) {
	if err := m.keepInUse(ctx, spareSince, needed); err != nil {
		return 0, err
	}
	before, sizeErr := m.objectBytes()
	out, listErr := m.git.run(ctx, "rev-list", "--objects", "--all", "--disk-usage")
	if err := errors.Join(sizeErr, listErr); err != nil {
		return 0, err
	}
	reachable, err := strconv.ParseInt(out, 10, 64)
	if err != nil || before-reachable < max(minGarbageBytes, before/10) {
		return 0, err
	}
	// A deleted pack takes up space, and still answers for its objects, until the processes that have it open end.
	defer m.Close()
	// This leaves each unreachable object as a file of its own, with the time of the pack that it was in. The commit
	// graph is written again, because it must not list a commit that is about to be deleted.
	packer := m.git.with("gc.cruftPacks=false", "gc.writeCommitGraph=true", "gc.bigPackThreshold=0", "gc.reflogExpireUnreachable=now", "pack.threads=1")
	if _, err := packer.run(ctx, "gc", "--quiet", "--prune=never"); err != nil {
		return 0, errors.Join(err, m.cleanUpAfterPacking(ctx))
	}
	if err := m.prune(ctx, spareSince, needed); err != nil {
		return 0, err
	}
	after, err := m.objectBytes()
	return max(0, before-after), err
}

// cleanUpAfterPacking deletes what git leaves behind when it runs out of space, which would keep the disk full: temporary
// files, and the loose copies of objects that are still in a pack.
func (m *Mirror) cleanUpAfterPacking(ctx context.Context) error {
	err := filepath.WalkDir(filepath.Join(m.dir, "objects"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasPrefix(entry.Name(), "tmp_") {
			return os.Remove(path)
		}
		return err
	})
	_, pruneErr := m.git.run(ctx, "prune-packed", "--quiet")
	return errors.Join(err, pruneErr)
}

func (m *Mirror) prune(ctx context.Context, spareSince time.Time, needed func() ([]types.CommitID, error)) error {
	m.loans.cloning.Lock()
	defer m.loans.cloning.Unlock()
	if err := m.keepInUse(ctx, spareSince, needed); err != nil {
		return err
	}
	_, err := m.git.run(ctx, "prune", "--expire="+spareSince.UTC().Format(time.RFC3339))
	return err
}

// keepInUse gives a ref to each object that is needed or lent, unless a branch or a tag reaches it. The caller holds
// updating, so those do not move.
func (m *Mirror) keepInUse(ctx context.Context, spareSince time.Time, needed func() ([]types.CommitID, error)) error {
	ids, err := needed()
	if err != nil {
		return err
	}
	tags, err := m.git.run(ctx, "for-each-ref", "--format=%(objectname)", "refs/tags")
	if err != nil {
		return err
	}
	// A new process does not see the packs that git has deleted since the old one started.
	m.lookups.stop()
	var input strings.Builder
	kinds := map[types.CommitID]string{}
	for _, id := range slices.Concat(ids, m.loans.forgetBefore(spareSince)) {
		if !objectName.MatchString(string(id)) {
			continue
		}
		found, err := m.lookups.query(string(id), nil)
		if errors.Is(err, errNoObject) {
			continue
		}
		if err != nil {
			return err
		}
		kinds[id] = found.kind
		fmt.Fprintln(&input, id)
	}
	offBranches, err := m.git.runWithInput(ctx, strings.NewReader(input.String()), "rev-list", "--stdin", "--not", "--branches", "--tags")
	if err != nil {
		return err
	}
	var keep []types.CommitID
	for id := range strings.FieldsSeq(offBranches) {
		if kinds[types.CommitID(id)] != "" {
			keep = append(keep, types.CommitID(id))
		}
	}
	// Git has listed only commits. What else is left is the object of a tag that has been deleted or moved.
	for id := range strings.FieldsSeq(tags) {
		delete(kinds, types.CommitID(id))
	}
	for id, kind := range kinds {
		if kind != "commit" {
			keep = append(keep, id)
		}
	}
	return m.Keep(ctx, "in use", keep)
}

// objectBytes returns the size of the mirror's packs and loose objects, without their indexes.
func (m *Mirror) objectBytes() (total int64, err error) {
	err = filepath.WalkDir(filepath.Join(m.dir, "objects"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if isLoose := len(filepath.Base(filepath.Dir(path))) == 2; !isLoose && filepath.Ext(path) != ".pack" {
			return nil
		}
		if info, err := entry.Info(); err == nil { // a temporary file may be gone by now
			total += info.Size()
		}
		return nil
	})
	return total, err
}
