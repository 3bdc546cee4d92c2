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

// bridge makes each OpenCensus span an OpenTelemetry one, so that either kind
// can be the other's parent. OpenTelemetry's sampler decides for both.
type bridge struct{}

var spanKinds = map[int]trace.SpanKind{census.SpanKindClient: trace.SpanKindClient, census.SpanKindServer: trace.SpanKindServer}

func (bridge) StartSpan(ctx context.Context, name string, options ...census.StartOption) (context.Context, *census.Span) {
	var settings census.StartOptions
	for _, apply := range options {
		apply(&settings)
	}
	ctx, span := otel.Tracer("go.opencensus.io/trace").Start(ctx, name, trace.WithSpanKind(spanKinds[settings.SpanKind]))
	return ctx, census.NewSpan(bridged{span})
}

func (b bridge) StartSpanWithRemoteParent(ctx context.Context, name string, parent census.SpanContext, options ...census.StartOption) (context.Context, *census.Span) {
	remote := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(parent.TraceID), SpanID: trace.SpanID(parent.SpanID), TraceFlags: trace.TraceFlags(parent.TraceOptions),
	})
	return b.StartSpan(trace.ContextWithRemoteSpanContext(ctx, remote), name, options...)
}

func (bridge) FromContext(ctx context.Context) *census.Span {
	return census.NewSpan(bridged{trace.SpanFromContext(ctx)})
}

func (bridge) NewContext(ctx context.Context, span *census.Span) context.Context {
	if span != nil {
		if b, ours := span.Internal().(bridged); ours {
			return trace.ContextWithSpan(ctx, b.span)
		}
	}
	return ctx
}

type bridged struct{ span trace.Span }

func (b bridged) IsRecordingEvents() bool { return b.span.IsRecording() }
func (b bridged) End()                    { b.span.End() }
func (b bridged) SetName(name string)     { b.span.SetName(name) }
func (b bridged) String() string          { return "span " + b.span.SpanContext().SpanID().String() }

func (b bridged) SpanContext() census.SpanContext {
	c := b.span.SpanContext()
	return census.SpanContext{
		TraceID: census.TraceID(c.TraceID()), SpanID: census.SpanID(c.SpanID()), TraceOptions: census.TraceOptions(c.TraceFlags() & trace.FlagsSampled),
	}
}

func (b bridged) SetStatus(status census.Status) {
	if status.Code != census.StatusCodeOK {
		b.span.SetStatus(codes.Error, status.Message)
	}
}

func (b bridged) AddAttributes(attributes ...census.Attribute) {
	b.span.SetAttributes(convert(attributes)...)
}

func (b bridged) Annotate(attributes []census.Attribute, text string) {
	b.span.AddEvent(text, trace.WithAttributes(convert(attributes)...))
}

func (b bridged) Annotatef(attributes []census.Attribute, format string, args ...any) {
	b.Annotate(attributes, fmt.Sprintf(format, args...))
}

func (b bridged) AddMessageSendEvent(_, size, _ int64) {
	b.span.AddEvent("message sent", trace.WithAttributes(attribute.Int64("bytes", size)))
}

func (b bridged) AddMessageReceiveEvent(_, size, _ int64) {
	b.span.AddEvent("message received", trace.WithAttributes(attribute.Int64("bytes", size)))
}

func (b bridged) AddLink(link census.Link) {
	b.span.AddLink(trace.Link{SpanContext: trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID(link.TraceID), SpanID: trace.SpanID(link.SpanID)})})
}

func convert(attributes []census.Attribute) []attribute.KeyValue {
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
