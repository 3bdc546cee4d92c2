package telemetry

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/types"
)

// MergeQueue holds the metrics of one target's merge queue.
type MergeQueue struct {
	registry       *prometheus.Registry
	length, paused prometheus.Gauge
	ended          *prometheus.CounterVec
	timeToLand     prometheus.Histogram
	// oldest is when the entry that has waited longest was queued. It is nil while none waits.
	oldest atomic.Pointer[time.Time]
}

// SetMergeQueues is like SetPools, for the targets that have a merge queue.
func (m *Metrics) SetMergeQueues(targets []mergequeue.Target) map[mergequeue.Target]*MergeQueue {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.queues = keepOrMake(m.queues, targets, newMergeQueue)
	return m.queues
}

// newMergeQueue creates every series at zero, as newPool does.
func newMergeQueue(target mergequeue.Target) *MergeQueue {
	registry := prometheus.NewRegistry()
	with := labelled(registry, prometheus.Labels{"repo": validLabel(string(target.Repo)), "branch": validLabel(mergequeue.ShortRef(target.Branch))})
	q := &MergeQueue{
		registry: registry,
		length:   with.NewGauge(prometheus.GaugeOpts{Name: "merge_queue_length", Help: "Changes that wait to land."}),
		paused:   with.NewGauge(prometheus.GaugeOpts{Name: "merge_queue_paused", Help: "1 while the merge queue is paused."}),
		ended:    with.NewCounterVec(prometheus.CounterOpts{Name: "merge_queue_ended_total", Help: "Changes that have left the merge queue, by how."}, []string{"state"}),
		timeToLand: with.NewHistogram(prometheus.HistogramOpts{
			Name: "merge_queue_time_to_land_seconds", Help: "Time from when a change was queued until it landed.",
			Buckets: []float64{10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 2 * 3600, 4 * 3600, 8 * 3600, 24 * 3600},
		}),
	}
	for _, state := range []mergequeue.State{mergequeue.Landed, mergequeue.Rejected, mergequeue.Removed} {
		q.ended.WithLabelValues(string(state))
	}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "merge_queue_oldest_age_seconds", Help: "Time for which the oldest change has waited, or 0."}, func() float64 {
		if oldest := q.oldest.Load(); oldest != nil {
			return max(0, time.Since(*oldest).Seconds())
		}
		return 0
	})
	return q
}

// SetState records which entries wait, and whether the queue is paused.
func (q *MergeQueue) SetState(waiting []mergequeue.Entry, paused bool) {
	var oldest *time.Time
	for _, e := range waiting {
		if oldest == nil || e.Enqueued.Before(*oldest) {
			oldest = new(e.Enqueued)
		}
	}
	q.oldest.Store(oldest)
	q.length.Set(float64(len(waiting)))
	if paused {
		q.paused.Set(1)
	} else {
		q.paused.Set(0)
	}
}

// Ended counts an entry whose end has been stored, and sends the root span of its trace.
func (q *MergeQueue) Ended(e mergequeue.Entry) {
	q.ended.WithLabelValues(string(e.State)).Inc()
	if e.State == mergequeue.Landed {
		q.timeToLand.Observe(max(0, e.Ended.Sub(e.Enqueued).Seconds()))
	}
	attributes := []attribute.KeyValue{
		attribute.String("entry.id", string(e.ID)), attribute.String("entry.repo", string(e.Repo)), attribute.String("entry.into", mergequeue.ShortRef(e.Branch)),
		attribute.String("entry.ref", string(e.Ref)), attribute.String("entry.commit", string(e.Head)), attribute.String("entry.state", string(e.State)),
	}
	options := []trace.SpanStartOption{trace.WithTimestamp(e.Enqueued), trace.WithAttributes(attributes...)}
	if e.Failure != nil {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: rootOf(e.Failure.Attempt)}))
	}
	_, span := startEntry(context.Background(), e.ID, options...)
	if e.State == mergequeue.Rejected {
		span.SetStatus(codes.Error, e.Reason)
	}
	span.End(trace.WithTimestamp(e.Ended))
}

// startEntry starts the root span of an entry's trace, whose IDs follow from the entry's ID as those of an attempt do.
func startEntry(ctx context.Context, id mergequeue.EntryID, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return startRoot(ctx, types.TaskID(id), "queue_entry", options...)
}

// StartInEntry starts a span in the trace of a change that waits in a merge queue.
func StartInEntry(id mergequeue.EntryID, name string, attributes ...attribute.KeyValue) trace.Span {
	// The root is started for its IDs and for the sampler's decision. It is not ended, so only Ended sends it.
	ctx, _ := startEntry(context.Background(), id)
	_, span := Tracer().Start(ctx, name, trace.WithAttributes(attributes...))
	return span
}

// validLabel replaces what is not UTF-8, as in some paths, because Prometheus refuses such a label.
func validLabel(text string) string { return strings.ToValidUTF8(text, "?") }
