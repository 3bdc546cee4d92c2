package firestore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"cloud.google.com/go/firestore"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
)

// A commit may be 10 MiB, with the index entries that it changes. One of many writes is slow well before that.
const (
	mostChanges     = 500
	mostCommitBytes = 4 << 20
)

// errJournal means that an earlier batch has to be put in place first.
var errJournal = errors.New("a journal is unfinished")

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
	if len(split(changes, mostCommitBytes)) > 1 {
		return s.writeByJournal(ctx, changes)
	}
	return s.decide(ctx, changes, func(tx *firestore.Transaction, r root, before stored) error {
		if r.Format == 0 {
			if err := tx.Set(s.rootRef(), root{Format: format}); err != nil {
				return err
			}
		}
		return s.apply(tx, changes, before)
	})
}

// decide commits what act writes, if every change follows on the stored version.
// The client may run a transaction several times, so nothing in one changes what is outside it.
func (s *store) decide(ctx context.Context, changes []change, act func(*firestore.Transaction, root, stored) error) error {
	for {
		err := s.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
			r, before, err := s.readBefore(tx, changes)
			if err != nil {
				return err
			} else if r.Journal != nil {
				return errJournal
			}
			for _, c := range changes {
				if c.To != nil && c.To.Version > 0 && c.To.Version != before[c.Name].Version+1 {
					return fmt.Errorf("record %s: %w", c.To.ID, db.ErrConflict)
				}
			}
			return act(tx, r, before)
		})
		if !errors.Is(err, errJournal) {
			return err
		}
		if _, err := s.settle(ctx); err != nil {
			return err
		}
	}
}

// stored holds, by name, the records that some changes replace.
type stored map[string]document

// readBefore reads the root and the records in one go, and locks them for the transaction.
func (s *store) readBefore(tx *firestore.Transaction, changes []change) (root, stored, error) {
	refs := []*firestore.DocumentRef{s.rootRef()}
	for _, c := range changes {
		if c.Collection != parts {
			refs = append(refs, s.collection(c.Collection).Doc(c.Name))
		}
	}
	const mostInOneRead = 5000
	var snapshots []*firestore.DocumentSnapshot
	for page := range slices.Chunk(refs, mostInOneRead) {
		found, err := tx.GetAll(page)
		if err != nil {
			return root{}, nil, err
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
