package sweeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	// mirrorInterval is the time between two looks at the mirrors. Each reads a mirror's whole history.
	mirrorInterval = 24 * time.Hour
	// minObjectAge is how long a mirror keeps what it has fetched, made or lent, even if nothing is known to need it.
	// That covers the commits that are about to get a job, and the checkouts of prepare commands.
	minObjectAge = 24 * time.Hour
)

// ShrinkingStore is a store that gives the space of deleted records back only when it is asked to, as SQLite does.
type ShrinkingStore interface {
	Shrink(ctx context.Context) (needsCompact bool, err error)
}

func (s *Sweeper) shrinkStore(ctx context.Context) error {
	if s.options.Shrinking == nil {
		return nil
	}
	needsCompact, err := s.options.Shrinking.Shrink(ctx)
	if needsCompact && !s.advisedCompact {
		s.advisedCompact = true
		s.options.Log.Warn(`the SQLite file has unused space, but is too large to convert while the service runs; stop it, and run "scheduler store compact" once`,
			"data", s.options.Dir.Root())
	}
	return err
}

// shrinkMirrors returns the number of bytes that it has freed. A mirror that fails also waits for its next turn, so that a
// full disk is not filled again by every sweep.
func (s *Sweeper) shrinkMirrors(ctx context.Context, spareSince time.Time) (freed int64, err error) {
	if old := time.Now().Add(-minObjectAge); old.Before(spareSince) {
		spareSince = old
	}
	for _, mirror := range s.options.Mirrors {
		if s.options.Snapshot(mirror.Name) == nil || time.Since(s.mirrorShrunk[mirror.Name]) < mirrorInterval {
			continue
		}
		s.mirrorShrunk[mirror.Name] = time.Now()
		bytes, mirrorErr := mirror.Shrink(ctx, spareSince, func() ([]types.CommitID, error) { return s.neededCommits(ctx, mirror) })
		freed += bytes
		err = errors.Join(err, mirrorErr)
	}
	return freed, err
}

// neededCommits returns the commits whose records are needed, and the merges that changes are tried at. The former
// include the latest runs of head-only tasks, about which git is asked when a branch is moved back.
func (s *Sweeper) neededCommits(ctx context.Context, mirror *repo.Mirror) (commits []types.CommitID, _ error) {
	usage, err := s.Usage(ctx)
	if err != nil {
		return nil, err
	}
	snapshot := s.options.Snapshot(mirror.Name)
	if snapshot == nil || usage.unread[mirror.Name] {
		return nil, fmt.Errorf("%s has not been read yet", mirror.Name)
	}
	for commit := range usage.commits {
		if commit.Repo == mirror.Name {
			commits = append(commits, commit.Commit)
		}
	}
	for _, try := range snapshot.Tries {
		commits = append(commits, try.TestedCommit())
	}
	return commits, nil
}
