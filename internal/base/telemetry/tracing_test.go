package telemetry

import (
	"fmt"
	"strings"
	"testing"

	census "go.opencensus.io/trace"
	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestBothKindsOfSpanShareATasksTrace(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder), sdk.WithIDGenerator(idGenerator{})))
	const id types.TaskID = "019b5480-0000-7000-8000-0123456789ab"
	ctx, root := StartTask(t.Context(), id)
	inCall, call := censusBridge{}.StartSpan(ctx, "call", census.WithSpanKind(census.SpanKindClient))
	_, inner := Tracer().Start(inCall, "inner")
	censusBridge{}.FromContext(inCall).AddAttributes(census.StringAttribute("s", "text"), census.Int64Attribute("n", 2), census.BoolAttribute("b", true))
	call.Annotatef(nil, "event %d", 1)
	call.SetStatus(census.Status{Code: census.StatusCodeUnavailable, Message: "away"})
	_, remote := censusBridge{}.StartSpanWithRemoteParent(t.Context(), "remote", call.SpanContext())
	inner.End()
	remote.End()
	call.End()
	root.End()

	spans := recorder.Ended()
	for i, parent := range []int{2, 2, 3} {
		assert.Equal(t, spans[i].Name()+"'s parent", spans[i].Parent().SpanID(), spans[parent].SpanContext().SpanID())
		assert.Equal(t, "trace", spans[i].SpanContext().TraceID().String(), strings.ReplaceAll(string(id), "-", ""))
	}
	var attributes []string
	for _, a := range spans[2].Attributes() {
		attributes = append(attributes, fmt.Sprint(a.Key, "=", a.Value.AsInterface()))
	}
	assert.Equal(t, "the call", fmt.Sprintln(spans[2].SpanKind(), spans[2].Status(), spans[2].Events()[0].Name, attributes), "client {Error away} event 1 [s=text n=2 b=true]\n")
	_, again := StartTask(t.Context(), id)
	assert.Equal(t, "the root after a restart", again.SpanContext().SpanID(), root.SpanContext().SpanID())
}

func TestTheEnvironmentDecidesWhetherSpansAreSent(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "
	for settings, want := range map[string]string{
		"":                                "off",
		endpoint:                          "on",
		endpoint + "SDK_DISABLED=TRUE":    "off",
		endpoint + "TRACES_EXPORTER=none": "off",
		"TRACES_EXPORTER=otlp":            "on",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/traces": "on",
		"TRACES_EXPORTER=jaeger":                                  "OTEL_TRACES_EXPORTER must be otlp or none",
		"EXPORTER_OTLP_ENDPOINT=127.0.0.1:1":                      "must be a URL",
		endpoint + "EXPORTER_OTLP_TRACES_PROTOCOL=http/json":      "must be grpc or http/protobuf",
	} {
		for name := range strings.FieldsSeq("SDK_DISABLED TRACES_EXPORTER EXPORTER_OTLP_ENDPOINT EXPORTER_OTLP_TRACES_ENDPOINT EXPORTER_OTLP_PROTOCOL EXPORTER_OTLP_TRACES_PROTOCOL") {
			t.Setenv("OTEL_"+name, "")
		}
		for setting := range strings.FieldsSeq(settings) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv("OTEL_"+name, value)
		}
		got := "off"
		if exporter, err := exporterFromEnvironment(t.Context()); err != nil {
			got = err.Error()
		} else if exporter != nil {
			got = "on"
			assert.Equal(t, "shutting down", exporter.Shutdown(t.Context()), nil)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
