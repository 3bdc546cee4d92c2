package landing

import (
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
)

// startMetrics gives each queue its metrics, and drops those of the queues that a reload has removed.
func (qs *Queues) startMetrics() {
	var targets []mergequeue.Target
	for _, q := range qs.all {
		targets = append(targets, q.settings.Target)
	}
	metrics := qs.options.Metrics.SetMergeQueues(targets)
	for _, q := range qs.all {
		q.metrics = metrics[q.settings.Target]
	}
	qs.measure(nil)
}

// measure updates the metrics after a write, which has stored the end of some entries.
func (qs *Queues) measure(ended []mergequeue.Entry) {
	for _, e := range ended {
		if q := qs.of(e.Target); q != nil {
			q.metrics.Ended(e)
		}
	}
	for _, q := range qs.all {
		if !q.measured {
			q.measured = true
			q.metrics.SetState(q.queue.Waiting(), q.queue.Pause() != nil)
		}
	}
}

// traceMerge starts the span of a merge, and returns the function that ends it.
func traceMerge(order mergequeue.Order) (end func(mergequeue.Outcome, error)) {
	span := telemetry.StartInEntry(order.Entry.ID, "queue_merge", attribute.String("parent", string(order.Parent)))
	return func(outcome mergequeue.Outcome, err error) {
		span.SetAttributes(attribute.String("commit", string(outcome.Commit)), attribute.Int("conflicts", len(outcome.Conflicts)))
		telemetry.End(span, err)
	}
}

// tracePush starts a span in the trace of each change of a push, and returns the function that ends them.
func tracePush(push mergequeue.Push) (end func(event.PushEnded)) {
	var spans []trace.Span
	for _, step := range push.Steps {
		spans = append(spans, telemetry.StartInEntry(step.Entry, "queue_push", attribute.String("commit", string(push.To())), attribute.Int("changes", len(push.Steps))))
	}
	return func(ended event.PushEnded) {
		err := ended.Err
		if ended.Outcome == mergequeue.PushRefused {
			err = errors.New(ended.Words)
		}
		for _, span := range spans {
			telemetry.End(span, err)
		}
	}
}
