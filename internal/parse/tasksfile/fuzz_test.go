package tasksfile

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

const workflowKeys = `
defaults:
  timeout: 20m
  image: golang:1.26
  environment:
    LANG: C.UTF-8
tasks:
  build:
    script: |
      go generate ./...
      go build -o out/app . | tee build.log
    working_directory: server
    inputs: ["server/**", "!server/**/*.md"]
    outputs: ["server/out/**", "!server/out/*.tmp"]
    paths:
      - server/**
      - "!server/docs"
    caches:
      - name: go
        env: GOCACHE
        key: [server/go.sum]
  test:
    dependencies: [build]
    matrix:
      go: ["1.25", "1.26"]
      include:
        - go: tip
          unstable: true
        - go: "1.26"
          flags: -race
    shell: bash
    script:
      - ./migrate
      - go test <(matrix.flags) ./...
    allow_failure: <(matrix.unstable)
    services:
      db:
        image: postgres:18
        environment:
          POSTGRES_PASSWORD: test
        ready: pg_isready
        command: postgres -c fsync=off
  release:
    shell: [python3, -u]
    script: print("release")
    image: null
    lock: staging
    allow_failure: false
jobs:
  test:
    tasks: [test]
    trigger:
      branches: [main, "release/*"]
      pull_requests: true
  release:
    tasks: [release]
    trigger:
      tags: ["v*", "!v*-rc*"]
`

func FuzzParse(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Cost = 3
	fuzz.Add(matrixTasks, false)
	fuzz.Add(everyKey, false)
	fuzz.Add(matrixWithInclude, false)
	fuzz.Add(workflowKeys, false)
	fuzz.Add(`include: [a.yaml, "ci/**/*.yaml", "!ci/old.yaml"]`, false)
	fuzz.Add("tasks:\n  a: {command: x, outputs: [out/a]}\n  b: {command: y, dependencies: [a]}\njobs:\n  j: {tasks: [b], trigger: 'cron: 0 3 * * 1-5'}\n", false)
	fuzz.Add(`{"tasks": {"a": {"command": ["x"], "caches": [null]}}, "jobs": {"j": {"tasks": ["a"]}}}`, true)
	fuzz.Fuzz(func(t *testing.T, text string, isJSON bool) {
		name := map[bool]string{true: "t.json", false: "t.yaml"}[isJSON]
		result, err := Parse(name, []byte(text), "default")
		if (result.File == nil) == (err == nil) {
			t.Fatalf("got both or neither of a file and the error %v", err)
		}
		problems, _ := errors.AsType[document.Problems](err)
		assert.Equal(t, "the error lists problems", len(problems) > 0, err != nil)
		lines := 1 + strings.Count(text, "\n") + strings.Count(text, "\r")
		for _, p := range slices.Concat(problems, result.Warnings) {
			if p.File != name || p.Line < 1 || p.Line > lines || p.Cause == "" || strings.Contains(p.Cause, "%!") && !strings.Contains(text, "%") {
				t.Errorf("this does not name a line and a cause: %v", p)
			}
		}
		if err != nil {
			return
		}
		expectRunnable(t, result.File)
		if !isJSON {
			expectLocalPaths(t, result.File)
		}
		// Stored results are found by a hash of this JSON, so it must not depend on chance or on the kind of line ending.
		if utf8.ValidString(text) && !strings.Contains(text, "\r") {
			again := assert.Must(Parse(name, []byte(strings.ReplaceAll(text, "\n", "\r\n")), "default"))
			assert.Equal(t, "the tasks with CRLF", string(assert.Must(json.Marshal(again.File.Tasks))), string(assert.Must(json.Marshal(result.File.Tasks))))
		}
	})
}

// expectRunnable checks what the planner takes for granted.
func expectRunnable(t *testing.T, file *spec.File) {
	for i, task := range file.Tasks {
		if task.Index != i || file.Task(task.Name) != task || task.Dimensions.Pool() == "" || task.Timeout < 0 || task.Resources.MemoryBytes < 0 {
			t.Errorf("the task is not usable: %+v", task)
		}
	}
	for _, job := range file.Jobs {
		if job.Priority <= 0 || job.Priority > 1 || (job.Schedule != nil) != (job.Trigger == spec.OnSchedule) {
			t.Errorf("the job is not usable: %+v", job)
		}
		for i, task := range job.Tasks {
			for _, name := range task.Dependencies {
				assert.Equal(t, string(name)+" comes before "+string(task.Name), slices.Contains(job.Tasks[:i], file.Task(name)), true)
			}
		}
	}
}

func expectLocalPaths(t *testing.T, file *spec.File) {
	for _, task := range file.Tasks {
		paths := append(slices.Clone(task.Outputs), filepath.Join(".", task.WorkingDirectory))
		for _, cache := range task.Caches {
			paths = append(paths, filepath.Join(".", cache.Path), cache.Name)
		}
		for _, path := range paths {
			assert.Equal(t, path+" stays inside its folder", filepath.IsLocal(path), true)
		}
	}
}
