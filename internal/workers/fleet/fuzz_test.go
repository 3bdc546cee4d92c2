package fleet

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/types"
)

// Whatever a worker says of its task, the task passes only if the worker has said just that, and the outcome
// outlasts a restart.
func FuzzUpdateTask(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 10
	fuzz.Add(`started_ago {seconds: 1} data: "log" values {key: "k" value: "v" version: 1} end {status: "SUCCESS" reason: "exit" ago {nanos: 1}}`)
	fuzz.Add(`created_ago {seconds: 2} offset: 0 data: "log" end {status: "FAILURE" reason: "exit" exit_code: 3}`)
	fuzz.Add(`offset: 5 end {status: "MISHAP" reason: "timeout" detail: "slow"}`)
	fuzz.Fuzz(func(t *testing.T, text string) {
		update := &pb.UpdateTaskRequest{}
		if prototext.Unmarshal([]byte(text), update) != nil {
			return
		}
		inLab(t, func(t *testing.T, l *lab) {
			w := l.join("w")
			l.trigger("task")
			w.poll()
			answer, err := w.update("task", update)
			result := l.result("task")
			assert.Equal(t, "the worker is told that the task is over", answer.GetOver(), result.Status.Done())
			if result.Status == types.TaskSuccess && (err != nil || update.End.GetStatus() != string(types.TaskSuccess)) {
				t.Errorf("the task has passed, and the error is %v", err)
			}
			if result.Status.Done() {
				l.restart()
				assert.Equal(t, "the result after a restart", l.result("task"), result)
			}
		})
	})
}

// A handshake is either refused and leaves nothing behind, or makes one machine that is in only the pools it was given.
func FuzzHandshake(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 10
	fuzz.Add(`worker {name: "w" key: "key"} session: "first" pools: "q" dimensions: ["os:Linux", "pools:p"] slots: 2 milli_cpu: 2000 memory_bytes: 1024`)
	fuzz.Add(`worker {name: "w" key: "key"} session: "first" slots: 1 program {version: "1" digest {size: 1}} state {trouble: "full" tasks {id: "task"}}`)
	fuzz.Fuzz(func(t *testing.T, text string) {
		handshake := &pb.HandshakeRequest{}
		if prototext.Unmarshal([]byte(text), handshake) != nil {
			return
		}
		inLab(t, func(t *testing.T, l *lab) {
			welcome, err := l.Handshake(t.Context(), handshake)
			var given, joined []string
			for _, pool := range welcome.GetPools() {
				given = append(given, pool.Name)
			}
			for _, pool := range []types.Pool{"p", "q"} {
				for _, m := range l.Machines(pool) {
					joined = append(joined, string(pool))
					assert.Equal(t, "its name", string(m.ID), handshake.Worker.GetName())
				}
			}
			assert.Equal(t, "its pools", joined, given)
			assert.Equal(t, "it has joined", len(joined) > 0, err == nil && !handshake.Trial)
		})
	})
}
