package worker

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/types"
)

// BenchmarkContainerStart runs "true" on a worker that has containers. Beside the time of the whole run, it reports the
// time until the command has started.
func BenchmarkContainerStart(b *testing.B) {
	w := assert.Must(Open(Options{Dir: b.TempDir(), Store: cas.New(b.TempDir()), Containers: podmantest.New(b).Engine(b)}))
	defer w.Close()
	log := filepath.Join(b.TempDir(), "log")
	for _, test := range []struct {
		name    string
		request types.TaskRequest
	}{
		{"direct", types.TaskRequest{}},
		{"container", types.TaskRequest{Image: podmantest.Image}},
		{"no-network", types.TaskRequest{Image: podmantest.Image, NoNetwork: true}},
		{"service", types.TaskRequest{Image: podmantest.Image, Services: []types.Service{service("db", "exec sleep 600", "true")}}},
	} {
		b.Run(test.name, func(b *testing.B) {
			test.request.Command = []string{"true"}
			run := func() time.Duration {
				began, channel := time.Now(), NewChannel(func() {})
				if result := w.Run(b.Context(), &test.request, log, channel); result.Status != types.TaskSuccess {
					b.Fatalf("%+v", result)
				}
				return channel.Progress().Started.Sub(began)
			}
			run() // The first task starts the helpers that later ones share.
			var untilStart time.Duration
			for b.Loop() {
				untilStart += run()
			}
			b.ReportMetric(untilStart.Seconds()*1000/float64(b.N), "ms-to-start")
		})
	}
}
