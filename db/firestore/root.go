package firestore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/firestore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/db"
)

// errOvertaken means that a commit was refused, since what it had read has changed.
var errOvertaken = errors.New("another write came first")

// root is the instance's own document. Every read and write begins with it, and every commit of the leader changes it.
type root struct {
	Format int `firestore:"format"`
	// Commit differs for each one.
	Commit string `firestore:"commit"`
	// Leader is the ID of the last that took the lease.
	Leader string `firestore:"leader"`
	// Journal is set while a large batch is decided, and not yet in place.
	Journal *journal `firestore:"journal"`
}

// rootRead has the times, by Firestore's clock, of the root's last change and of the read. The first is zero if there is no root.
type rootRead struct {
	root
	changed, at time.Time
}

func (s *store) rootRef() *firestore.DocumentRef {
	return s.client.Collection("scheduler").Doc(s.options.Instance)
}

// read also returns a document that does not exist.
func read(ctx context.Context, ref *firestore.DocumentRef) (*firestore.DocumentSnapshot, error) {
	snapshot, err := ref.Get(ctx)
	if snapshot != nil && status.Code(err) == codes.NotFound {
		err = nil
	}
	return snapshot, err
}

func (s *store) readRoot(ctx context.Context) (rootRead, error) {
	snapshot, err := read(ctx, s.rootRef())
	if err != nil {
		return rootRead{}, err
	}
	return decodeRoot(snapshot)
}

func decodeRoot(snapshot *firestore.DocumentSnapshot) (rootRead, error) {
	r := rootRead{changed: snapshot.UpdateTime, at: snapshot.ReadTime}
	if !snapshot.Exists() {
		return r, nil
	}
	// Only this field is the same in every format.
	switch found, _ := snapshot.Data()["format"].(int64); {
	case found < 1:
		return r, errors.New("its document was not made by scheduler; choose another instance")
	case found > format:
		return r, fmt.Errorf("%w (format %d; this one reads up to %d): upgrade, or use another instance", db.ErrNewerFormat, found, format)
	}
	return r, snapshot.DataTo(&r.root)
}

// commit stores the next root and what act writes, if no other commit has come since the root was read.
//
// The transaction reads nothing. A read would take a lock, which a process that is killed or paused keeps for longer than a takeover may last.
func (s *store) commit(ctx context.Context, r rootRead, next root, act func(*firestore.Transaction) error) error {
	id := rand.Text()
	fields := []firestore.Update{{Path: "format", Value: format}, {Path: "commit", Value: id}, {Path: "leader", Value: next.Leader}, {Path: "journal", Value: next.Journal}}
	err := s.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
		return errors.Join(replace(tx, s.rootRef(), r.changed, fields), act(tx))
	})
	if code := status.Code(err); code != codes.FailedPrecondition && code != codes.AlreadyExists {
		return err
	}
	// The client repeats a commit whose answer was lost, which is then overtaken by itself.
	if now, err := s.readRoot(ctx); err != nil || now.Commit == id {
		return err
	}
	return errOvertaken
}

// replace writes a document only if its last change was at a time or, for the zero time, if it does not exist.
func replace(tx *firestore.Transaction, ref *firestore.DocumentRef, changed time.Time, fields []firestore.Update) error {
	if !changed.IsZero() {
		return tx.Update(ref, fields, firestore.LastUpdateTime(changed))
	}
	data := map[string]any{}
	for _, field := range fields {
		data[field.Path] = field.Value
	}
	return tx.Create(ref, data)
}
