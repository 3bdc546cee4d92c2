// Package firestore is the store on Google Cloud Firestore. It suits a service whose disk may not last, and lets
// several processes share one store so that one can stand by for another. The store that [Open] returns is also a
// [db.CollectionStore].
//
// An instance is the document scheduler/INSTANCE, called the root, and the collections below it. The manual's page
// docs/firestore.md describes them, and deploy/gcloud/firestore.indexes.json has the indexes that the queries need.
//
// Writes take no locks. Each reads the root, and commits on the condition that the root has not changed since. The
// root names the leader, which is the process that holds the lease (the exclusive right to schedule), so a process
// that has lost the lease cannot write. A batch that is too large for one commit is first written to a journal, a
// temporary copy that the root also names, and is applied from there. Each read looks at the root first, and then
// sees the store as it was at that moment.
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

// The versions of the documents' layout. The root holds the version that the store has.
const (
	// baseFormat has attempts, jobs, the state, the journal and the lease.
	baseFormat = 1
	// collectionsFormat adds the records of collections.
	//
	// It needs a version of its own, because a program that knows only baseFormat would lose them without a word.
	// Its "store copy" would leave them out, and if it applied a journal it would write them without their keys.
	//
	// A store gets this version in the commit that stores its first record, or that names a journal with one. Until
	// then there is nothing to lose, so an older leader can go on working beside a newer standby, and going back to
	// the older program remains possible.
	collectionsFormat = 2
	// newestFormat is the highest version that this program reads.
	newestFormat = collectionsFormat
)

// openTimeout ends the client's retries, which would otherwise go on in silence.
const openTimeout = 20 * time.Second

// Options say where a store is and how to reach it. Project and Instance are required.
type Options struct {
	// Project is the ID of the Google Cloud project.
	Project string
	// Database is the ID of the Firestore database. The default is "(default)".
	Database string
	// Instance keeps several schedulers apart in one database. It must not contain a slash.
	Instance string
	// KeyFile is the path of a service account's JSON key. The default is Google's application default credentials.
	KeyFile string
	// Endpoint, if set, is the server to use in place of Google's. A loopback address is used without TLS and
	// without credentials. The variable FIRESTORE_EMULATOR_HOST overrides this field.
	Endpoint string
}

// String returns the store's address, in the form that "scheduler store copy" accepts.
func (o Options) String() string {
	if o.Database == "" || o.Database == firestore.DefaultDatabaseID {
		return "firestore://" + o.Project + "/" + o.Instance
	}
	return "firestore://" + o.Project + "/" + o.Database + "/" + o.Instance
}

type store struct {
	options Options
	client  *firestore.Client
	// writing lets this process make one write at a time. Concurrent writes would only make each other start again.
	writing sync.Mutex
	// leader is the ID under which this process took the lease, or nil if it never did. It is never cleared, so a
	// leader that has been replaced stays fenced off.
	leader atomic.Pointer[string]
}

// Open opens a store. A store that does not exist yet reads as empty, and is created by the first write.
func Open(ctx context.Context, options Options) (db.DB, error) { return open(ctx, options) }

// open is Open with further options for the client, by which tests intercept its calls.
func open(ctx context.Context, options Options, more ...option.ClientOption) (db.DB, error) {
	s := &store{options: options}
	if options.Project == "" || options.Instance == "" {
		return nil, s.wrapError("open", errors.New("it needs a project and an instance"))
	}
	access, err := google.ClientOptions(ctx, options.Endpoint, options.KeyFile, "FIRESTORE_EMULATOR_HOST")
	if err == nil {
		database := cmp.Or(options.Database, firestore.DefaultDatabaseID)
		s.client, err = firestore.NewClientWithDatabase(ctx, options.Project, database, append(access, more...)...)
	}
	if err != nil {
		return nil, s.wrapError("open", err)
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	_, err = s.readRoot(ctx)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("no answer from Firestore in %v; check the network, the endpoint and the credentials", openTimeout)
	}
	if err != nil {
		return nil, errors.Join(s.wrapError("open", err), s.client.Close())
	}
	return s, nil
}

func (s *store) collection(name collectionID) *firestore.CollectionRef {
	return s.rootRef().Collection(string(name))
}

func (s *store) Close() error { return s.wrapError("close", s.client.Close()) }

// wrapError adds the action and the store's address to an error. It returns nil for nil.
func (s *store) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	if status.Code(err) == codes.FailedPrecondition {
		err = fmt.Errorf("%w (are the indexes of deploy/gcloud/firestore.indexes.json built?)", err)
	}
	return fmt.Errorf("%s the store %s: %w", action, s.options, err)
}
