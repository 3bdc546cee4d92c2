package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/gittest"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/internal/watch"
	"github.com/scheduler/scheduler/types"
)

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
  alpha:
window: {period: 7d, commits: 3}
worker: {slots: 0, dimensions: ["gpu:none"]}
time_decay_24h: 1
culprit_search: false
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
			{Name: "zeta", TriggerTimeout: 5 * time.Second, Limits: spec.Limits{Timeout: time.Hour, Expiration: time.Hour}, PollInterval: time.Second, PassEnv: []string{"GOPROXY"}},
			{Name: "alpha", TriggerTimeout: time.Minute, Limits: spec.Limits{Timeout: time.Hour, Expiration: 4 * time.Hour}, PollInterval: 5 * time.Second},
		},
		Window: watch.Window{Period: 7 * 24 * time.Hour, Commits: 3}, Decay: 1, Worker: Worker{Slots: new(0), Dimensions: types.Dimensions{"gpu:none"}},
	}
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
c.yaml:8: time_decay_24h must be above 0 and at most 1`
	if err == nil {
		t.Fatal("no error")
	}
	if diff := cmp.Diff(want, strings.ReplaceAll(err.Error(), dir+"/", "")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
