package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/types"
)

const (
	// keepPrefix begins the refs that keep commits from git's garbage collection. The watcher does not read them, and
	// they make no commit trusted.
	keepPrefix = "refs/scheduler/keep/"
	// maxRecipes is how many of the newest recipes are sure to be remembered.
	maxRecipes  = 5000
	makeTimeout = 10 * time.Minute
)

// recipe is a Change or a Revert: all that is needed to make a commit.
type recipe interface {
	// sources returns the commit to build on, and the other commit that is read.
	sources() (onto, other types.CommitID)
	// make leaves the paths of its result empty.
	make(context.Context, commitWriter) (Result, error)
}

// recipes remembers how commits were made. The origin lacks those commits, so a mirror that was cloned again can get
// them back only by making them again.
type recipes struct {
	mutex sync.Mutex
	// When recent is full, it replaces older.
	recent, older map[types.CommitID]recipe
}

func (r *recipes) add(commit types.CommitID, from recipe) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.recent == nil || len(r.recent) >= maxRecipes {
		r.older, r.recent = r.recent, map[types.CommitID]recipe{}
	}
	r.recent[commit] = from
}

// of returns nil for a commit that was not made here.
func (r *recipes) of(commit types.CommitID) recipe {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if from := r.recent[commit]; from != nil {
		return from
	}
	return r.older[commit]
}

// Recall tells the mirror from what Apply has once made a commit, perhaps in another mirror. If a read finds that commit
// missing, it is then made again.
func (m *Mirror) Recall(commit types.CommitID, from Change) { m.recipes.add(commit, from) }

func (m *Mirror) make(ctx context.Context, from recipe) (Result, error) {
	onto, other := from.sources()
	if err := errors.Join(m.obtain(ctx, onto), m.obtain(ctx, other)); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, makeTimeout)
	defer cancel()
	w := m.commitWriter()
	result, err := from.make(ctx, w)
	if err != nil {
		if tooOld := CheckGitCanMerge(ctx); tooOld != nil && ctx.Err() == nil {
			return Result{}, tooOld
		}
		return Result{}, err
	}
	if result.Outcome != Made {
		return result, nil
	}
	m.recipes.add(result.Commit, from)
	result.Paths, err = w.changedPaths(ctx, onto, result.Commit)
	return result, err
}

// obtain makes sure that the mirror has a commit.
func (m *Mirror) obtain(ctx context.Context, commit types.CommitID) error {
	if !objectName.MatchString(string(commit)) {
		return retry.Permanent(fmt.Errorf("%q is not the full hash of a commit", commit))
	}
	if m.Has(commit) {
		return nil
	}
	if err := m.fetchAgain(ctx, commit); err != nil {
		return err
	}
	if !m.Has(commit) {
		return notFound("%s is no commit", commit.Short())
	}
	return nil
}

func (m *Mirror) makeAgain(ctx context.Context, commit types.CommitID, from recipe) error {
	result, err := m.make(ctx, from)
	if err == nil && result.Commit != commit {
		return fmt.Errorf("commit %s was made in the mirror and is lost, and git does not make the same one again", commit.Short())
	}
	return err
}

// Keep keeps some commits and their ancestors from git's garbage collection, and lets go of those that were kept for
// the same purpose before. A purpose is any text, such as "queue refs/heads/main". Commits that the mirror lacks are
// passed over. For a commit that was made here, the change that it was made from is kept too.
func (m *Mirror) Keep(ctx context.Context, purpose string, commits []types.CommitID) error {
	hash := sha256.Sum256([]byte(purpose))
	prefix := fmt.Sprintf("%s%x/", keepPrefix, hash[:8])
	missing := map[types.CommitID]bool{}
	for _, commit := range commits {
		missing[commit] = true
		if from := m.recipes.of(commit); from != nil {
			_, other := from.sources()
			missing[other] = true
		}
	}
	kept, err := m.git.run(ctx, "for-each-ref", "--format=%(refname)", prefix)
	var commands strings.Builder
	for ref := range strings.FieldsSeq(kept) {
		commit := types.CommitID(strings.TrimPrefix(ref, prefix))
		if !missing[commit] {
			fmt.Fprintf(&commands, "delete %s\n", ref)
		}
		delete(missing, commit)
	}
	for commit := range missing {
		if !objectName.MatchString(string(commit)) {
			continue
		}
		// Shrink also keeps the objects of tags, so any kind will do.
		if _, err := m.lookups.query(string(commit), nil); err == nil {
			fmt.Fprintf(&commands, "update %s%s %[2]s\n", prefix, commit)
		}
	}
	if err == nil && commands.Len() > 0 {
		_, err = m.git.runWithInput(ctx, strings.NewReader(commands.String()), "update-ref", "--stdin")
	}
	if err != nil {
		return fmt.Errorf("keep commits in the mirror of %s: %w", m.Name, err)
	}
	return nil
}
