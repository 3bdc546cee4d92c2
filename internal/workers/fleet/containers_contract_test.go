package fleet

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/executor/executortest"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/cas/castest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// alwaysInContainers is an executor that treats each request as a pool does that requires containers.
type alwaysInContainers struct{ *Executor }

func (e alwaysInContainers) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	changed := *request
	changed.Image, changed.NeedsContainer = cmp.Or(request.Image, podmantest.Image), true
	return e.Executor.TriggerTask(ctx, &changed)
}

func TestContractInContainers(t *testing.T) {
	executortest.Run(t, func(t *testing.T) executortest.Subject {
		t.Parallel()
		podman := podmantest.New(t)
		// One part of the contract counts a command's runs in a temporary folder of the test.
		podman.Configure(t, fmt.Sprintf(`volumes = ["%[1]s:%[1]s"]`, filepath.Dir(t.TempDir())))
		store := cas.New(t.TempDir())
		w := assert.Must(worker.Open(worker.Options{Dir: t.TempDir(), Store: store, Grace: 50 * time.Millisecond, Containers: podman.Engine(t)}))
		e := New(Options{Dir: t.TempDir(), Store: store, Embedded: w, Log: slog.New(slog.DiscardHandler)})
		e.Configure([]Pool{{Name: "p"}}, new(worker.ThisMachine(1, types.Dimensions{"containers:podman"})))
		t.Cleanup(func() { e.Close(); w.Close() })
		subject := castest.Subject(t, alwaysInContainers{e}, store)
		subject.IgnoresNoField, subject.Image = true, podmantest.Image
		return subject
	})
}
