package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
)

// BenchmarkFiveThousandBots runs the program on a pool of that size. Each
// iteration is a commit with some builds, and a test that depends on each. The
// builds' messages are held back and then published together, and the time runs
// from there until Swarming receives each test's trigger.
func BenchmarkFiveThousandBots(b *testing.B) {
	for _, c := range []struct {
		name   string
		builds int
		// quiet is a pause before the messages. It lets the cached list of machines expire, so that the pool must be
		// listed first.
		quiet time.Duration
	}{{"one", 1, 0}, {"one_after_a_quiet_spell", 1, 12 * time.Second}, {"burst_of_1000", 1000, 0}} {
		b.Run(c.name, func(b *testing.B) {
			f := newBenchSite(b, c.builds)
			var waits, deliveries []time.Duration
			var reads int
			for b.Loop() {
				messages := f.build()
				time.Sleep(c.quiet)
				before, published := f.lab.Calls("BatchGetResult"), time.Now()
				f.firstRead.Store(nil)
				f.lab.PubSub.Publish(messages...)
				for range c.builds {
					waits = append(waits, (<-f.triggered).Sub(published))
				}
				deliveries = append(deliveries, f.firstRead.Load().Sub(published))
				reads += f.lab.Calls("BatchGetResult") - before
				f.lab.PubSub.Publish(f.awaitEnds()...)
				f.service.awaitMetric(0, "scheduler_unfinished_tasks")
			}
			slices.Sort(waits)
			slices.Sort(deliveries)
			listings := float64(f.lab.Calls("ListTasks"))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(waits[len(waits)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(deliveries[len(deliveries)/2].Seconds()*1000, "until-first-read-ms")
			b.ReportMetric(waits[len(waits)-1].Seconds()*1000, "slowest-ms")
			b.ReportMetric(float64(reads)/float64(b.N), "reads/burst")
			b.ReportMetric(1+float64(f.freePages.Load())/listings, "calls/listing")
			b.ReportMetric(listings, "listings")
			b.ReportMetric(f.service.metric("scheduler_round_seconds_count"), "rounds")
		})
	}
}

type benchSite struct {
	*site
	service *program
	builds  int
	// triggered gets the time at which Swarming receives each test.
	triggered chan time.Time
	// freePages counts the calls for free bots.
	freePages atomic.Int32
	// firstRead is when the service first asked for results after the messages were published.
	firstRead atomic.Pointer[time.Time]

	mutex sync.Mutex
	// started holds the tasks whose first message, for their start, has come. ends collects the second messages, which
	// are held back.
	started map[string]bool
	ends    [][]byte
}

func newBenchSite(b *testing.B, builds int) *benchSite {
	f := &benchSite{builds: builds, triggered: make(chan time.Time, builds), started: map[string]bool{}}
	f.site = newSiteWith(b, 5000, swarmingtest.Options{
		PubSub: emulator.PubSub(b), Run: func(context.Context, *swarmingtest.Request) swarmingtest.Outcome { return swarmingtest.Exited(0) },
	})
	f.pools = `{p: {executor: lab, poll_interval: 1h}}`
	f.lab.PubSub.SetFilter(func(body []byte) [][]byte {
		var message struct{ Userdata string }
		assert.Equal(b, "parsing", json.Unmarshal(body, &message), nil)
		f.mutex.Lock()
		defer f.mutex.Unlock()
		if f.started[message.Userdata] {
			f.ends = append(f.ends, body)
		}
		f.started[message.Userdata] = true
		return nil
	})
	f.lab.SetFault(func(_ context.Context, _ string, request proto.Message, handle func() error) error {
		if task, ok := request.(*api.NewTaskRequest); ok && strings.HasPrefix(task.GetName(), "test") {
			f.triggered <- time.Now()
		} else if bots, ok := request.(*api.BotsRequest); ok && bots.GetIsBusy() == api.NullableBool_FALSE {
			f.freePages.Add(1)
		} else if _, ok := request.(*api.BatchGetResultRequest); ok {
			f.firstRead.CompareAndSwap(nil, new(time.Now()))
		}
		return handle()
	})
	f.Commit("no tasks yet", nil)
	f.service = f.serve()
	f.service.awaitMetric(5000, "scheduler_free_machines")
	return f
}

// build makes a commit, and returns the messages of its builds' ends.
func (f *benchSite) build() [][]byte {
	var tasks strings.Builder
	for i := range f.builds {
		fmt.Fprintf(&tasks, "  build%d: {command: x, inputs: []}\n  test%d: {command: x, inputs: [], dependencies: [build%d]}\n", i, i, i)
	}
	f.Commit("more", files{"tasks.yaml": "tasks:\n" + tasks.String()})
	return f.awaitEnds()
}

func (f *benchSite) awaitEnds() (ends [][]byte) {
	proctest.Eventually(f.t, "the tasks end", func() bool {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		ends = append(ends, f.ends...)
		f.ends = nil
		return len(ends) == f.builds
	})
	return ends
}
