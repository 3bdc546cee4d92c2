package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// instrumentedStore records a span for each call to a store, counts the errors, and times the writes. Export and
// Close are passed through as they are.
type instrumentedStore struct {
	db.DB
	// kind is the first part of each span's name, such as "sqlite".
	kind      string
	errors    prometheus.Counter
	writeTime prometheus.Histogram
}

// instrumentedCollectionStore is an instrumentedStore for a store that has collections.
type instrumentedCollectionStore struct {
	*instrumentedStore
	collections db.CollectionStore
}

var _ db.CollectionStore = instrumentedCollectionStore{}

// InstrumentStore wraps a store so that its calls have metrics, and spans with names such as "firestore_Write". The
// result is a db.CollectionStore exactly when the store is one.
func (m *Metrics) InstrumentStore(kind string, store db.DB) db.DB {
	with := labelled(m.registry, nil)
	instrumented := &instrumentedStore{
		DB: store, kind: kind,
		errors:    with.NewCounter(prometheus.CounterOpts{Name: "store_errors_total", Help: "Reads and writes of the store that failed."}),
		writeTime: with.NewHistogram(prometheus.HistogramOpts{Name: "store_write_seconds", Help: "Time to store a batch."}),
	}
	if collections, ok := store.(db.CollectionStore); ok {
		return instrumentedCollectionStore{instrumented, collections}
	}
	return instrumented
}

// traced makes one call to the store within a span, and counts its error.
func traced[T any](ctx context.Context, s *instrumentedStore, method string, call func(context.Context) (T, error)) (T, error) {
	ctx, span := Tracer().Start(ctx, s.kind+"_"+method)
	value, err := call(ctx)
	End(span, err)
	if err != nil {
		s.errors.Inc()
	}
	return value, err
}

func (s *instrumentedStore) Write(ctx context.Context, batch db.Batch) error {
	return s.timeWrite(ctx, batch, func(ctx context.Context) error { return s.DB.Write(ctx, batch) })
}

// timeWrite gives every kind of write the same span and the same histogram.
func (s *instrumentedStore) timeWrite(ctx context.Context, batch db.Batch, write func(context.Context) error) error {
	began := time.Now()
	_, err := traced(ctx, s, "Write", func(ctx context.Context) (struct{}, error) {
		trace.SpanFromContext(ctx).SetAttributes(attribute.Int("tasks", len(batch.Tasks)), attribute.Int("jobs", len(batch.Jobs)))
		return struct{}{}, write(ctx)
	})
	s.writeTime.Observe(time.Since(began).Seconds())
	return err
}

func (s *instrumentedStore) Tasks(ctx context.Context, query db.TaskQuery) ([]*types.Task, error) {
	return traced(ctx, s, "Tasks", func(ctx context.Context) ([]*types.Task, error) { return s.DB.Tasks(ctx, query) })
}

func (s *instrumentedStore) Jobs(ctx context.Context, query db.JobQuery) ([]*types.Job, error) {
	return traced(ctx, s, "Jobs", func(ctx context.Context) ([]*types.Job, error) { return s.DB.Jobs(ctx, query) })
}

func (s *instrumentedStore) State(ctx context.Context, only ...db.Part) (db.State, error) {
	return traced(ctx, s, "State", func(ctx context.Context) (db.State, error) { return s.DB.State(ctx, only...) })
}

func (s *instrumentedStore) CountTasks(ctx context.Context, before time.Time) (int64, error) {
	return traced(ctx, s, "CountTasks", func(ctx context.Context) (int64, error) { return s.DB.CountTasks(ctx, before) })
}

func (s instrumentedCollectionStore) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	return s.timeWrite(ctx, batch, func(ctx context.Context) error {
		trace.SpanFromContext(ctx).SetAttributes(attribute.Int("records", len(records)))
		return s.collections.WriteRecords(ctx, batch, records)
	})
}

func (s instrumentedCollectionStore) GetRecords(ctx context.Context, collection db.Collection, keys ...string) ([]db.Record, error) {
	return traced(ctx, s.instrumentedStore, "GetRecords", func(ctx context.Context) ([]db.Record, error) {
		return s.collections.GetRecords(ctx, collection, keys...)
	})
}

func (s instrumentedCollectionStore) ListRecords(ctx context.Context, query db.RecordQuery) ([]db.Record, error) {
	return traced(ctx, s.instrumentedStore, "ListRecords", func(ctx context.Context) ([]db.Record, error) {
		return s.collections.ListRecords(ctx, query)
	})
}

func (s instrumentedCollectionStore) DeleteOldRecords(ctx context.Context, cutoff time.Time, keep func(db.Collection, string) bool) (int64, error) {
	return traced(ctx, s.instrumentedStore, "DeleteOldRecords", func(ctx context.Context) (int64, error) {
		return s.collections.DeleteOldRecords(ctx, cutoff, keep)
	})
}

func (s instrumentedCollectionStore) ExportWithRecords(ctx context.Context, visit func(db.Batch, []db.Record) error) error {
	return s.collections.ExportWithRecords(ctx, visit)
}
