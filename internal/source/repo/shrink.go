package repo

import (
	"bytes"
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

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

// minGarbageBytes is the least gain for which a mirror is packed again. The gain must also be a tenth of the mirror.
const minGarbageBytes = 1 << 20

// minShrinkingGitMinor is that of git 2.37, which added cruft packs. Without them, git unpacks all garbage into files of
// its own, which can take many times the space. With an older git, Shrink does nothing.
const minShrinkingGitMinor = 37

// maxCheckoutWait is how long Shrink waits for a moment at which no checkout is being cloned.
const maxCheckoutWait = time.Minute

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
// It has three steps. Measuring reads the whole history, and nothing waits for it. The first packing is slow but deletes
// nothing, so only fetches wait for it. Checkouts wait just for the second, before which needed is asked again.
func (m *Mirror) Shrink(ctx context.Context, spareSince time.Time, needed func() ([]types.CommitID, error)) (int64, error) {
	version, err := CheckGit(ctx)
	if err != nil || isOlder(version, minGitMajor, minShrinkingGitMinor) {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	freed, err := m.shrink(ctx, spareSince, func() error { return m.keepInUse(ctx, spareSince, needed) })
	if err != nil {
		return 0, fmt.Errorf("shrink the mirror of %s: %w", m.URL(), err)
	}
	return freed, nil
}

func (m *Mirror) shrink(ctx context.Context, spareSince time.Time, keepInUse func() error) (int64, error) {
	if err := m.whileNotFetching(ctx, keepInUse); err != nil || !m.exists() {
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
	err = m.whileNotFetching(ctx, func() error {
		// A deleted pack takes up space, and still answers for its objects, until the processes that have it open end.
		defer m.Close()
		if err := m.repack(ctx, "never"); err != nil {
			return err
		}
		if err := m.loans.awaitPause(ctx); err != nil {
			return err
		}
		defer m.loans.cloning.Unlock()
		if err := keepInUse(); err != nil {
			return err
		}
		return m.repack(ctx, spareSince.UTC().Format(time.RFC3339))
	})
	if err != nil {
		return 0, err
	}
	after, err := m.objectBytes()
	return max(0, before-after), err
}

// whileNotFetching does some work while the mirror's refs stand still. It does nothing if there is no mirror yet.
func (m *Mirror) whileNotFetching(ctx context.Context, work func() error) error {
	if err := m.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.updating.Release(1)
	if !m.exists() {
		return nil
	}
	return work()
}

// awaitPause locks cloning for writing. It does not queue for the lock, because new checkouts would then have to wait
// behind it for the slowest one under way.
func (l *loans) awaitPause(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxCheckoutWait)
	defer cancel()
	for !l.cloning.TryLock() {
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("wait for the checkouts that are under way: %w", ctx.Err())
		}
	}
	return nil
}

// repack packs the mirror again, and deletes the unreachable objects that are older than expiry, which is a time or "never".
func (m *Mirror) repack(ctx context.Context, expiry string) error {
	// The commit graph is written again, because it must not list a commit that has been deleted.
	packer := m.git.with("gc.cruftPacks=true", "gc.writeCommitGraph=true", "gc.bigPackThreshold=0", "gc.reflogExpireUnreachable=now", "pack.threads=1")
	command := packer.command(ctx, "gc", "--quiet", "--prune="+expiry)
	// Git does not pass a signal on to the processes that do the packing.
	inOwnProcessGroup(command.SysProcAttr)
	command.Cancel = func() error { return terminateProcessGroup(command.Process) }
	printed, err := command.CombinedOutput()
	if err != nil {
		return errors.Join(fmt.Errorf("git gc: %w: %s", err, bytes.TrimSpace(printed)), m.removeUnfinishedPacks())
	}
	return nil
}

// removeUnfinishedPacks deletes what git leaves behind when it is stopped or runs out of space, which would keep the disk full.
func (m *Mirror) removeUnfinishedPacks() error {
	dir := filepath.Join(m.dir, "objects", "pack")
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "tmp_") || strings.HasPrefix(entry.Name(), ".tmp-") {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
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
