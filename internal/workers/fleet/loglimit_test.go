package fleet

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

func TestTheServiceCutsALogThatItsWorkerHasNotCut(t *testing.T) {
	const limit, stored = 1000, 1000 + process.KeptTailBytes + 4<<10
	var lines strings.Builder
	for i := range 60_000 {
		fmt.Fprintln(&lines, i)
	}
	whole := lines.String()
	want := whole[:stored] + "\n[scheduler: the service has cut the log here, because its worker did not; its end follows when the task ends]\n" +
		fmt.Sprintf("[scheduler: %d bytes are left out]\n", len(whole)-stored-process.KeptTailBytes) + whole[len(whole)-process.KeptTailBytes:]
	for _, ending := range []string{"exit", "restart", "failure of the worker", "within the limit"} {
		inLab(t, func(t *testing.T, l *lab) {
			w, r := l.join("w"), request("task", "true")
			r.MaxLogBytes = limit
			assert.Must(l.TriggerTask(t.Context(), r))
			w.poll()
			text, want := whole, want
			if ending == "within the limit" {
				text, want = whole[:stored], whole[:stored]
			}
			// send goes on from wherever the service asks, as a worker does. Each piece arrives twice.
			send := func(offset int64) {
				for more := true; more; more = offset < int64(len(text)) {
					piece := &pb.UpdateTaskRequest{Offset: offset, Data: []byte(text[offset:min(int(offset)+30_000, len(text))])}
					assert.Must(w.update("task", piece))
					offset = assert.Must(w.update("task", piece)).Offset
				}
			}
			send(0)
			if ending == "restart" {
				l.restart()
				send(int64(len(text)))
			}
			if ending == "failure of the worker" {
				assert.Must(l.ReportError(t.Context(), &pb.ReportErrorRequest{Worker: w.handshake.Worker, TaskId: "task"}))
			}
			end := &pb.UpdateTaskRequest{Offset: int64(len(text)), StartedAgo: justNow, End: &pb.TaskEnd{Status: string(types.TaskSuccess), Reason: "exit"}}
			assert.Equal(t, "it is over", assert.Must(w.update("task", end)).Over, true)
			if got := l.log("task"); got != want {
				t.Errorf("%s: got a log of %d bytes, want %d", ending, len(got), len(want))
			}
		})
	}
}
