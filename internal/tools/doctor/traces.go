package doctor

import (
	"context"
	"errors"

	"github.com/scheduler/scheduler/internal/base/telemetry"
)

func checkTraces(ctx context.Context) Finding {
	err := telemetry.SendTestSpan(ctx)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return ok("off; OTEL_EXPORTER_OTLP_ENDPOINT turns them on")
	case err != nil:
		return failed(err, "start the collector, or correct OTEL_EXPORTER_OTLP_ENDPOINT: the usual port is 4318, or 4317 with OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	}
	return ok("the collector took a span")
}
