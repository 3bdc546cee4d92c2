// Package firestore is the store for a service whose disk may not last.
//
// An instance is the document scheduler/INSTANCE and the collections below it.
// docs/firestore.md describes them, and deploy/gcloud/firestore.indexes.json has the
// indexes that the queries need.
package firestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/firestore"
	"google.golang.org/api/option"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/google"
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
	// writing keeps this process's own writes from overtaking each other.
	writing sync.Mutex
	// leader is set once the lease has been taken through this store.
	leader atomic.Pointer[string]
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
	if _, err = s.readRoot(ctx); errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer from Firestore in %v; check the network, the endpoint and the credentials", openTimeout)
	}
	if err != nil {
		return nil, errors.Join(s.errorf("open", err), s.client.Close())
	}
	return s, nil
}

func (s *store) collection(name collection) *firestore.CollectionRef {
	return s.rootRef().Collection(string(name))
}

func (s *store) Close() error { return s.errorf("close", s.client.Close()) }

func (s *store) errorf(action string, err error) error {
	if err == nil {
		return nil
	}
	if status.Code(err) == codes.FailedPrecondition {
		err = fmt.Errorf("%w (are the indexes of deploy/gcloud/firestore.indexes.json built?)", err)
	}
	return fmt.Errorf("%s the store %s: %w", action, s.options, err)
}
