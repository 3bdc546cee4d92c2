package main

import (
	"flag"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

var soak = flag.Duration("soak", 0, "run TestSoak for so long, such as 20m")

// TestSoak checks that memory, goroutines, file descriptors and disk use level off. Each commit has new inputs, outputs
// and logs, and a new cache. The git mirror is not counted, since it has to grow with the history.
func TestSoak(t *testing.T) {
	proctest.NeedLinux(t)
	if *soak == 0 {
		t.Skip("it is opt-in: give -soak 20m")
	}
	p := newProject(t)
	commit := func(n int) {
		p.Commit(fmt.Sprint("commit ", n), files{"source": strings.Repeat(fmt.Sprintln(n), 10_000), "tasks.yaml": fmt.Sprintf(`
tasks:
  build: {command: 'cat source source | tee built cache/file', outputs: [built], caches: [{name: c%d, path: cache}]}
  unit: {command: 'wc built', dependencies: [build]}
  remote: {command: 'wc built', dependencies: [build], dimensions: ["pool:remote"]}
  sometimes: {command: '[ %d != 0 ]'}`, n, n%20)})
	}
	commit(1)
	s := p.serve(fmt.Sprintf(`{repos: [{url: %q, poll_interval: 200ms}], pools: {default: {}, remote: {embedded: false}}, worker: {slots: 4}, window: {period: 1m},
 retention: {interval: 10s, records: {tasks: 500}, logs: {size: 10Mi}, blobs: {size: 10Mi}, caches: {size: 5Mi}}}`, p.Dir))
	p.launch(s.client("worker", "--pool", "remote", "--data", t.TempDir(), "--cache-size", "5Mi"))
	samples := map[string][]float64{}
	for n, end := 2, time.Now().Add(*soak); time.Now().Before(end); n++ {
		commit(n)
		time.Sleep(time.Second)
		assert.Equal(t, "the home page", s.get("/"), http.StatusOK)
		metrics := string(assert.Must(exec.Command("curl", "-sS", "--noproxy", "*", s.url+"/metrics").Output()))
		for _, m := range regexp.MustCompile(`(?m)^(go_goroutines|process_open_fds|process_resident_memory_bytes) (\S+)`).FindAllStringSubmatch(metrics, -1) {
			samples[m[1]] = append(samples[m[1]], assert.Must(strconv.ParseFloat(m[2], 64)))
		}
		samples["disk"] = append(samples["disk"], float64(retention.FolderBytes(p.data)-retention.FolderBytes(filepath.Join(p.data, "mirrors"))))
	}
	t.Log(len(samples["disk"]), "commits, and", strings.Count(s.stderr.String(), `"task finished"`), "tasks")
	assert.Equal(t, "measures", len(samples), 4)
	for name, values := range samples {
		var medians []float64
		for quarter := range 4 {
			part := slices.Sorted(slices.Values(values[quarter*len(values)/4 : (quarter+1)*len(values)/4]))
			medians = append(medians, part[len(part)/2])
		}
		t.Logf("%s, the median of each quarter: %.0f", name, medians)
		if medians[3] > 1.15*medians[1] {
			t.Errorf("%s has grown", name)
		}
	}
	s.stop()
}
