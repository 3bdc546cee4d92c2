// Package telemetry lets operators observe the service, through traces that it sends by OTLP and through Prometheus
// metrics. The manual's page docs/observability.md lists both.
//
// Tracing is set up once for the whole process, by StartTracing, and each attempt has a trace of its own.
// Metrics belong to one service, and have a part for each pool, for each merge queue and for the store.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	census "go.opencensus.io/trace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	// flushTimeout bounds how long an unreachable collector can delay the program's exit.
	flushTimeout = 5 * time.Second
	// maxQueuedSpans is enough for a round that starts thousands of attempts. With the SDK's default, most of
	// their spans would be dropped.
	maxQueuedSpans = 1 << 16
)

// Tracer returns the tracer for the service's own spans.
func Tracer() trace.Tracer { return otel.Tracer("github.com/scheduler/scheduler") }

// End ends a span, and marks it as failed if err is not nil.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// installBridge sets OpenCensus's global tracer only once, even if a process starts several services.
var installBridge sync.Once

// StartTracing sends the spans of the whole process to the collector that the OTEL_* variables name, if they name
// one. Call it before any span is started, and call flush before the program exits, to send the remaining spans.
func StartTracing(ctx context.Context, log *slog.Logger) (flush func(), err error) {
	installBridge.Do(func() { census.DefaultTracer = censusBridge{} })
	s, err := readSettings(ctx)
	for _, ignored := range s.ignored {
		log.Warn("a setting of the traces is ignored", "cause", ignored)
	}
	if !s.enabled || err != nil {
		return func() {}, err
	}
	exporter, err := s.newExporter(ctx)
	if err != nil {
		return func() {}, err
	}
	logError := func(err error) { log.Warn("cannot send spans", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(logError))
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(maxQueuedSpans))
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batching...), sdk.WithResource(s.resource), sdk.WithSampler(s.sampler), sdk.WithIDGenerator(idGenerator{}))
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			logError(err)
		}
	}, nil
}

// SendTestSpan sends one span to the collector that StartTracing would use, and waits for the answer. It returns
// errors.ErrUnsupported if tracing is off. In any case, it also describes each setting that StartTracing would ignore.
func SendTestSpan(ctx context.Context) (ignored []string, _ error) {
	s, err := readSettings(ctx)
	if !s.enabled || err != nil {
		return s.ignored, cmp.Or(err, errors.ErrUnsupported)
	}
	exporter, err := s.newExporter(ctx)
	if err != nil {
		return s.ignored, err
	}
	_, span := sdk.NewTracerProvider(sdk.WithResource(s.resource), sdk.WithSampler(sdk.AlwaysSample())).Tracer("").Start(ctx, "doctor")
	span.End()
	return s.ignored, cmp.Or(exporter.ExportSpans(ctx, []sdk.ReadOnlySpan{span.(sdk.ReadOnlySpan)}), exporter.Shutdown(ctx))
}
