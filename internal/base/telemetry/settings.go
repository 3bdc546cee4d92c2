package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// protocol is how spans are sent to the collector.
type protocol string

const (
	protocolProtobuf protocol = "http/protobuf"
	protocolJSON     protocol = "http/json"
	protocolGRPC     protocol = "grpc"
)

// settings are what the OTEL_* variables ask for, apart from those that the SDK and its exporters read themselves.
//
// The variables are often set for every program on a machine, so OpenTelemetry's specification requires that a value
// which a program does not support is ignored with a warning, and that case does not matter.
type settings struct {
	// enabled is set if spans are to be sent. Otherwise only ignored means anything.
	enabled  bool
	protocol protocol
	resource *resource.Resource
	// sampler is nil if the choice is left to the SDK.
	sampler sdk.Sampler
	// ignored has a sentence for each value that has no effect.
	ignored []string
}

func readSettings(ctx context.Context) (s settings, _ error) {
	if normalize(os.Getenv("OTEL_SDK_DISABLED")) == "true" {
		return s, nil
	}
	endpointName, endpoint := exporterVariable("ENDPOINT")
	s.chooseExporter(endpoint != "")
	if !s.enabled {
		return s, nil
	}
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		return s, fmt.Errorf("%s must be a URL, such as http://localhost:4318, not %q", endpointName, endpoint)
	}
	s.chooseProtocol()
	s.chooseSampler()
	s.describeProcess(ctx)
	return s, nil
}

func normalize(value string) string { return strings.ToLower(strings.TrimSpace(value)) }

// exporterVariable returns the name and the value of an exporter's setting. The variable for traces alone takes
// precedence over the one for all signals.
func exporterVariable(suffix string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix
	if os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, os.Getenv(name)
}

func (s *settings) ignore(format string, args ...any) {
	s.ignored = append(s.ignored, fmt.Sprintf(format, args...))
}

func (s *settings) chooseExporter(hasEndpoint bool) {
	var known []string
	for name := range strings.SplitSeq(os.Getenv("OTEL_TRACES_EXPORTER"), ",") {
		switch name := normalize(name); name {
		case "":
		case "otlp", "none":
			known = append(known, name)
		default:
			s.ignore("OTEL_TRACES_EXPORTER names %q, but only otlp and none are supported", name)
		}
	}
	s.enabled = slices.Contains(known, "otlp") || len(known) == 0 && hasEndpoint
}

func (s *settings) chooseProtocol() {
	name, value := exporterVariable("PROTOCOL")
	s.protocol = cmp.Or(protocol(normalize(value)), protocolProtobuf)
	if !slices.Contains([]protocol{protocolProtobuf, protocolJSON, protocolGRPC}, s.protocol) {
		s.protocol = protocolProtobuf
		s.ignore("%s is %q, which is not supported, so %s is used", name, value, s.protocol)
	}
}

// chooseSampler replaces the SDK's samplers that keep a ratio of the traces. The others are left to the SDK.
func (s *settings) chooseSampler() {
	kind, parentBased := strings.CutPrefix(normalize(os.Getenv("OTEL_TRACES_SAMPLER")), "parentbased_")
	switch kind {
	case "", "always_on", "always_off":
	case "traceidratio":
		s.sampler = ratioSampler{sdk.TraceIDRatioBased(s.readRatio())}
		if parentBased {
			s.sampler = sdk.ParentBased(s.sampler)
		}
	default:
		s.ignore("OTEL_TRACES_SAMPLER is %q, which is not supported, so every trace is kept", os.Getenv("OTEL_TRACES_SAMPLER"))
	}
}

func (s *settings) readRatio() float64 {
	text := cmp.Or(normalize(os.Getenv("OTEL_TRACES_SAMPLER_ARG")), "1")
	ratio, err := strconv.ParseFloat(text, 64)
	if err == nil && ratio >= 0 && ratio <= 1 {
		return ratio
	}
	s.ignore("OTEL_TRACES_SAMPLER_ARG is %q, which is not a number from 0 to 1, so every trace is kept", text)
	return 1
}

func (s *settings) describeProcess(ctx context.Context) {
	var err error
	// Along with an error, the SDK returns every attribute that it could read.
	s.resource, err = resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "scheduler")), resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		s.ignore("OTEL_RESOURCE_ATTRIBUTES must be a list such as team=ci,zone=a: %v", err)
	}
}

func (s *settings) newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	switch s.protocol {
	case protocolGRPC:
		return otlptracegrpc.New(ctx)
	case protocolJSON:
		return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(otlptracehttp.EncodingJSON))
	}
	return otlptracehttp.New(ctx)
}

// ratioSampler adapts the SDK's ratio sampler to trace IDs that are UUIDs. That sampler reads the last eight bytes of
// an ID as an evenly spread number, but in a UUID the first two bits of those are fixed.
type ratioSampler struct{ sdk.Sampler }

// ShouldSample decides by the last seven bytes of the ID, which are random in a UUID and in any other trace ID.
func (r ratioSampler) ShouldSample(p sdk.SamplingParameters) sdk.SamplingResult {
	var shifted trace.TraceID
	copy(shifted[8:], p.TraceID[9:])
	p.TraceID = shifted
	return r.Sampler.ShouldSample(p)
}
