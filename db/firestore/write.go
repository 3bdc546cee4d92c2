package firestore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/firestore"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/internal/storage/lease"
)

// A commit may be 10 MiB, with the index entries that it changes. One of many writes is slow well before that.
const (
	maxChanges     = 500
	maxCommitBytes = 4 << 20
)

func (s *store) Write(ctx context.Context, batch db.Batch) error {
	changes, err := changesOf(batch)
	if err == nil {
		err = s.write(ctx, changes)
	}
	if err != nil {
		return s.errorf("write to", err)
	}
	contract.RaiseVersions(batch)
	return nil
}

func (s *store) write(ctx context.Context, changes []change) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if len(split(changes, maxCommitBytes)) > 1 {
		return s.writeByJournal(ctx, changes)
	}
	return s.decide(ctx, changes, nil)
}

// decide commits the changes, or else the journal that holds them, if each follows on the stored version.
func (s *store) decide(ctx context.Context, changes []change, j *journal) error {
	for overtaken := false; ; overtaken = true {
		r, before, err := s.readBefore(ctx, changes)
		switch own := s.leader.Load(); {
		case err != nil:
			return err
		case own != nil && *own != r.Leader:
			return lease.ErrLost
		case r.Journal != nil:
			if _, err := s.settle(ctx); err != nil {
				return err
			}
			continue
		case j != nil && overtaken:
			// If the answer to the deciding commit was lost, somebody may have put the journal in place since.
			if page, err := read(ctx, s.pageRef(j, 0)); err != nil || !page.Exists() {
				return err
			}
		case j == nil && own == nil && r.Leader != "" && !slices.ContainsFunc(changes, func(c change) bool { return c.Collection != state }):
			// Such as a token's revocation. It has no version to check, and a busy leader would overtake it for ever.
			return s.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error { return s.apply(tx, changes, before) })
		}
		for _, c := range changes {
			if c.To != nil && c.To.Version > 0 && c.To.Version != before[c.Name].Version+1 {
				return fmt.Errorf("record %s: %w", c.To.ID, db.ErrConflict)
			}
		}
		err = s.commit(ctx, r, root{Leader: r.Leader, Journal: j}, func(tx *firestore.Transaction) error {
			if j != nil {
				return nil
			}
			return s.apply(tx, changes, before)
		})
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// stored holds, by name, the records that some changes replace.
type stored map[string]document

// readBefore reads the root, and records that are at least as new.
func (s *store) readBefore(ctx context.Context, changes []change) (rootRead, stored, error) {
	refs := []*firestore.DocumentRef{s.rootRef()}
	for _, c := range changes {
		if c.Collection != parts {
			refs = append(refs, s.collection(c.Collection).Doc(c.Name))
		}
	}
	const maxInOneRead = 5000
	var snapshots []*firestore.DocumentSnapshot
	for page := range slices.Chunk(refs, maxInOneRead) {
		found, err := s.client.GetAll(ctx, page)
		if err != nil {
			return rootRead{}, nil, err
		}
		snapshots = append(snapshots, found...)
	}
	r, err := decodeRoot(snapshots[0])
	before := stored{}
	for _, snapshot := range snapshots[1:] {
		if err == nil && snapshot.Exists() {
			before[snapshot.Ref.ID], err = decodeDocument(snapshot)
		}
	}
	return r, before, err
}

// apply also deletes the parts that a record no longer needs.
func (s *store) apply(tx *firestore.Transaction, changes []change, before stored) (err error) {
	for _, c := range changes {
		ref, needed := s.collection(c.Collection).Doc(c.Name), 0
		if c.To == nil {
			err = errors.Join(err, tx.Delete(ref))
		} else {
			err, needed = errors.Join(err, tx.Set(ref, c.To)), c.To.Parts
		}
		for i := needed; i < before[c.Name].Parts; i++ {
			err = errors.Join(err, tx.Delete(s.collection(parts).Doc(partName(c.Name, i))))
		}
	}
	return err
}
