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

// errStaleRead means that a commit was refused because a document that it depends on has changed since it was read.
// The caller reads again and repeats the commit.
var errStaleRead = errors.New("another write came first")

// root is the instance's own document. Every read and write starts by reading it, and every commit of the leader
// changes it, so it puts all those commits in one order.
type root struct {
	// Format is the version of the layout. It never goes down.
	Format int `firestore:"format"`
	// Commit is a random ID of the last commit, by which a writer recognizes its own.
	Commit string `firestore:"commit"`
	// Leader is the ID of the process that took the lease last. It stays when the lease is freed or runs out.
	Leader string `firestore:"leader"`
	// Journal is set while a large batch has been committed, but not all of its pages have been applied.
	Journal *journal `firestore:"journal"`
}

// rootSnapshot is the root as it was read. Its times are by Firestore's clock.
type rootSnapshot struct {
	root
	// changedAt is the time of the root's last change, or zero if the root does not exist.
	changedAt time.Time
	// readAt is the time of the read.
	readAt time.Time
}

func (s *store) rootRef() *firestore.DocumentRef {
	return s.client.Collection("scheduler").Doc(s.options.Instance)
}

// readOptional reads a document. A missing document is not an error, and gives a snapshot whose Exists is false.
func readOptional(ctx context.Context, ref *firestore.DocumentRef) (*firestore.DocumentSnapshot, error) {
	snapshot, err := ref.Get(ctx)
	if snapshot != nil && status.Code(err) == codes.NotFound {
		err = nil
	}
	return snapshot, err
}

func (s *store) readRoot(ctx context.Context) (rootSnapshot, error) {
	snapshot, err := readOptional(ctx, s.rootRef())
	if err != nil {
		return rootSnapshot{}, err
	}
	return decodeRoot(snapshot)
}

func decodeRoot(snapshot *firestore.DocumentSnapshot) (rootSnapshot, error) {
	r := rootSnapshot{changedAt: snapshot.UpdateTime, readAt: snapshot.ReadTime}
	if !snapshot.Exists() {
		return r, nil
	}
	// The format is checked before the rest is decoded, because a newer one may have changed any other field.
	found, _ := snapshot.Data()["format"].(int64)
	switch {
	case found < baseFormat:
		return r, errors.New("its document was not made by scheduler; choose another name for the Firestore instance")
	case found > newestFormat:
		return r, fmt.Errorf("%w (format %d; this one reads up to %d): upgrade, or use another instance", db.ErrNewerFormat, found, newestFormat)
	}
	return r, snapshot.DataTo(&r.root)
}

// commit atomically replaces the root by next and makes the writes that act adds, on the condition that the root is
// still as it was in r. If it is not, or if a condition that act has set fails, commit returns errStaleRead.
//
// The transaction itself reads nothing. A read in a transaction takes a lock, and a process that is killed or paused
// would keep that lock for longer than a takeover may last.
func (s *store) commit(ctx context.Context, r rootSnapshot, next root, act func(*firestore.Transaction) error) error {
	id := rand.Text()
	fields := []firestore.Update{
		{Path: "format", Value: max(baseFormat, r.Format, next.Format)},
		{Path: "commit", Value: id},
		{Path: "leader", Value: next.Leader},
		{Path: "journal", Value: next.Journal},
	}
	err := s.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
		return errors.Join(writeIfUnchanged(tx, s.rootRef(), r.changedAt, fields), act(tx))
	})
	if code := status.Code(err); code != codes.FailedPrecondition && code != codes.AlreadyExists {
		return err
	}
	// The client repeats a commit whose answer was lost. The repeat then fails its condition, because the first try
	// has changed the root. The ID in the root tells that case from another writer's commit.
	current, err := s.readRoot(ctx)
	if err != nil || current.Commit == id {
		return err
	}
	return errStaleRead
}

// writeIfUnchanged writes a document on the condition that it was last changed at the given time or, if that time is
// zero, that it does not exist.
func writeIfUnchanged(tx *firestore.Transaction, ref *firestore.DocumentRef, changed time.Time, fields []firestore.Update) error {
	if !changed.IsZero() {
		return tx.Update(ref, fields, firestore.LastUpdateTime(changed))
	}
	data := map[string]any{}
	for _, field := range fields {
		data[field.Path] = field.Value
	}
	return tx.Create(ref, data)
}
