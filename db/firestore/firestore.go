// Package firestore is the store for a service whose disk may not last.
//
// An instance is the document scheduler/INSTANCE and the collections below it.
// docs/firestore.md describes them, and deploy/firestore.indexes.json has the
// indexes that the queries need.
package firestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cloud.google.com/go/firestore"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/google"
)

const (
	// format is the version of the documents' layout.
	format = 1
	// openTimeout ends the client's retries, which would else go on in silence.
	openTimeout = 20 * time.Second
)

// Options say where a store is. Project and Instance are needed.
type Options struct {
	Project string
	// Database is "(default)" unless set.
	Database string
	// Instance keeps several schedulers apart in one database. It must not hold a slash.
	Instance string
	// KeyFile is a service account's. The default is Google's application default credentials.
	KeyFile string
	// Endpoint, if set, replaces Google's. A loopback one gets no TLS and no
	// credentials. FIRESTORE_EMULATOR_HOST overrides it.
	Endpoint string
}

// String names the store.
func (o Options) String() string {
	if o.Database == "" || o.Database == firestore.DefaultDatabaseID {
		return "firestore://" + o.Project + "/" + o.Instance
	}
	return "firestore://" + o.Project + "/" + o.Database + "/" + o.Instance
}

type store struct {
	options Options
	client  *firestore.Client
	// writing spares this process's own transactions the seconds that a conflict between them costs.
	writing sync.Mutex
}

// root is the instance's own document. Every read and write begins with it.
type root struct {
	Format int `firestore:"format"`
	// Journal is set while a large batch is decided, and not yet in place.
	Journal *journal `firestore:"journal,omitempty"`
}

// Open opens a store. One that does not exist yet is empty, and is made by the first write.
func Open(ctx context.Context, options Options) (db.DB, error) { return open(ctx, options) }

func open(ctx context.Context, options Options, more ...option.ClientOption) (db.DB, error) {
	s := &store{options: options}
	if options.Project == "" || options.Instance == "" {
		return nil, s.errorf("open", errors.New("it needs a project and an instance"))
	}
	access, err := google.ClientOptions(ctx, options.Endpoint, options.KeyFile, "FIRESTORE_EMULATOR_HOST")
	if err == nil {
		database := cmp.Or(options.Database, firestore.DefaultDatabaseID)
		s.client, err = firestore.NewClientWithDatabase(ctx, options.Project, database, append(access, more...)...)
	}
	if err != nil {
		return nil, s.errorf("open", err)
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if _, _, err = s.readRoot(ctx); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer from Firestore in %v; check the network, the endpoint and the credentials", openTimeout)
	}
	if err != nil {
		return nil, errors.Join(s.errorf("open", err), s.client.Close())
	}
	return s, nil
}

func (s *store) rootRef() *firestore.DocumentRef {
	return s.client.Collection("scheduler").Doc(s.options.Instance)
}

func (s *store) collection(name collection) *firestore.CollectionRef {
	return s.rootRef().Collection(string(name))
}

// readRoot also returns the time, by Firestore's clock, at which it was so.
func (s *store) readRoot(ctx context.Context) (root, time.Time, error) {
	snapshot, err := s.rootRef().Get(ctx)
	if err != nil && (snapshot == nil || status.Code(err) != codes.NotFound) {
		return root{}, time.Time{}, err
	}
	r, err := decodeRoot(snapshot)
	return r, snapshot.ReadTime, err
}

// decodeRoot gives the format zero for a store that does not exist yet.
func decodeRoot(snapshot *firestore.DocumentSnapshot) (r root, err error) {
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
	return r, snapshot.DataTo(&r)
}

func (s *store) Close() error { return s.errorf("close", s.client.Close()) }

func (s *store) errorf(action string, err error) error {
	if err == nil {
		return nil
	}
	if status.Code(err) == codes.FailedPrecondition {
		err = fmt.Errorf("%w (are the indexes of deploy/firestore.indexes.json built?)", err)
	}
	return fmt.Errorf("%s the store %s: %w", action, s.options, err)
}
