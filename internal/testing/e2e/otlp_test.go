package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// receiver collects the spans that are sent to it over OTLP.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mutex sync.Mutex
	spans []*tracepb.Span
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

// trace starts a receiver, and makes the site's programs send it their spans. They send them only when they exit.
func (s *site) trace(protocol string) *receiver {
	r, endpoint := &receiver{}, ""
	if protocol == "grpc" {
		listener, server := assert.Must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		go func() { _ = server.Serve(listener) }() // it returns after Stop
		s.t.Cleanup(server.Stop)
		endpoint = "http://" + listener.Addr().String()
	} else {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, post *http.Request) {
			request := &collector.ExportTraceServiceRequest{}
			assert.Equal(s.t, "path", post.URL.Path, "/v1/traces")
			assert.Equal(s.t, "parsing", proto.Unmarshal(assert.Must(io.ReadAll(post.Body)), request), nil)
			assert.Must(r.Export(post.Context(), request))
		}))
		s.t.Cleanup(server.Close)
		endpoint = server.URL
	}
	s.env = append(s.env, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_EXPORTER_OTLP_ENDPOINT="+endpoint, "OTEL_BSP_SCHEDULE_DELAY=3600000")
	return r
}

// paths returns the spans of a trace, keyed by the names from the root down, such as "task > inputs". An empty ID
// selects every trace.
func (r *receiver) paths(traceID string) map[string]*tracepb.Span {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	byID, paths := map[string]*tracepb.Span{}, map[string]*tracepb.Span{}
	for _, span := range r.spans {
		byID[string(span.GetTraceId())+string(span.GetSpanId())] = span
	}
	for _, span := range r.spans {
		if traceID == "" || hex.EncodeToString(span.GetTraceId()) == traceID {
			path := span.GetName()
			for at := span; len(at.GetParentSpanId()) > 0; {
				at = byID[string(at.GetTraceId())+string(at.GetParentSpanId())]
				path = at.GetName() + " > " + path
			}
			paths[path] = span
		}
	}
	return paths
}

func (r *receiver) expect(t testing.TB, traceID string, paths ...string) {
	t.Helper()
	got := r.paths(traceID)
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return got[path] != nil }) {
		t.Errorf("no span %q", path)
	}
	for path := range got {
		if t.Failed() {
			t.Log("there is", path)
		}
	}
}

func attributes(span *tracepb.Span, keys ...string) []string {
	values := make([]string, len(keys))
	for _, a := range span.GetAttributes() {
		if i := slices.Index(keys, a.GetKey()); i >= 0 {
			values[i] = a.GetValue().GetStringValue()
		}
	}
	return values
}

func TestATraceShowsEachPhaseOfAProcess(t *testing.T) {
	s := newSite(t, 0)
	s.pools = "{default: {}}"
	s.Commit("first", files{"tasks.yaml": `tasks: {test: {command: "true"}}`})
	spans := s.trace("grpc")
	id := strings.ReplaceAll(s.run(0).Tasks[0].ID, "-", "")
	spans.expect(t, id, "task > process.initializing", "task > process.queued", "task > process.matched", "task > process.created", "task > process.started")
	assert.Equal(t, "the ending", attributes(spans.paths(id)["task > process.started"], "ending"), []string{"process_ended"})
}
