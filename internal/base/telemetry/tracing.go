// Package telemetry lets operators observe the service, through traces that it sends by OTLP and through Prometheus
// metrics. The manual's page docs/observability.md lists both.
//
// Tracing is set up once for the whole process, by StartTracing, and each attempt has a trace of its own.
// Metrics belong to one service, and have a part for each pool and one for the store.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	census "go.opencensus.io/trace"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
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
	exporter, err := exporterFromEnvironment(ctx)
	if exporter == nil || err != nil {
		return func() {}, err
	}
	logError := func(err error) { log.Warn("cannot send spans", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(logError))
	processResource, err := describeProcess(ctx)
	if err != nil {
		return nil, err
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(maxQueuedSpans))
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batching...), sdk.WithResource(processResource), sdk.WithIDGenerator(idGenerator{}))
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

// exporterFromEnvironment returns nil if tracing is off. The exporters read their other variables themselves.
func exporterFromEnvironment(ctx context.Context) (sdk.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	endpoint := setting("ENDPOINT")
	switch kind := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && endpoint == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER must be otlp or none, not %q", kind)
	case endpoint != "" && !strings.Contains(endpoint, "://"):
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as http://localhost:4318, not %q", endpoint)
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf, not %q", protocol)
	}
}

// SendTestSpan sends one span to the collector that StartTracing would use, and waits for the answer. It returns
// errors.ErrUnsupported if tracing is off.
func SendTestSpan(ctx context.Context) error {
	exporter, err := exporterFromEnvironment(ctx)
	if exporter == nil || err != nil {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	processResource, err := describeProcess(ctx)
	if err != nil {
		return err
	}
	_, span := sdk.NewTracerProvider(sdk.WithResource(processResource), sdk.WithSampler(sdk.AlwaysSample())).Tracer("").Start(ctx, "doctor")
	span.End()
	return cmp.Or(exporter.ExportSpans(ctx, []sdk.ReadOnlySpan{span.(sdk.ReadOnlySpan)}), exporter.Shutdown(ctx))
}

func describeProcess(ctx context.Context) (*resource.Resource, error) {
	processResource, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "scheduler")), resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return processResource, nil
}
