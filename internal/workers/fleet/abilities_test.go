package fleet

import (
	"errors"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

func TestAWorkerGetsNoTaskOfWhichItWouldIgnoreAPart(t *testing.T) {
	changes := map[string]func(*types.TaskRequest){
		"container": func(r *types.TaskRequest) { r.NeedsContainer = true },
		"network":   func(r *types.TaskRequest) { r.NoNetwork = true },
		"services":  func(r *types.TaskRequest) { r.Services = []types.Service{{Name: "db", Image: "db"}} },
		"folder":    func(r *types.TaskRequest) { r.WorkingDirectory = "server" },
		"patterns":  func(r *types.TaskRequest) { r.OutputPatterns = []string{"**/*.xml"} },
		"excludes":  func(r *types.TaskRequest) { r.OutputExcludes = []string{"tmp"} },
	}
	for name, change := range changes {
		inLab(t, func(t *testing.T, l *lab) {
			trigger := func(id types.TaskID) {
				r := request(id, "true")
				change(r)
				assert.Must(l.TriggerTask(t.Context(), r))
			}
			old := l.join("old")
			trigger("first")
			assert.Equal(t, name+" with an old worker alone", l.result("first").Reason, types.ReasonNoResource)
			assert.Error(t, "the cause", errors.New(l.result("first").Detail), "old is too old for")

			current := l.newWorker("current")
			current.handshake.Revision, current.handshake.Containers = workerproto.Revision, "podman"
			current.join()
			trigger("second")
			assert.Equal(t, name+" with both", []string{old.poll(), current.poll()}, []string{"sleep", "run second"})
		})
	}
}

func TestAnOldGuestEndsATaskOfWhichItWouldIgnoreAPart(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		r := request("task", "true")
		r.WorkingDirectory = "server"
		guest := l.newWorker("pod")
		guest.handshake.Worker.Key = assert.Must(l.Invite(t.Context(), r)) + ".secret"
		guest.join()
		result := l.result("task")
		assert.Equal(t, "the end", []any{result.Reason, result.Permanent, result.Detail},
			[]any{types.ReasonSetupFailed, true, "its runner is too old for working_directory; update its program"})
	})
}
