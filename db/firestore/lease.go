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

// The lease has a document of its own, so that a renewal neither waits for a batch nor
// has one made again. To take it also names the holder in the root, where each write looks.

func (s *store) leaseRef() *firestore.DocumentRef { return s.collection(leases).Doc("lease") }

// heldLease is what was read of the lease. It is zero if that is free.
type heldLease struct {
	lease.Holder
	renewed time.Time
	age     time.Duration
}

func (s *store) readLease(ctx context.Context) (held heldLease, _ error) {
	snapshot, err := read(ctx, s.leaseRef())
	if err != nil || !snapshot.Exists() {
		return held, err
	}
	held.renewed, held.age = snapshot.UpdateTime, snapshot.ReadTime.Sub(snapshot.UpdateTime)
	d, err := decodeDocument(snapshot)
	if err := errors.Join(err, json.Unmarshal([]byte(d.Record), &held.Holder)); err != nil {
		return held, fmt.Errorf("the document %s is damaged; delete it: %w", snapshot.Ref.Path, err)
	}
	return held, nil
}

// leaseFields differ each time, since a write that changes nothing leaves a document's time as it was.
func leaseFields(as lease.Holder) []firestore.Update {
	record, _ := json.Marshal(as) // strings cannot fail
	return []firestore.Update{{Path: "record", Value: string(record)}, {Path: "id", Value: rand.Text()}}
}

func (s *store) TakeLease(ctx context.Context, as lease.Holder, life time.Duration) (lease.Holder, error) {
	for {
		held, err := s.readLease(ctx)
		// It is the caller's already if the answer to an earlier try was lost.
		if err != nil || held.ID != "" && held.ID != as.ID && held.age <= life {
			return held.Holder, s.errorf("read the lease of", err)
		}
		r, err := s.readRoot(ctx)
		if err == nil {
			next := r.root
			next.Leader = as.ID
			err = s.commit(ctx, r, next, func(tx *firestore.Transaction) error { return replace(tx, s.leaseRef(), held.renewed, leaseFields(as)) })
		}
		if err == nil {
			s.leader.Store(&as.ID)
			return as, nil
		} else if !errors.Is(err, errOvertaken) {
			return lease.Holder{}, s.errorf("take the lease of", err)
		}
	}
}

func (s *store) RenewLease(ctx context.Context, as lease.Holder) error {
	held, err := s.readLease(ctx)
	if err == nil && held.ID != as.ID {
		err = lease.ErrLost
	} else if err == nil {
		_, err = s.leaseRef().Update(ctx, leaseFields(as), firestore.LastUpdateTime(held.renewed))
	}
	return s.errorf("renew the lease of", err)
}

func (s *store) FreeLease(ctx context.Context, as lease.Holder) error {
	held, err := s.readLease(ctx)
	if err == nil && held.ID == as.ID {
		_, err = s.leaseRef().Delete(ctx, firestore.LastUpdateTime(held.renewed))
	}
	return s.errorf("free the lease of", err)
}
