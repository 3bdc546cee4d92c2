package swarming_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/pstest"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/types"
)

// watch hands each hint's ID to the test, and waits for its verdict.
func (f *fixture) watch() (hints chan types.TaskID, verdicts chan bool) {
	hints, verdicts = make(chan types.TaskID), make(chan bool)
	var watching sync.WaitGroup
	f.t.Cleanup(watching.Wait)
	watching.Go(func() {
		err := f.Watch(f.t.Context(), func(id types.TaskID) bool {
			hints <- id
			return <-verdicts
		})
		if !errors.Is(err, context.Canceled) {
			f.t.Errorf("the watch ended with %v", err)
		}
	})
	return hints, verdicts
}

func acknowledged(server *pstest.Server) (count int) {
	for _, m := range server.Messages() {
		count += min(m.Acks, 1)
	}
	return count
}

func TestAMessageIsAcknowledgedOnlyOnceItIsHandled(t *testing.T) {
	server := emulator.InProcessPubSub(t)
	f := newFixture(t, swarmingtest.Options{PubSub: server.Addr})
	hints, verdicts := f.watch()
	f.trigger(request("id", "exec sleep 600"))
	assert.Equal(t, "the hint of the start", <-hints, "id")

	// These messages overtake the first, and show that acknowledgements are being sent.
	f.lab.PubSub.Publish([]byte("not JSON"), []byte(`{"task_id": 7}`), []byte(`[]`), []byte(`{}`), []byte("\xff"))
	proctest.Eventually(t, "malformed messages are dropped", func() bool { return acknowledged(server) >= 5 })
	assert.Equal(t, "acknowledgements of the first", server.Messages()[0].Acks, 0)

	verdicts <- false
	assert.Equal(t, "the same hint again", <-hints, "id")
	verdicts <- true
	proctest.Eventually(t, "it is acknowledged", func() bool { return acknowledged(server) == 6 })
}

func TestAWatchSaysWhyItCannotPull(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{PubSub: emulator.PubSub(t)})
	options := f.lab.ExecutorOptions()
	options.Subscription = "projects/project/subscriptions/missing"
	if err := open(t, options).Watch(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "subscriptions/missing") || !strings.Contains(err.Error(), "NotFound") {
		t.Errorf("got %v", err)
	}
	options.Subscription = ""
	if err := open(t, options).Watch(t.Context(), nil); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("without a subscription: got %v", err)
	}
}

func TestAWatchThatHasEndedTakesNoMessageFromTheNext(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{PubSub: emulator.PubSub(t)})
	for i := range 4 {
		id := types.TaskID(fmt.Sprint(i))
		// A message that goes to an old stream comes back only after a minute.
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		f.lab.PubSub.Publish(fmt.Appendf(nil, `{"task_id": "10", "userdata": %q}`, id))
		err := f.Watch(ctx, func(got types.TaskID) bool {
			if got == id {
				cancel()
			}
			return true
		})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("watch %d ended with %v", i, err)
		}
	}
}
