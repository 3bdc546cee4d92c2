package fleet

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

func (l *lab) joinWithContainers(name string) *fakeWorker {
	w := l.newWorker(name)
	w.handshake.Revision, w.handshake.Containers = workerproto.Revision, "podman"
	return w.join()
}

func (a *fakeWorker) leave() {
	r := a.request()
	r.Leaving = true
	a.send(r)
}

func TestAPoolRemembersItsLastWorkerWithContainers(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		expect := func(when string, hasContainers bool, listed int) {
			t.Helper()
			assert.Equal(t, when, []any{l.HasContainers("p"), l.HasContainers("q"), len(l.Machines("p"))}, []any{hasContainers, false, listed})
		}
		expect("at first", false, 0)
		first, second := l.joinWithContainers("first"), l.joinWithContainers("second")
		first.leave()
		expect("after one of two has left", true, 1)
		second.leave()
		l.restart()
		time.Sleep(2 * machines.OfflineRetention)
		expect("long after the last has left", true, 1)

		l.join("second")
		expect("once it is back without containers", false, 1)
		l.joinWithContainers("second").leave()
		assert.Equal(t, "terminating it", l.ManageMachine("second", types.ActionTerminate, "admin", ""), nil)
		expect("once it is terminated", false, 0)

		l.joinWithContainers("old").leave()
		time.Sleep(2 * machines.OfflineRetention)
		l.joinWithContainers("new")
		time.Sleep(time.Second)
		expect("once another has taken its place", true, 1)
	})
}

func TestAnImageQueryIsRepeatedUntilTheWorkerHasIt(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		r := request("task", "true")
		r.Image, r.NeedsContainer = "tools:1", true
		r.Services = []types.Service{{Name: "db", Image: "postgres", Environment: map[string]string{"PASSWORD": "test"}}}
		_, err := l.ResolveImages(t.Context(), r)
		assert.Error(t, "without a worker", err, "no worker")

		w := l.joinWithContainers("w")
		poll := func(answers ...*pb.ImageAnswer) []*pb.ImageQuery {
			request := w.request()
			request.State.ImageAnswers = answers
			return assert.Must(l.Poll(t.Context(), request)).ImageQueries
		}
		resolved := make(chan types.ImageDigests, 1)
		go func() { resolved <- assert.Must(l.ResolveImages(t.Context(), r)) }()
		synctest.Wait()
		query := poll()[0]
		assert.Equal(t, "the query", workerproto.QueriedRequest(query).Services, []types.Service{{Name: "db", Image: "postgres"}})
		assert.Equal(t, "queries after a lost answer, and once it has arrived", []int{len(poll()), len(poll(&pb.ImageAnswer{Id: query.Id}))}, []int{1, 0})
		want := types.ImageDigests{Task: "sha256:1", Services: "db=sha256:2"}
		poll(&pb.ImageAnswer{Id: query.Id, Done: true, Digests: workerproto.ImageDigests(want)})
		assert.Equal(t, "the digests", <-resolved, want)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = l.ResolveImages(ctx, r)
		assert.Error(t, "with a silent worker", err, "wait for the answer of w")
		assert.Equal(t, "queries that are left", len(poll()), 0)
	})
}
