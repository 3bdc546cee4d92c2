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
	maxInValues = 30
	maxAtOnce   = 8
	// pageSize keeps each stream well within its deadline.
	pageSize = 500
)

// errEnough ends a scan early.
var errEnough = errors.New("enough")

// view reads the store as it was at one moment, which Firestore keeps for an hour.
type view struct {
	*store
	at time.Time
}

func (s *store) view(ctx context.Context) (view, error) {
	at, err := s.settle(ctx)
	return view{s, at}, err
}

func decodeDocument(snapshot *firestore.DocumentSnapshot) (d document, err error) {
	if err = snapshot.DataTo(&d); err != nil {
		err = fmt.Errorf("the document %s is damaged: %w", snapshot.Ref.Path, err)
	}
	return d, err
}

// scan visits a query's documents, with their parts joined, in pages that grow from the first size.
func (v view) scan(ctx context.Context, query firestore.Query, size int, visit func([]document) error) error {
	query = *query.WithReadOptions(firestore.ReadTime(v.at))
	for next := query; ; size = min(4*size, pageSize) {
		snapshots, err := next.Limit(size).Documents(ctx).GetAll()
		page := make([]document, len(snapshots))
		for i := 0; i < len(page) && err == nil; i++ {
			page[i], err = v.join(ctx, snapshots[i])
		}
		if err == nil && len(page) > 0 {
			err = visit(page)
		}
		if err != nil || len(page) < size {
			return err
		}
		next = query.StartAfter(snapshots[size-1])
	}
}

func (v view) join(ctx context.Context, snapshot *firestore.DocumentSnapshot) (document, error) {
	d, err := decodeDocument(snapshot)
	for i := 0; i < d.Parts && err == nil; i++ {
		var found *firestore.DocumentSnapshot
		var part document
		if found, err = v.collection(parts).Doc(partName(snapshot.Ref.ID, i)).WithReadOptions(firestore.ReadTime(v.at)).Get(ctx); err == nil {
			part, err = decodeDocument(found)
		}
		d.Record += string(part.Data)
	}
	return d, err
}

// table is a collection of tasks or of jobs.
type table[T any] struct {
	name collection
	// fields returns where a record keeps its version, and what it is ordered by.
	fields func(*T) (version *int64, created time.Time, id string)
}

var (
	taskTable = table[types.Task]{tasks, func(t *types.Task) (*int64, time.Time, string) { return &t.Version, t.Created, string(t.ID) }}
	jobTable  = table[types.Job]{jobs, func(j *types.Job) (*int64, time.Time, string) { return &j.Version, j.Created, string(j.ID) }}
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

// find returns the records that match: oldest first, or else the newest few.
func (t table[T]) find(ctx context.Context, s *store, p plan, w wanted, matches func(*T) bool) (found []*T, err error) {
	v, err := s.view(ctx)
	if err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(maxAtOnce)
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
	return all, s.errorf("read", err)
}

func (v view) state(ctx context.Context, only ...db.Part) (all db.State, err error) {
	query := v.collection(state).Query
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
	var all db.State
	v, err := s.view(ctx)
	if err == nil {
		all, err = v.state(ctx)
	}
	if err == nil {
		err = visit(db.Batch{State: all})
	}
	if err == nil {
		err = taskTable.scan(ctx, v, s.collection(tasks).Query, pageSize, func(page []*types.Task) error { return visit(db.Batch{Tasks: page}) })
	}
	if err == nil {
		err = jobTable.scan(ctx, v, s.collection(jobs).Query, pageSize, func(page []*types.Job) error { return visit(db.Batch{Jobs: page}) })
	}
	return s.errorf("export", err)
}
