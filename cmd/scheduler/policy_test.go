package main

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
)

func TestRunPassesWithAFailureThatIsAllowed(t *testing.T) {
	p := newProject(t)
	p.Commit("tasks", files{"tasks.yaml": `
tasks:
  lint: {command: '[ ! -e untidy ]', allow_failure: true}
  test: {command: 'true'}`})
	broken := p.Commit("untidy", files{"untidy": ""})
	p.Count(2, 0)
	text := p.start("run")
	assert.Equal(t, "exit status", exitCodeOf(text.Wait()), 0)
	asJSON := p.start("run", "--json")
	p.finish(asJSON, 0)
	for _, want := range []string{
		"fail~  pass", "~ marks a failure that is allowed", "lint was broken by commit " + broken.Short() + " (allowed to fail there)",
		"Every job passes at the head, with allowed failures in lint.", `"allow_failure":true`, `"allowed":true`,
	} {
		if got := text.stdout.String() + asJSON.stdout.String(); !strings.Contains(got, want) {
			t.Errorf("the output lacks %q:\n%s", want, got)
		}
	}

	p.Commit("enforce it", files{"tasks.yaml": `tasks: {lint: {command: '[ ! -e untidy ]'}}`})
	assert.Equal(t, "the culprit once the key is gone", p.run(1).Culprits[0].Commits[0], broken)
}

// A holder ends only once the task without a lock has run beside it, and no poll comes to wake a pool.
func TestRunTakesALockInTurnsAcrossPools(t *testing.T) {
	p := newProject(t)
	p.Commit("tasks", files{"tasks.yaml": `
tasks:
  deploy:
    matrix: {pool: [default, other]}
    dimensions: ["pool:<(matrix.pool)"]
    lock: staging
    command: echo in >>"$SHARED/turns"; until [ -e "$SHARED/free" ]; do sleep 0.01; done; echo out >>"$SHARED/turns"
  free: {command: 'touch "$SHARED/free"'}`})
	p.Count(2, 0)
	const config = "repos: [{url: %q}]\nworker: {slots: 3}\npools: {default: {poll_interval: 1h}, other: {poll_interval: 1h}}"
	gittest.WriteFiles(t, p.shared, files{"config.yaml": fmt.Sprintf(config, p.Dir)})
	p.run(0, "--until", "done", "--config", filepath.Join(p.shared, "config.yaml"))
	assert.Equal(t, "turns", p.lines("turns"), strings.Fields(strings.Repeat("in out ", 6)))
}

func TestAServiceShowsAllowedFailuresAndTheHoldersOfLocks(t *testing.T) {
	p := newProject(t)
	p.Commit("tasks", files{"tasks.yaml": `
tasks:
  lint: {command: 'false', allow_failure: true, max_attempts: 1}
  first: {command: 'until [ -e "$SHARED/go" ]; do sleep 0.01; done', lock: staging}
  second: {command: 'true', lock: staging}`})
	s := p.serve("{repos: [{url: " + p.Dir + "}], worker: {slots: 3}, culprit_search: false}")
	s.awaitOutput("why second", `It waits for the lock "staging", which "first" at \w+ holds`)
	s.awaitOutput("why lint", "It has allow_failure, so that fails no job")
	gittest.WriteFiles(t, p.shared, files{"go": ""})
	s.awaitOutput("status --check", `PASS.*\n.*with 1 allowed failure.\n +lint \(allowed to fail\)`)

	page := func(path string, wants ...string) string {
		response, err := http.Get(s.url + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body := string(assert.Must(io.ReadAll(response.Body)))
		for _, want := range wants {
			if !strings.Contains(body, want) {
				t.Errorf("%s lacks %q:\n%s", path, want, body)
			}
		}
		return body
	}
	home := page("/", "main passes", "Failing, which is allowed", `aria-label="failed (allowed)"`)
	task := page(regexp.MustCompile(`/tasks/[\w-]+`).FindString(home), "failed (allowed)")
	page(regexp.MustCompile(`/jobs/[\w-]+`).FindString(task), "did not pass, which is allowed: lint", "lint: failed (allowed)")
}
