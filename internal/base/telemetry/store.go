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

type watchedStore struct {
	db.DB
	kind      string
	errors    prometheus.Counter
	writeTime prometheus.Histogram
}

// WatchStore gives a store its metrics, and spans with names such as "firestore_Write".
func (m *Metrics) WatchStore(kind string, store db.DB) db.DB {
	with := labelled(m.registry, nil)
	return &watchedStore{
		DB: store, kind: kind,
		errors:    with.NewCounter(prometheus.CounterOpts{Name: "store_errors_total", Help: "Reads and writes of the store that failed."}),
		writeTime: with.NewHistogram(prometheus.HistogramOpts{Name: "store_write_seconds", Help: "Time to store a batch."}),
	}
}

func watched[T any](ctx context.Context, s *watchedStore, method string, call func(context.Context) (T, error)) (T, error) {
	ctx, span := Tracer().Start(ctx, s.kind+"_"+method)
	value, err := call(ctx)
	if End(span, err); err != nil {
		s.errors.Inc()
	}
	return value, err
}

func (s *watchedStore) Write(ctx context.Context, batch db.Batch) error {
	began := time.Now()
	_, err := watched(ctx, s, "Write", func(ctx context.Context) (struct{}, error) {
		trace.SpanFromContext(ctx).SetAttributes(attribute.Int("tasks", len(batch.Tasks)), attribute.Int("jobs", len(batch.Jobs)))
		return struct{}{}, s.DB.Write(ctx, batch)
	})
	s.writeTime.Observe(time.Since(began).Seconds())
	return err
}

func (s *watchedStore) Tasks(ctx context.Context, query db.TaskQuery) ([]*types.Task, error) {
	return watched(ctx, s, "Tasks", func(ctx context.Context) ([]*types.Task, error) { return s.DB.Tasks(ctx, query) })
}

func (s *watchedStore) Jobs(ctx context.Context, query db.JobQuery) ([]*types.Job, error) {
	return watched(ctx, s, "Jobs", func(ctx context.Context) ([]*types.Job, error) { return s.DB.Jobs(ctx, query) })
}

func (s *watchedStore) State(ctx context.Context, only ...db.Part) (db.State, error) {
	return watched(ctx, s, "State", func(ctx context.Context) (db.State, error) { return s.DB.State(ctx, only...) })
}

func (s *watchedStore) CountTasks(ctx context.Context, before time.Time) (int64, error) {
	return watched(ctx, s, "CountTasks", func(ctx context.Context) (int64, error) { return s.DB.CountTasks(ctx, before) })
}
