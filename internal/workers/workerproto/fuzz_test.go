package workerproto

import (
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/types"
)

// The messages are fuzzed in protobuf's text format, where a small change usually leaves a message that can be decoded.

const digestText = `{hash: "abababababababababababababababababababababababababababababababab" size: 83}`

func expectFileName(t *testing.T, d types.Digest) {
	t.Helper()
	if d.Size < 0 || !d.IsEmpty() && (!filepath.IsLocal(d.Hash) || strings.ContainsAny(d.Hash, `/\.`)) {
		t.Errorf("the digest %v cannot name a file", d)
	}
}

func FuzzAssignment(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add(`id: "id" name: "test" argv: ["sh", "-c", "true"] dimensions: "pool:p" milli_cpu: 500 memory_bytes: 1024
		environment {key: "A" value: "1"} secrets {key: "B" value: "2"} env_prefixes {name: "PATH" folders: ["bin", "tools"]}
		checkout {repo: "repo" commit: "abc"} outputs: "out" caches {name: "go" path: "go" env: "GOCACHE"} packages: "tool"
		timeout {seconds: 60} io_timeout {nanos: 5} out_of_memory_keys: "OOM" max_log_bytes: 9
		image: "golang" needs_container: true no_network: true working_directory: "server" output_patterns: "**/*.xml" output_excludes: "tmp"
		services {name: "db" image: "postgres" command: "serve" environment {key: "C" value: "3"} ready: "pg_isready"} inputs ` + digestText)
	fuzz.Fuzz(func(t *testing.T, text string) {
		message := &pb.Assignment{}
		if prototext.Unmarshal([]byte(text), message) != nil {
			return
		}
		request, err := Request(message)
		if err != nil {
			return
		}
		expectFileName(t, request.Inputs)
		assert.Equal(t, "the command", request.Command, message.Argv)
		assert.Equal(t, "the request after a round trip", assert.Must(Request(Assignment(request))), request)
	})
}

func FuzzTaskEnd(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add(`status: "SUCCESS" reason: "exit" peak_memory_bytes: 1024 outputs ` + digestText)
	fuzz.Add(`status: "FAILURE" reason: "exit" exit_code: 3`)
	fuzz.Add(`status: "MISHAP" reason: "timeout" detail: "ran for too long" permanent: true exit_code: 137`)
	fuzz.Add(`status: "RUNNING" reason: "machine_failed"`)
	fuzz.Fuzz(func(t *testing.T, text string) {
		message := &pb.TaskEnd{}
		if prototext.Unmarshal([]byte(text), message) != nil {
			return
		}
		result, err := Result(message)
		if err != nil {
			return
		}
		if !result.Status.Done() || result.Status == types.TaskSuccess && result.Reason != types.ReasonExit || result.PeakMemoryBytes < 0 {
			t.Errorf("%+v is taken for the end of a task", result)
		}
		expectFileName(t, result.Outputs)
		assert.Equal(t, "the result after a round trip", assert.Must(Result(End(result))), result)
	})
}

func FuzzAnyDetailCanBeSent(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("caf\xe9 is not found")
	fuzz.Add(strings.Repeat("é", 2000))
	fuzz.Fuzz(func(t *testing.T, detail string) {
		message := End(types.TaskResult{Detail: detail})
		_, err := proto.Marshal(message)
		assert.Equal(t, "encoding", err, nil)
		if utf8.ValidString(detail) && !strings.HasPrefix(detail, message.Detail) || utf8.RuneCountInString(message.Detail) > 2000 {
			t.Errorf("it is sent as %q", message.Detail)
		}
	})
}
