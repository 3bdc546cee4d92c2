package loop

import (
	"context"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// Reverts are made beside the loop, by package reverter. The loop only stores their records, so that each is written
// together with its notifications and its entry in the audit log.

const actionRevert types.Action = "revert"

// StoredReverts reads all reverts. The error is db.ErrNoCollections for a store that cannot hold any.
func StoredReverts(ctx context.Context, store db.DB) ([]revert.Revert, error) {
	return persist.ReadReverts(ctx, store)
}

// SaveRevert stores a revert. before is the state that was stored last, or "". StoredReverts must have succeeded.
func (r *Requests) SaveRevert(ctx context.Context, before revert.State, record revert.Revert) error {
	_, err := change(ctx, r, saveRevert{before, record}, prerequisites{})
	return err
}

type saveRevert struct {
	before revert.State
	record revert.Revert
}

func (op saveRevert) run(s *session) (noResult, error) {
	r := op.record
	s.writer.SetRevert(r.Key, &r)
	if r.State == op.before {
		return noResult{}, nil
	}
	if r.State == revert.Ready {
		s.audit.Add(r.By, actionRevert, fmt.Sprintf("%s on %s of %s", r.Commit.Short(), mergequeue.ShortRef(r.Branch), r.Repo))
	}
	if outbox := s.loop.config.Outbox; outbox != nil {
		s.writer.AddNotices(outbox.ReportRevert(op.before, r)...)
	}
	return noResult{}, nil
}

// ForgetRevert deletes the record of a revert.
func (r *Requests) ForgetRevert(ctx context.Context, key revert.Key) error {
	_, err := change(ctx, r, forgetRevert{key}, prerequisites{})
	return err
}

type forgetRevert struct{ key revert.Key }

func (op forgetRevert) run(s *session) (noResult, error) {
	s.writer.SetRevert(op.key, nil)
	return noResult{}, nil
}
