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

// TracePlaceholder is replaced by the trace's ID in the configured URL of a trace viewer.
const TracePlaceholder = "{trace_id}"

// TraceID returns the ID of an attempt's trace. It is the attempt's ID without the dashes or, if that is not a UUID,
// a hash of it.
func TraceID(task types.TaskID) trace.TraceID {
	if id, err := uuid.Parse(string(task)); err == nil {
		return trace.TraceID(id)
	}
	sum := sha256.Sum256([]byte(task))
	return trace.TraceID(sum[:16])
}

// rootKey is the context key by which StartTask tells the idGenerator which attempt a root span is for.
type rootKey struct{}

// StartTask starts the root span of an attempt's trace. The span's IDs are derived from the attempt's ID, so a
// restarted service starts the same span again. Only the process that sees the attempt finish ends the span, and
// so sends it.
func StartTask(ctx context.Context, task types.TaskID, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return startRoot(ctx, task, "task", options...)
}

func startRoot(ctx context.Context, id types.TaskID, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	_, span := Tracer().Start(context.WithValue(ctx, rootKey{}, id), name, append(options, trace.WithNewRoot())...)
	return trace.ContextWithSpan(ctx, span), span
}

// idGenerator makes random IDs for traces and spans, except for the root span of an attempt.
type idGenerator struct{}

func (g idGenerator) NewIDs(ctx context.Context) (traceID trace.TraceID, spanID trace.SpanID) {
	if task, isRoot := ctx.Value(rootKey{}).(types.TaskID); isRoot {
		traceID = TraceID(task)
		return traceID, trace.SpanID(traceID[8:])
	}
	rand.Read(traceID[:])
	return traceID, g.NewSpanID(ctx, traceID)
}

func (idGenerator) NewSpanID(context.Context, trace.TraceID) (id trace.SpanID) {
	rand.Read(id[:])
	return id
}

// AddToTask adds a finished span to an attempt's trace, as a child of its root. Call it only if that trace is
// sampled, because the span is marked as sampled.
func AddToTask(task types.TaskID, name string, from, to time.Time, attributes ...attribute.KeyValue) {
	_, span := Tracer().Start(trace.ContextWithSpanContext(context.Background(), rootOf(task)), name, trace.WithTimestamp(from), trace.WithAttributes(attributes...))
	span.End(trace.WithTimestamp(to))
}

// rootOf identifies the root span of an attempt's trace, and marks it as sampled.
func rootOf(task types.TaskID) trace.SpanContext {
	id := TraceID(task)
	return trace.NewSpanContext(trace.SpanContextConfig{TraceID: id, SpanID: trace.SpanID(id[8:]), TraceFlags: trace.FlagsSampled})
}
