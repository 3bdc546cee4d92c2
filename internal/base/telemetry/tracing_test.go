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
