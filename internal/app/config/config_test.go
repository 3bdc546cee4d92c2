package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/workers/prepare"
	"github.com/scheduler/scheduler/types"
)

// read reads a configuration from a file c.yaml, and also returns that file's folder.
func read(t *testing.T, text string) (*Config, string, error) {
	dir := t.TempDir()
	gittest.WriteFiles(t, dir, gittest.Files{"c.yaml": text})
	c, err := Read(filepath.Join(dir, "c.yaml"))
	return c, dir, err
}

func TestEveryKey(t *testing.T) {
	got, dir, err := read(t, `
repos:
  - {url: "git@example.com:app.git", branches: [main, "release/*"], checkout_name: src, poll_interval: 5m}
  - url: ../lib
pools:
  zeta: {trigger_timeout: 5s, expiration: 1h, poll_interval: 1s, pass_env: [GOPROXY]}
  alpha: {max_log: 5Mi}
window: {period: 7d, commits: 3}
worker: {slots: 0, dimensions: ["gpu:none"]}
time_decay_24h: 1
culprit_search: false
retention: {records: {tasks: 7}, logs: forever, blobs: {age: 2d, size: 1Gi}, interval: 1h}
`)
	if err != nil {
		t.Fatal(err)
	}
	want := &Config{
		Repos: []Repo{
			{URL: "git@example.com:app.git", Branches: []string{"main", "release/*"}, CheckoutName: "src", PollInterval: 5 * time.Minute},
			{URL: filepath.Join(dir, "../lib")},
		},
		Pools: []Pool{
			{Name: "zeta", TriggerTimeout: 5 * time.Second, Limits: spec.Limits{Timeout: time.Hour, Expiration: time.Hour, Memory: spec.MemoryRetry{Multiplier: 2}}, PollInterval: time.Second, PassEnv: []string{"GOPROXY"}},
			{Name: "alpha", TriggerTimeout: time.Minute, Limits: spec.Limits{Timeout: time.Hour, Expiration: 4 * time.Hour, Memory: spec.MemoryRetry{Multiplier: 2}}, PollInterval: 5 * time.Second},
		},
		Window: repowatch.Window{Period: 7 * 24 * time.Hour, Commits: 3}, Decay: 1, Worker: Worker{Slots: new(0), Dimensions: types.Dimensions{"gpu:none"}},
		Retention: retention.Policy{
			Records: retention.Limit{Age: 365 * 24 * time.Hour, Size: 7}, Logs: retention.None(), Blobs: retention.Limit{Age: 48 * time.Hour, Size: 1 << 30},
			Caches: retention.Defaults().Caches, Interval: time.Hour,
		},
	}
	want.Pools[1].Limits.MaxLogBytes = 5 << 20
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAnEmptyFileGivesTheDefaults(t *testing.T) {
	if got, _, err := read(t, "# nothing\n"); err != nil || !cmp.Equal(got, Default()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAllErrorsAreListed(t *testing.T) {
	_, dir, err := read(t, `repos:
  - branches: ["[a"]
  - {url: a, checkout_name: ..}
  - {url: a, poll_interval: 1ns}
pools:
  "a b": {triger_timeout: 1m}
worker: {slots: -1, dimensions: [gpu]}
time_decay_24h: 0
retention: {logs: 30d, blobs: {size: 20}}
shared_data: /mnt
`)
	want := `c.yaml:2: "[a" is neither a branch nor a pattern such as "release/*"
c.yaml:2: a repository needs a url, which may be a path
c.yaml:3: checkout_name must be the name of one folder
c.yaml:4: poll_interval must be at least 10ms
c.yaml:4: this repository is already listed; give it several branches instead
c.yaml:6: a pool's name cannot be empty, or hold a space, ":" or "|"
c.yaml:6: unknown key "triger_timeout" in pool "a b"; did you mean "trigger_timeout"?
c.yaml:7: slots must be from 0 to 4096
c.yaml:7: the dimension "gpu" must read key:value, such as "gpu:none"
c.yaml:8: time_decay_24h must be above 0 and at most 1
c.yaml:9: the retention of logs must be "forever", or a map with age and size
c.yaml:9: size: 20 is less than 1Mi; give a unit, such as 512Mi or 2Gi
c.yaml:10: shared_data is for instances that share a store, and so needs firestore or postgres`
	if err == nil {
		t.Fatal("no error")
	}
	if diff := cmp.Diff(want, strings.ReplaceAll(err.Error(), dir+"/", "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestStoresAndExecutors(t *testing.T) {
	got, dir, err := read(t, `
repos: [{url: "https://example.com/a", prepare: gclient sync, prepare_timeout: 2h, prepare_env: [GIT_*]}]
pools:
  Phones: {executor: lab, timeout: 2h, io_timeout: 5m}
  Fast: {executor: lab, list_interval: 100ms}
store: {firestore: {project: my-project, database: ci, key_file: key.json, endpoint: "127.0.0.1:1"}}
executors:
  lab:
    swarming: {host: swarming.example.com, realm: "app:ci", priority: 40, skip_pool_template: true, key_file: /key.json,
      cas_instance: projects/p/instances/i, cas_endpoint: cas.example.com,
      topic: projects/p/topics/done, subscription: projects/p/subscriptions/s, pubsub_endpoint: "http://localhost:2"}
`)
	if err != nil {
		t.Fatal(err)
	}
	want := Default()
	want.Repos = []Repo{{URL: "https://example.com/a", Prepare: prepare.Command{Script: "gclient sync", Timeout: 2 * time.Hour, PassEnv: []string{"GIT_*"}}}}
	phones, fast := NewPool("Phones"), NewPool("Fast")
	phones.Executor, phones.ListInterval, phones.Limits.Timeout, phones.Limits.IOTimeout = "lab", time.Second, 2*time.Hour, 5*time.Minute
	fast.Executor, fast.ListInterval = "lab", 100*time.Millisecond
	want.Pools = []Pool{phones, fast}
	want.Firestore = &firestore.Options{Project: "my-project", Database: "ci", Instance: "default", KeyFile: filepath.Join(dir, "key.json"), Endpoint: "127.0.0.1:1"}
	want.Executors = map[ExecutorName]Executor{"lab": {Swarming: &swarming.Options{
		Host: "swarming.example.com", Realm: "app:ci", Priority: 40, SkipPoolTemplate: true, KeyFile: "/key.json",
		CASInstance: "projects/p/instances/i", CASEndpoint: "cas.example.com",
		Topic: "projects/p/topics/done", Subscription: "projects/p/subscriptions/s", PubSubEndpoint: "http://localhost:2",
	}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestErrorsInStoresAndExecutors(t *testing.T) {
	_, dir, err := read(t, `store:
  firestore:
executors:
  empty:
  plain: {swarming: {host: "http://example.com", topic: done, priority: 0}}
  lab: {swarming: {realm: ci, subscription: projects/p/subscriptions/s}}
  other: {swarmign: {}}
pools:
  a: {executor: labs, pass_env: [HOME]}
repos: [{url: a, prepare_timeout: 1h}]
`)
	want := `c.yaml:2: firestore has no settings; indent them under it
c.yaml:4: executor "empty" needs a kind, as in "swarming: {host: ...}" or "kubernetes: {image: ...}"
c.yaml:5: host: plain HTTP is only for a loopback host; use https://
c.yaml:5: topic must be projects/PROJECT/topics/NAME, not "done"
c.yaml:5: priority must be from 1 to 255
c.yaml:6: realm must be PROJECT:NAME, in lower case, not "ci"
c.yaml:6: swarming needs a host
c.yaml:6: a subscription needs the topic that Swarming is to publish to
c.yaml:7: unknown key "swarmign" in executor "other"; did you mean "swarming"?
c.yaml:9: there is no executor "labs" under "executors"; did you mean "lab"?
c.yaml:9: pool "a" cannot have pass_env: that is only for the service's own workers
c.yaml:10: prepare_timeout and prepare_env need a prepare command`
	if diff := cmp.Diff(want, strings.ReplaceAll(fmt.Sprint(err), dir+"/", "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzRead(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 5
	fuzz.Add(`{repos: [{url: a, branches: ["r/*"], try_refs: ["refs/pull/*/head"]}], window: {period: 7d}, retention: {logs: {size: 1Gi}}, public_url: "https://a",
 executors: {k: {kubernetes: {image: i, runner_image: r, namespace: n}}, s: {swarming: {host: h}}}, webhooks: [{url: "https://b"}], store: {firestore: {project: p}},
 pools: {a: {executor: k, pod_template: {spec: {}}, quota_backoff: {base: 2s}}, b: {executor: s, memory_retry: {dimensions: {1Gi: ["a:b"]}}}}}`)
	fuzz.Fuzz(func(t *testing.T, text string) {
		if c, dir, err := read(t, text); err == nil && len(c.Pools) == 0 || err != nil && !strings.HasPrefix(err.Error(), dir) {
			t.Errorf("got %+v, and the error %v", c, err)
		}
	})
}

func TestBracesInABranchGetAWarning(t *testing.T) {
	c, _, err := read(t, "repos:\n  - url: a\n    branches:\n      - main\n      - v{1}\n      - release/{1,2}\n")
	if err != nil || len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0].String(), `c.yaml:6: the braces in "release/{1,2}" are taken as text`) {
		t.Errorf("got %+v, %v", c, err)
	}
}
