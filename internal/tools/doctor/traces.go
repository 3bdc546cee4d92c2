package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/scheduler/scheduler/internal/base/telemetry"
)

func checkTraces(ctx context.Context) Finding {
	ignored, err := telemetry.SendTestSpan(ctx)
	found := "the collector took a span"
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		found = "off; OTEL_EXPORTER_OTLP_ENDPOINT turns them on"
	case err != nil:
		return failed(err, "start the collector, or correct OTEL_EXPORTER_OTLP_ENDPOINT: the usual port is 4318, or 4317 with OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	}
	if len(ignored) > 0 {
		return warning(found+"; "+strings.Join(ignored, "; "), "correct or unset each variable that is ignored")
	}
	return ok(found)
}
