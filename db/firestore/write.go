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

// These are the limits of one commit; a larger batch goes through a journal. Firestore allows 10 MiB, including the
// index entries that the commit changes, but a commit of many writes is slow well before that.
const (
	maxChanges     = 500
	maxCommitBytes = 4 << 20
)

func (s *store) Write(ctx context.Context, batch db.Batch) error {
	return s.WriteRecords(ctx, batch, nil)
}

func (s *store) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	if err := contract.ValidateRecords(records); err != nil {
		return s.wrapError("write to", err)
	}
	changes, err := changesOf(batch)
	if err != nil {
		return s.wrapError("write to", err)
	}
	if err := s.write(ctx, append(changes, recordChanges(records)...)); err != nil {
		return s.wrapError("write to", err)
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
	return s.commitChanges(ctx, changes, nil)
}

// commitChanges makes the one commit that decides whether a batch is stored. If j is nil, that commit writes the
// changes. Otherwise they are already in the journal's pages, and the commit only names the journal in the root.
//
// The leader and the versions are checked here, against the documents that were read. The checks still hold when the
// commit lands, because the commit requires the root to be unchanged, and both a takeover and any write of an attempt
// or a job change it.
func (s *store) commitChanges(ctx context.Context, changes []change, j *journal) error {
	for retrying := false; ; retrying = true {
		r, current, err := s.readCurrent(ctx, changes)
		if err != nil {
			return err
		}
		if err := s.checkLeader(r); err != nil {
			return err
		}
		if r.Journal != nil {
			// An earlier batch must be wholly in place first, or its pages would overwrite these changes.
			if _, err := s.finishJournal(ctx); err != nil {
				return err
			}
			continue
		}
		if j != nil && retrying {
			// Our commit may have gone through with its answer lost, and another process may have applied the journal
			// since. That deletes its pages, so a missing first page means that the batch is stored.
			page, err := readOptional(ctx, s.pageRef(j, 0))
			if err != nil || !page.Exists() {
				return err
			}
		}
		if j == nil && s.leader.Load() == nil && r.Leader != "" && onlyState(changes) {
			// This is a command that works beside the service, such as one that revokes a token. Entries of the state
			// have no version to check, so the write leaves the root out. A busy leader changes the root so often that
			// a commit which depended on it might never go through.
			return s.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error { return s.apply(tx, changes, current) })
		}
		if err := checkVersions(changes, current); err != nil {
			return err
		}
		next := root{Format: formatFor(changes), Leader: r.Leader, Journal: j}
		err = s.commit(ctx, r, next, func(tx *firestore.Transaction) error {
			if j != nil {
				return nil
			}
			return s.apply(tx, changes, current)
		})
		if !errors.Is(err, errStaleRead) {
			return err
		}
	}
}

func onlyState(changes []change) bool {
	return !slices.ContainsFunc(changes, func(c change) bool { return c.Collection != stateCollection })
}

// formatFor returns the lowest format that can hold the changes.
func formatFor(changes []change) int {
	if slices.ContainsFunc(changes, func(c change) bool { return c.Collection == recordsCollection && c.To != nil }) {
		return collectionsFormat
	}
	return baseFormat
}

// checkVersions returns ErrConflict unless the new version of each attempt and job is one above the stored
// one. A document that does not exist has the version zero.
func checkVersions(changes []change, current documentsByName) error {
	for _, c := range changes {
		if c.To != nil && c.To.Version > 0 && c.To.Version != current[c.Name].Version+1 {
			return fmt.Errorf("record %s: %w", c.To.ID, db.ErrConflict)
		}
	}
	return nil
}

// documentsByName may hold documents of several collections, since their names are hashes that include their kind.
type documentsByName map[string]document

// readCurrent reads the root, and the stored attempts, jobs and entries that the changes will replace. These are
// needed for their versions and their numbers of parts. The root is read first, so they are at least as new as it is.
func (s *store) readCurrent(ctx context.Context, changes []change) (rootSnapshot, documentsByName, error) {
	refs := []*firestore.DocumentRef{s.rootRef()}
	for _, c := range changes {
		if c.Collection != partsCollection && c.Collection != recordsCollection {
			refs = append(refs, s.collection(c.Collection).Doc(c.Name))
		}
	}
	const maxInOneRead = 5000
	var snapshots []*firestore.DocumentSnapshot
	for page := range slices.Chunk(refs, maxInOneRead) {
		found, err := s.client.GetAll(ctx, page)
		if err != nil {
			return rootSnapshot{}, nil, err
		}
		snapshots = append(snapshots, found...)
	}
	r, err := decodeRoot(snapshots[0])
	if err != nil {
		return r, nil, err
	}
	current := documentsByName{}
	for _, snapshot := range snapshots[1:] {
		if !snapshot.Exists() {
			continue
		}
		d, err := decodeDocument(snapshot)
		if err != nil {
			return r, nil, err
		}
		current[snapshot.Ref.ID] = d
	}
	return r, current, nil
}

// apply adds the changes to a transaction. It also deletes the parts that the current documents have and their
// replacements do not need.
func (s *store) apply(tx *firestore.Transaction, changes []change, current documentsByName) (err error) {
	for _, c := range changes {
		ref := s.collection(c.Collection).Doc(c.Name)
		partsNeeded := 0
		if c.To == nil {
			err = errors.Join(err, tx.Delete(ref))
		} else {
			err = errors.Join(err, tx.Set(ref, c.To))
			partsNeeded = c.To.Parts
		}
		for i := partsNeeded; i < current[c.Name].Parts; i++ {
			err = errors.Join(err, tx.Delete(s.collection(partsCollection).Doc(partName(c.Name, i))))
		}
	}
	return err
}
