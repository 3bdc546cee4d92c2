package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/types"
)

// TracePlaceholder is what the address of a trace's page has in place of its ID.
const TracePlaceholder = "{trace_id}"

// TraceID returns the ID of a task's trace: its own, without the dashes.
func TraceID(task types.TaskID) trace.TraceID {
	if id, err := uuid.Parse(string(task)); err == nil {
		return trace.TraceID(id)
	}
	sum := sha256.Sum256([]byte(task))
	return trace.TraceID(sum[:16])
}

type rootKey struct{}

// StartTask starts the root span of a task's trace. Its IDs follow from the
// task's, so a later service starts the same span again, and the one that sees
// the task end is the one to end and send it.
func StartTask(ctx context.Context, task types.TaskID, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	_, span := Tracer().Start(context.WithValue(ctx, rootKey{}, task), "task", append(options, trace.WithNewRoot())...)
	return trace.ContextWithSpan(ctx, span), span
}

// ids are random, but for those of a task's root span.
type ids struct{}

func (g ids) NewIDs(ctx context.Context) (traceID trace.TraceID, spanID trace.SpanID) {
	if task, isRoot := ctx.Value(rootKey{}).(types.TaskID); isRoot {
		traceID = TraceID(task)
		return traceID, trace.SpanID(traceID[8:])
	}
	rand.Read(traceID[:])
	return traceID, g.NewSpanID(ctx, traceID)
}

func (ids) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	rand.Read(id[:])
	return id
}

// AddToTask adds a span that is over to a task's trace, which must be a sampled one.
func AddToTask(task types.TaskID, name string, from, to time.Time, attributes ...attribute.KeyValue) {
	id := TraceID(task)
	root := trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID(id[8:]), TraceFlags: trace.FlagsSampled})
	_, span := Tracer().Start(trace.ContextWithSpanContext(context.Background(), root), name, trace.WithTimestamp(from), trace.WithAttributes(attributes...))
	span.End(trace.WithTimestamp(to))
}
