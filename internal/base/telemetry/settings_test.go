package telemetry

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// setVariables makes the given NAME=VALUE pairs the only OTEL_* variables. Their names lack that prefix.
func setVariables(t *testing.T, pairs string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestTheEnvironmentDecidesWhetherSpansAreSent(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:1 "
	for pairs, want := range map[string]string{
		"":                                "off",
		endpoint:                          "http/protobuf",
		endpoint + "SDK_DISABLED=TRUE":    "off",
		endpoint + "TRACES_EXPORTER=None": "off",
		"TRACES_EXPORTER=OTLP":            "http/protobuf",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:1/traces":       "http/protobuf",
		endpoint + "EXPORTER_OTLP_PROTOCOL=gRPC":                        "grpc",
		"TRACES_EXPORTER=console":                                       "off, ignoring OTEL_TRACES_EXPORTER",
		"TRACES_EXPORTER=console,otlp":                                  "http/protobuf, ignoring OTEL_TRACES_EXPORTER",
		endpoint + "TRACES_EXPORTER=jaeger":                             "http/protobuf, ignoring OTEL_TRACES_EXPORTER",
		endpoint + "EXPORTER_OTLP_TRACES_PROTOCOL=thrift":               "http/protobuf, ignoring OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
		endpoint + "RESOURCE_ATTRIBUTES=team":                           "http/protobuf, ignoring OTEL_RESOURCE_ATTRIBUTES",
		endpoint + "TRACES_SAMPLER=xray":                                "http/protobuf, ignoring OTEL_TRACES_SAMPLER",
		endpoint + "TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=10%": "http/protobuf, ignoring OTEL_TRACES_SAMPLER_ARG",
	} {
		setVariables(t, pairs)
		s := assert.Must(readSettings(t.Context()))
		got := "off"
		if s.enabled {
			got = string(s.protocol)
		}
		for _, sentence := range s.ignored {
			got += ", ignoring " + strings.Fields(sentence)[0]
		}
		assert.Equal(t, pairs, got, want)
	}
}

func TestSpansCanBeSentAsJSON(t *testing.T) {
	bodies := make(chan []byte, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { bodies <- assert.Must(io.ReadAll(r.Body)) }))
	defer collector.Close()
	setVariables(t, "EXPORTER_OTLP_PROTOCOL=HTTP/JSON EXPORTER_OTLP_ENDPOINT="+collector.URL)
	ignored := assert.Must(SendTestSpan(t.Context()))
	assert.Equal(t, "settings ignored, and whether it is JSON", []any{len(ignored), json.Valid(<-bodies)}, []any{0, true})
}

func TestAnEndpointMustBeAURL(t *testing.T) {
	setVariables(t, "EXPORTER_OTLP_TRACES_ENDPOINT=127.0.0.1:1")
	_, err := readSettings(t.Context())
	assert.Equal(t, "the error", fmt.Sprint(err), `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT must be a URL, such as http://localhost:4318, not "127.0.0.1:1"`)
}

func TestAMalformedAttributeLeavesTheOthers(t *testing.T) {
	setVariables(t, "TRACES_EXPORTER=otlp RESOURCE_ATTRIBUTES=team,zone=a")
	attributes := assert.Must(readSettings(t.Context())).resource.Set()
	zone, _ := attributes.Value("zone")
	name, _ := attributes.Value("service.name")
	assert.Equal(t, "attributes", []string{zone.AsString(), name.AsString()}, []string{"a", "scheduler"})
}

func TestARatioKeepsThatShareOfTasks(t *testing.T) {
	const tasks = 4000
	for _, sampler := range []string{"traceidratio", "ParentBased_TraceIDRatio"} {
		for _, ratio := range []float64{0, 0.1, 0.5, 0.75, 1} {
			setVariables(t, fmt.Sprintf("TRACES_EXPORTER=otlp TRACES_SAMPLER=%s TRACES_SAMPLER_ARG=%v", sampler, ratio))
			s := assert.Must(readSettings(t.Context()))
			random, kept := rand.NewChaCha8([32]byte{}), 0.0
			for range tasks {
				id := types.TaskID(assert.Must(uuid.NewV7FromReader(random)).String())
				if s.sampler.ShouldSample(sdk.SamplingParameters{ParentContext: t.Context(), TraceID: TraceID(id)}).Decision == sdk.RecordAndSample {
					kept++
				}
			}
			if math.Abs(kept/tasks-ratio) > 0.03 {
				t.Errorf("%s with %v kept %v of %d tasks", sampler, ratio, kept, tasks)
			}
		}
	}
}
