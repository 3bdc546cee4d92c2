package loop

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/engine/executorcall"
	"github.com/scheduler/scheduler/types"
)

// beginTrace opens a task's trace. chosenBy is its round, or nil for a task from before the session.
func (s *session) beginTrace(f *flight, chosenBy trace.Span) {
	t := f.task
	options := []trace.SpanStartOption{trace.WithTimestamp(f.due), trace.WithAttributes(
		attribute.String("pool", string(t.Pool)), attribute.String("task.id", string(t.ID)), attribute.String("task.name", string(t.Name)),
		attribute.String("task.repo", string(t.Repo)), attribute.String("task.commit", string(t.Commit)),
		attribute.Int("task.attempt", t.Attempt), attribute.String("task.purpose", string(t.Purpose)),
	)}
	if chosenBy != nil {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: chosenBy.SpanContext()}))
	}
	f.ctx, f.span = telemetry.StartTask(executorcall.WithTask(s.ctx, t), t.ID, options...)
	if chosenBy != nil {
		f.addPhase("waiting", f.due, t.Created)
	}
}

func (f *flight) addPhase(name string, from, to time.Time, attributes ...attribute.KeyValue) {
	_, span := telemetry.Tracer().Start(f.ctx, name, trace.WithTimestamp(from), trace.WithAttributes(attributes...))
	if to.Before(from) { // by two machines' clocks
		to = from
	}
	span.End(trace.WithTimestamp(to))
}

// endTrace tells the rest of a task's life, once its end is stored.
func (s *session) endTrace(f *flight, source telemetry.Source) {
	_, storing := telemetry.Tracer().Start(f.ctx, "store_result", trace.WithAttributes(attribute.String("source", string(source))))
	s.endAfterSave(storing, true)
	t := *f.task
	s.afterSave = append(s.afterSave, func() {
		if !t.Started.IsZero() && t.ReusedFrom == "" {
			f.addPhase("pending", t.Created, t.Started)
			f.addPhase("run", t.Started, t.Finished, attribute.String("machine", string(t.Machine)), attribute.Int("exit_code", t.ExitCode))
		}
		f.span.SetAttributes(attribute.String("task.status", string(t.Status)), attribute.String("task.reason", string(t.Reason)))
		if t.Status == types.TaskMishap {
			f.span.SetStatus(codes.Error, t.Detail)
		}
		f.span.End()
	})
}

// saving is the spans that end with the next write.
type saving struct {
	all []trace.Span
	// causes are those of them that have something to store.
	causes []trace.Span
}

func (s *session) endAfterSave(span trace.Span, isCause bool) {
	if s.saving.all = append(s.saving.all, span); isCause {
		s.saving.causes = append(s.saving.causes, span)
	}
}

// parent returns the span under which the write is traced. One write serves
// many, and a span has one parent, so the others get a link to it.
func (w saving) parent() trace.Span {
	if len(w.causes) == 0 {
		return nil
	}
	for _, other := range w.causes[1:] {
		other.AddLink(trace.Link{SpanContext: w.causes[0].SpanContext()})
	}
	return w.causes[0]
}

func (w saving) end(err error) {
	for _, span := range w.all {
		telemetry.End(span, err)
	}
}
