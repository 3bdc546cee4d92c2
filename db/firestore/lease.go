package firestore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/firestore"

	"github.com/scheduler/scheduler/internal/storage/lease"
)

var _ lease.Store = (*store)(nil)

// This file is the store's half of the lease. Package lease explains the whole, and the other half.
//
// Two documents take part. The lease document says who holds the lease, and the time of its last change says when the
// lease was renewed. The field Leader of the root says whose writes are accepted. They are separate so that a renewal,
// which comes every few seconds, neither waits for a batch nor forces a batch to start again.
//
// Only one process can take the lease. TakeLease writes both documents in one commit, on the condition that neither
// has changed since it read them. Of two standbys that both saw an expired lease, the second fails that condition,
// reads again, and finds a fresh lease. A renewal that arrives between the read and the commit has the same effect,
// so a lease is never taken on the strength of an age that is out of date. The age is the difference of two times
// from Firestore's own clock, so the clocks of our machines play no part.
//
// A leader that has been replaced cannot write. This is called fencing. Each write reads the root, checks that Leader
// is still its own ID, and commits on the condition that the root has not changed. A takeover changes the root. If it
// comes before the read, the check fails. If it comes between the read and the commit, however long the old leader
// was paused there, the condition fails, and the write reads again and fails the check. If it comes after the commit,
// the write was made by the rightful leader, and the new leader will read it. A large batch is fenced at the commit
// that names its journal. A takeover keeps that journal in the root, and the new leader applies it before it reads.
//
// A write does not look at the lease's age. A leader whose lease has run out, but has not been taken, is still the
// only process that acts on the store, so its writes are safe.
//
// A process that never took the lease is not fenced. That lets commands such as "scheduler token" and "scheduler
// store copy" write while a service runs, or without one.

// checkLeader returns lease.ErrLost if this process took the lease, and another one has taken it since.
func (s *store) checkLeader(r rootSnapshot) error {
	if own := s.leader.Load(); own != nil && *own != r.Leader {
		return lease.ErrLost
	}
	return nil
}

func (s *store) leaseRef() *firestore.DocumentRef { return s.collection(leaseCollection).Doc("lease") }

// storedLease is the lease document as it was read. It is zero if the lease is free.
type storedLease struct {
	lease.Holder
	// renewed is when the lease was last taken or renewed, by Firestore's clock.
	renewed time.Time
	// age is the time from then until the read.
	age time.Duration
}

func (s *store) readLease(ctx context.Context) (held storedLease, _ error) {
	snapshot, err := readOptional(ctx, s.leaseRef())
	if err != nil || !snapshot.Exists() {
		return held, err
	}
	held.renewed = snapshot.UpdateTime
	held.age = snapshot.ReadTime.Sub(snapshot.UpdateTime)
	d, err := decodeDocument(snapshot)
	if err := errors.Join(err, json.Unmarshal([]byte(d.Record), &held.Holder)); err != nil {
		return held, fmt.Errorf("the document %s is damaged; delete it: %w", snapshot.Ref.Path, err)
	}
	return held, nil
}

// leaseFields returns the content of the lease document. It includes a random value, because Firestore does not
// advance a document's time of change for a write that changes nothing.
func leaseFields(as lease.Holder) []firestore.Update {
	record, _ := json.Marshal(as) // strings cannot fail
	return []firestore.Update{{Path: "record", Value: string(record)}, {Path: "id", Value: rand.Text()}}
}

func (s *store) TakeLease(ctx context.Context, as lease.Holder, life time.Duration) (lease.Holder, error) {
	for {
		held, err := s.readLease(ctx)
		if err != nil {
			return held.Holder, s.wrapError("read the lease of", err)
		}
		// The lease is already the caller's if the answer to an earlier try was lost. It is then taken again.
		if held.ID != "" && held.ID != as.ID && held.age <= life {
			return held.Holder, nil
		}
		r, err := s.readRoot(ctx)
		if err != nil {
			return lease.Holder{}, s.wrapError("take the lease of", err)
		}
		next := r.root
		next.Leader = as.ID
		err = s.commit(ctx, r, next, func(tx *firestore.Transaction) error {
			return writeIfUnchanged(tx, s.leaseRef(), held.renewed, leaseFields(as))
		})
		if err == nil {
			s.leader.Store(&as.ID)
			return as, nil
		}
		if !errors.Is(err, errStaleRead) {
			return lease.Holder{}, s.wrapError("take the lease of", err)
		}
	}
}

// RenewLease writes on the condition that the lease is unchanged, so that it cannot undo a takeover that came after
// its read. That case is an ordinary error, and the next renewal returns ErrLost.
func (s *store) RenewLease(ctx context.Context, as lease.Holder) error {
	held, err := s.readLease(ctx)
	if err != nil {
		return s.wrapError("renew the lease of", err)
	}
	if held.ID != as.ID {
		return s.wrapError("renew the lease of", lease.ErrLost)
	}
	_, err = s.leaseRef().Update(ctx, leaseFields(as), firestore.LastUpdateTime(held.renewed))
	return s.wrapError("renew the lease of", err)
}

func (s *store) FreeLease(ctx context.Context, as lease.Holder) error {
	held, err := s.readLease(ctx)
	if err == nil && held.ID == as.ID {
		_, err = s.leaseRef().Delete(ctx, firestore.LastUpdateTime(held.renewed))
	}
	return s.wrapError("free the lease of", err)
}
