package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func fieldsOf(path string, messages []*descriptorpb.DescriptorProto) (all []string) {
	for _, m := range messages {
		for _, f := range m.Field {
			all = append(all, strings.TrimSpace(fmt.Sprint(path, m.GetName(), ".", f.GetName(), " = ", f.GetNumber(), " ", f.GetLabel(), " ", f.GetType(), " ", f.GetTypeName())))
		}
		all = append(all, fieldsOf(path+m.GetName()+".", m.NestedType)...)
	}
	return all
}

func TestNoMethodOrFieldIsChanged(t *testing.T) {
	var all []string
	protoregistry.GlobalFiles.RangeFilesByPackage("scheduler.v1", func(d protoreflect.FileDescriptor) bool {
		file := protodesc.ToFileDescriptorProto(d)
		for _, s := range file.Service {
			for _, m := range s.Method {
				all = append(all, fmt.Sprint(s.GetName(), "/", m.GetName(), " ", m.GetInputType(), " ", m.GetOutputType(), " streams=", m.GetServerStreaming()))
			}
		}
		all = append(all, fieldsOf("", file.MessageType)...)
		return true
	})
	eachRelease(t, func(t *testing.T, f fixture) { f.writeLines(t, "protocol.txt", all) }, func(t *testing.T, f fixture) { f.checkLines(t, "protocol.txt", all) })
}

// exchange is one call of a worker, with the service's response.
type exchange struct {
	Method   string          `json:"method"`
	Request  json.RawMessage `json:"request"`
	Response json.RawMessage `json:"response"`
}

func serveOneTask(t *testing.T, f fixture) *site {
	s := newSite(t, f.path("worker.bundle"))
	s.serve()
	return s
}

// recordWorkerCalls records the calls of a real worker that runs one task. Polls that bring no task are left out.
func recordWorkerCalls(t *testing.T, f fixture) {
	repo := gittest.New(t)
	repo.Commit("First", gittest.Files{"src/in": "carried\n", "tasks.yaml": `tasks: {copy: {command: "cat src/in && cat src/in src/in >out", inputs: [src], outputs: [out]}}`})
	repo.Git("bundle", "create", f.path("worker.bundle"), "main")
	s := serveOneTask(t, f)
	var mutex sync.Mutex
	var calls []exchange
	note := connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			response, err := next(ctx, request)
			if err != nil {
				return nil, err
			}
			answer := proto.Clone(response.Any().(proto.Message))
			if poll, is := answer.(*pb.PollResponse); is && len(poll.Run) == 0 {
				return response, nil
			}
			if welcome, is := answer.(*pb.HandshakeResponse); is {
				welcome.Service = nil
			}
			mutex.Lock()
			defer mutex.Unlock()
			calls = append(calls, exchange{request.Spec().Procedure, assert.Must(protojson.Marshal(request.Any().(proto.Message))), assert.Must(protojson.Marshal(answer))})
			return response, nil
		}
	})
	_, relay := pb.NewWorkerServiceHandler(pb.NewWorkerServiceClient(http.DefaultClient, s.url, connect.WithInterceptors(note)))
	proxy := httptest.NewServer(relay)
	defer proxy.Close()
	stop, _ := s.start("worker --name w --data worker --slots 1 --server " + proxy.URL)
	proctest.Eventually(t, "it has passed", func() bool { return bytes.Contains(s.output("tasks"), []byte("SUCCESS")) })
	stop()
	mutex.Lock()
	defer mutex.Unlock()
	f.write(t, "worker.json", encode(calls))
}

// call makes one call to the service. It takes and returns JSON, but sends binary protobuf, as a worker does.
func (s *site) call(procedure, text string) []byte {
	name := protoreflect.FullName(strings.ReplaceAll(procedure[1:], "/", "."))
	method := assert.Must(protoregistry.GlobalFiles.FindDescriptorByName(name)).(protoreflect.MethodDescriptor)
	request, answer := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	assert.Equal(s, "reading the request", protojson.Unmarshal([]byte(text), request), nil)
	response, err := http.Post(s.url+procedure, "application/proto", bytes.NewReader(assert.Must(proto.Marshal(request))))
	assert.Equal(s, "calling", err, nil)
	defer response.Body.Close()
	if body := assert.Must(io.ReadAll(response.Body)); response.StatusCode != http.StatusOK || proto.Unmarshal(body, answer) != nil {
		s.Fatalf("%s: %s", procedure, body)
	}
	return assert.Must(protojson.Marshal(answer))
}

func TestAnOldWorkersCallsRunATask(t *testing.T) {
	eachRelease(t, recordWorkerCalls, func(t *testing.T, f fixture) {
		s := serveOneTask(t, f)
		// The service chooses these two values differently in each run, and a worker echoes them. pairs maps the recorded
		// values to the new ones.
		type chosen struct {
			ConfigVersion string
			Run           []struct{ ID string }
		}
		var pairs []string
		for _, call := range decode[[]exchange](f.read("worker.json")) {
			body := s.call(call.Method, strings.NewReplacer(pairs...).Replace(string(call.Request)))
			if then, now := decode[chosen](call.Response), decode[chosen](body); then.ConfigVersion != "" {
				pairs = append(pairs, then.ConfigVersion, now.ConfigVersion)
			} else if len(then.Run) > 0 && len(now.Run) > 0 {
				pairs = append(pairs, then.Run[0].ID, now.Run[0].ID)
			}
			want := strings.NewReplacer(pairs...).Replace(string(call.Response))
			if lost := breaks([]byte(want), body, false); lost != nil {
				t.Fatalf("%s: %q in %s", call.Method, lost, body)
			}
		}
		proctest.Eventually(t, "it has passed", func() bool { return bytes.Contains(s.output("tasks"), []byte("SUCCESS")) })
		assert.Equal(t, "its log and its output", string(s.output("logs copy"))+string(s.output("outputs copy out")), "carried\ncarried\ncarried\n")
	})
}
