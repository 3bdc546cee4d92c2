// Package telemetry is how the service is watched: spans sent by OTLP, and
// Prometheus metrics. docs/observability.md lists both.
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
	// flushTimeout bounds how long a collector that is away delays the exit.
	flushTimeout = 5 * time.Second
	// queuedSpans holds a round that starts some thousands of tasks. The SDK's default would drop most.
	queuedSpans = 1 << 16
)

// Tracer returns the maker of the service's own spans.
func Tracer() trace.Tracer { return otel.Tracer("github.com/scheduler/scheduler") }

// End ends a span, as failed if there is an error.
func End(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// bridging lets a process have more than one service.
var bridging sync.Once

// StartTracing has the whole process's spans sent where the OTEL_* variables
// say, if they name a place. It comes before any span. flush sends what is left.
func StartTracing(ctx context.Context, log *slog.Logger) (flush func(), err error) {
	bridging.Do(func() { census.DefaultTracer = bridge{} })
	exporter, err := exporterFromEnvironment(ctx)
	if exporter == nil || err != nil {
		return func() {}, err
	}
	complain := func(err error) { log.Warn("cannot send spans", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(complain))
	about, err := describeProcess(ctx)
	if err != nil {
		return nil, err
	}
	var batching []sdk.BatchSpanProcessorOption
	if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
		batching = append(batching, sdk.WithMaxQueueSize(queuedSpans))
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter, batching...), sdk.WithResource(about), sdk.WithIDGenerator(ids{}))
	otel.SetTracerProvider(provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			complain(err)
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

// SendTestSpan sends one where StartTracing would, and waits for the answer. If tracing is off, it returns errors.ErrUnsupported.
func SendTestSpan(ctx context.Context) error {
	exporter, err := exporterFromEnvironment(ctx)
	if exporter == nil || err != nil {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	about, err := describeProcess(ctx)
	if err != nil {
		return err
	}
	_, span := sdk.NewTracerProvider(sdk.WithResource(about), sdk.WithSampler(sdk.AlwaysSample())).Tracer("").Start(ctx, "doctor")
	span.End()
	return cmp.Or(exporter.ExportSpans(ctx, []sdk.ReadOnlySpan{span.(sdk.ReadOnlySpan)}), exporter.Shutdown(ctx))
}

func describeProcess(ctx context.Context) (*resource.Resource, error) {
	about, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "scheduler")), resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return about, nil
}
