package firestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/firestore"
	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/internal/contract"
	"github.com/scheduler/scheduler/db/internal/entry"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxInValues is Firestore's limit on the values of one "in" filter.
	maxInValues = 30
	// maxConcurrentCalls bounds the calls that one read or write has under way.
	maxConcurrentCalls = 8
	// pageSize is the number of documents that one call reads. It keeps each call well within its deadline.
	pageSize = 500
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// view reads the store as it was at one moment. Firestore keeps old versions for an hour, so a view lasts that long.
type view struct {
	*store
	at time.Time
}

// view returns a view of the present, in which no batch is partly applied.
func (s *store) view(ctx context.Context) (view, error) {
	r, err := s.finishJournal(ctx)
	return view{s, r.readAt}, err
}

// pin returns the query as of the view's moment. The client shares that setting among all queries that were derived
// from one collection reference, so such queries must not be in use with two views at once.
func (v view) pin(query firestore.Query) firestore.Query {
	return *query.WithReadOptions(firestore.ReadTime(v.at))
}

// getAll reads documents as of the view's moment, and returns a snapshot for each in the same order. It uses a
// read-only transaction, which takes no locks. The client's own option for a read time would apply to all its calls.
func (v view) getAll(ctx context.Context, refs []*firestore.DocumentRef) (all []*firestore.DocumentSnapshot, err error) {
	err = v.client.RunTransaction(ctx, func(_ context.Context, tx *firestore.Transaction) error {
		all = nil // the client may run this function again
		for some := range slices.Chunk(refs, pageSize) {
			snapshots, err := tx.GetAll(some)
			if err != nil {
				return err
			}
			all = append(all, snapshots...)
		}
		return nil
	}, firestore.TransactionReadTime(v.at))
	return all, err
}

func decodeDocument(snapshot *firestore.DocumentSnapshot) (document, error) {
	var d document
	if err := snapshot.DataTo(&d); err != nil {
		return d, fmt.Errorf("the document %s is damaged: %w", snapshot.Ref.Path, err)
	}
	return d, nil
}

// scan hands a query's documents to visit, with their parts joined. The first page has the given size, and each
// further one is larger, up to pageSize. So a query that needs only a few documents usually reads no others.
func (v view) scan(ctx context.Context, query firestore.Query, size int, visit func([]document) error) error {
	query = v.pin(query)
	for next := query; ; size = min(4*size, pageSize) {
		snapshots, err := next.Limit(size).Documents(ctx).GetAll()
		if err != nil || len(snapshots) == 0 {
			return err
		}
		page := make([]document, len(snapshots))
		for i, snapshot := range snapshots {
			page[i], err = v.decodeWithParts(ctx, snapshot)
			if err != nil {
				return err
			}
		}
		if err := visit(page); err != nil || len(page) < size {
			return err
		}
		next = query.StartAfter(snapshots[size-1])
	}
}

// decodeWithParts decodes a document and, if its JSON is stored in parts, reads them into its Record.
func (v view) decodeWithParts(ctx context.Context, snapshot *firestore.DocumentSnapshot) (document, error) {
	d, err := decodeDocument(snapshot)
	if err != nil {
		return d, err
	}
	for i := range d.Parts {
		ref := v.collection(partsCollection).Doc(partName(snapshot.Ref.ID, i))
		found, err := ref.WithReadOptions(firestore.ReadTime(v.at)).Get(ctx)
		if err != nil {
			return d, err
		}
		part, err := decodeDocument(found)
		if err != nil {
			return d, err
		}
		d.Record += string(part.Data)
	}
	return d, nil
}

// table describes one collection, of attempts or of jobs, so that one piece of code reads both.
type table[T any] struct {
	name collectionID
	// fields returns a pointer to a record's version, and the two values by which records are ordered.
	fields func(*T) (version *int64, created time.Time, id string)
}

var (
	taskTable = table[types.Task]{tasksCollection, func(t *types.Task) (*int64, time.Time, string) { return &t.Version, t.Created, string(t.ID) }}
	jobTable  = table[types.Job]{jobsCollection, func(j *types.Job) (*int64, time.Time, string) { return &j.Version, j.Created, string(j.ID) }}
)

