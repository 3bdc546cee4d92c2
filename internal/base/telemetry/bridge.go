package telemetry

import (
	"context"
	"fmt"

	census "go.opencensus.io/trace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// censusBridge is an OpenCensus tracer that makes OpenTelemetry spans, for the libraries that still use OpenCensus.
// A span of either kind can then be the parent of the other, and OpenTelemetry's sampler decides for both.
type censusBridge struct{}

var spanKinds = map[int]trace.SpanKind{census.SpanKindClient: trace.SpanKindClient, census.SpanKindServer: trace.SpanKindServer}

func (censusBridge) StartSpan(ctx context.Context, name string, options ...census.StartOption) (context.Context, *census.Span) {
	var settings census.StartOptions
	for _, apply := range options {
		apply(&settings)
	}
	ctx, span := otel.Tracer("go.opencensus.io/trace").Start(ctx, name, trace.WithSpanKind(spanKinds[settings.SpanKind]))
	return ctx, census.NewSpan(bridgedSpan{span})
}

func (b censusBridge) StartSpanWithRemoteParent(ctx context.Context, name string, parent census.SpanContext, options ...census.StartOption) (context.Context, *census.Span) {
	remote := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(parent.TraceID), SpanID: trace.SpanID(parent.SpanID), TraceFlags: trace.TraceFlags(parent.TraceOptions),
	})
	return b.StartSpan(trace.ContextWithRemoteSpanContext(ctx, remote), name, options...)
}

func (censusBridge) FromContext(ctx context.Context) *census.Span {
	return census.NewSpan(bridgedSpan{trace.SpanFromContext(ctx)})
}

func (censusBridge) NewContext(ctx context.Context, span *census.Span) context.Context {
	if span != nil {
		if b, ours := span.Internal().(bridgedSpan); ours {
			return trace.ContextWithSpan(ctx, b.span)
		}
	}
	return ctx
}

// bridgedSpan gives an OpenTelemetry span the methods of an OpenCensus span.
type bridgedSpan struct{ span trace.Span }

func (b bridgedSpan) IsRecordingEvents() bool { return b.span.IsRecording() }
func (b bridgedSpan) End()                    { b.span.End() }
func (b bridgedSpan) SetName(name string)     { b.span.SetName(name) }
func (b bridgedSpan) String() string          { return "span " + b.span.SpanContext().SpanID().String() }

func (b bridgedSpan) SpanContext() census.SpanContext {
	c := b.span.SpanContext()
	return census.SpanContext{
		TraceID: census.TraceID(c.TraceID()), SpanID: census.SpanID(c.SpanID()), TraceOptions: census.TraceOptions(c.TraceFlags() & trace.FlagsSampled),
	}
}

func (b bridgedSpan) SetStatus(status census.Status) {
	if status.Code != census.StatusCodeOK {
		b.span.SetStatus(codes.Error, status.Message)
	}
}

func (b bridgedSpan) AddAttributes(attributes ...census.Attribute) {
	b.span.SetAttributes(convertAttributes(attributes)...)
}

func (b bridgedSpan) Annotate(attributes []census.Attribute, text string) {
	b.span.AddEvent(text, trace.WithAttributes(convertAttributes(attributes)...))
}

func (b bridgedSpan) Annotatef(attributes []census.Attribute, format string, args ...any) {
	b.Annotate(attributes, fmt.Sprintf(format, args...))
}

func (b bridgedSpan) AddMessageSendEvent(_, size, _ int64) {
	b.span.AddEvent("message sent", trace.WithAttributes(attribute.Int64("bytes", size)))
}

func (b bridgedSpan) AddMessageReceiveEvent(_, size, _ int64) {
	b.span.AddEvent("message received", trace.WithAttributes(attribute.Int64("bytes", size)))
}

func (b bridgedSpan) AddLink(link census.Link) {
	b.span.AddLink(trace.Link{SpanContext: trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(link.TraceID), SpanID: trace.SpanID(link.SpanID)})})
}

func convertAttributes(attributes []census.Attribute) []attribute.KeyValue {
	converted := make([]attribute.KeyValue, len(attributes))
	for i, a := range attributes {
		switch value := a.Value().(type) {
		case bool:
			converted[i] = attribute.Bool(a.Key(), value)
		case int64:
			converted[i] = attribute.Int64(a.Key(), value)
		case float64:
			converted[i] = attribute.Float64(a.Key(), value)
		default:
			converted[i] = attribute.String(a.Key(), fmt.Sprint(value))
		}
	}
	return converted
}