func (t table[T]) scan(ctx context.Context, v view, query firestore.Query, size int, visit func([]*T) error) error {
	return v.scan(ctx, query, size, func(page []document) error {
		records := make([]*T, len(page))
		for i, d := range page {
			records[i] = new(T)
			if err := contract.Decode([]byte(d.Record), records[i]); err != nil {
				return fmt.Errorf("record %s is damaged: %w", d.ID, err)
			}
			version, _, _ := t.fields(records[i])
			*version = d.Version
		}
		return visit(records)
	})
}

func (t table[T]) position(record *T) db.Position {
	_, created, id := t.fields(record)
	return db.Position{Created: created, ID: id}
}

// find runs a plan and returns the records that match, oldest first. If the selection asks for the newest few, it
// returns only that many, newest first.
func (t table[T]) find(ctx context.Context, s *store, p plan, w selection, matches func(*T) bool) (found []*T, err error) {
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(maxConcurrentCalls)
	for _, query := range p.queries {
		readers.Go(func() error {
			return t.scan(ctx, v, query, min(cmp.Or(p.enough, pageSize), pageSize), func(page []*T) error {
				mutex.Lock()
				defer mutex.Unlock()
				found = append(found, slices.DeleteFunc(page, func(record *T) bool { return !matches(record) || !w.admits(t.position(record)) })...)
				if p.enough > 0 && len(found) >= p.enough {
					return errEnough
				}
				return nil
			})
		})
	}
	if err := readers.Wait(); err != nil && !errors.Is(err, errEnough) {
		return nil, err
	}
	slices.SortFunc(found, func(a, b *T) int { return t.position(a).Compare(t.position(b)) })
	if w.newest > 0 {
		slices.Reverse(found)
		found = found[:min(len(found), w.newest)]
	}
	return found, nil
}

func (s *store) State(ctx context.Context, only ...db.Part) (all db.State, err error) {
	v, err := s.view(ctx)
	if err == nil {
		all, err = v.state(ctx, only...)
	}
	return all, s.wrapError("read", err)
}

func (v view) state(ctx context.Context, only ...db.Part) (all db.State, err error) {
	query := v.collection(stateCollection).Query
	if len(only) > 0 {
		query = query.Where("kind", "in", only)
	}
	err = v.scan(ctx, query, pageSize, func(page []document) (err error) {
		for _, d := range page {
			err = errors.Join(err, entry.Entry{Kind: d.Kind, Key: d.ID, Value: []byte(d.Record)}.AddTo(&all))
		}
		return err
	})
	return all, err
}

func (s *store) Export(ctx context.Context, visit func(db.Batch) error) error {
	v, err := s.view(ctx)
	if err != nil {
		return s.wrapError("export", err)
	}
	return s.wrapError("export", v.exportBatches(ctx, visit))
}

func (s *store) ExportWithRecords(ctx context.Context, visit func(db.Batch, []db.Record) error) error {
	v, err := s.view(ctx)
	if err != nil {
		return s.wrapError("export", err)
	}
	err = v.scanRecords(ctx, s.collection(recordsCollection).Query, 0, func(page []db.Record) error { return visit(db.Batch{}, page) })
	if err != nil {
		return s.wrapError("export", err)
	}
	return s.wrapError("export", v.exportBatches(ctx, func(batch db.Batch) error { return visit(batch, nil) }))
}

// exportBatches hands over the state, the attempts and the jobs.
func (v view) exportBatches(ctx context.Context, visit func(db.Batch) error) error {
	state, err := v.state(ctx)
	if err != nil {
		return err
	}
	if err := visit(db.Batch{State: state}); err != nil {
		return err
	}
	err = taskTable.scan(ctx, v, v.collection(tasksCollection).Query, pageSize, func(page []*types.Task) error {
		return visit(db.Batch{Tasks: page})
	})
	if err != nil {
		return err
	}
	return jobTable.scan(ctx, v, v.collection(jobsCollection).Query, pageSize, func(page []*types.Job) error {
		return visit(db.Batch{Jobs: page})
	})
}
