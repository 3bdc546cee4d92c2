package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestTheExampleOfPatternsAndFailedOutputsRuns(t *testing.T) {
	p := newProject(t)
	p.Commit("first", files{
		"tasks.yaml": codeBlocks("docs/files.md", "yaml")[0], "package-lock.json": "1", "src/a/app.js": "app", "src/a/app.test.js": "test", "docs/a.md": "",
		"build.sh": "#!/bin/sh\nmkdir dist; find src docs -type f >dist/app.js; touch dist/app.js.map node_modules/installed",
		"e2e.sh":   "#!/bin/sh\nmkdir -p results/login; cat dist/* >results/login/page.png; ls dist >results/dist.png; touch results/trace.txt; exit 1",
	})
	run := p.start("run")
	assert.Equal(t, "exit status", exitCodeOf(run.Wait()), 1)
	said := regexp.MustCompile(`Its outputs are in (.+)`).FindStringSubmatch(run.stdout.String())
	if said == nil {
		t.Fatalf("the report does not say where the outputs are:\n%s", run.stdout.String())
	}
	assert.Equal(t, "outputs", gittest.ReadFiles(t, said[1]), files{"results/login/page.png": "src/a/app.js\n", "results/dist.png": "app.js\n"})
	again := p.start("run", "--json")
	p.finish(again, 1)
	expectText(t, again.stdout.String(), said[1])
}

func TestACacheFollowsItsKey(t *testing.T) {
	p := newProject(t)
	p.Write(files{"tasks.yaml": `
tasks:
  install:
    command: echo $(cat lock || echo none):$(ls deps | tr -d '\n') >>"$SHARED/seen"; touch deps/$(cat lock || echo none)
    checkout: git
    caches: [{name: deps, path: deps, key: [lock]}]`})
	for _, lock := range []string{"a", "b", "a", gittest.Deleted} {
		p.Commit("change", files{"lock": lock})
		run := p.start("run", "--json", "--commits", "1")
		p.finish(run, 0)
		assert.Equal(t, "it warns", strings.Contains(run.stderr.String(), "a cache's key matches no file"), lock == gittest.Deleted)
	}
	assert.Equal(t, "what the tasks found in the cache", p.lines("seen"), []string{"a:", "b:", "a:a", "none:"})
}

func TestAWorkerWithoutCredentialsGetsSubmodulesAndLeavesOutputsAfterATimeOut(t *testing.T) {
	p, host := newProject(t), gittest.NewHTTPHost(t)
	library, app := host.NewRepo("library"), host.NewRepo("app")
	library.Commit("library", files{"library.bin": "of the library"})
	app.SetSubmodule("library", "../library.git", library)
	app.Commit("first", files{"app.bin": "of the app, ", "tasks.yaml": `
tasks:
  build: {checkout: git, command: 'mkdir dumps; cat app.bin library/library.bin >dumps/core; ln -s core dumps/latest', outputs: ["dumps/*"]}
  hang: {checkout: git, dependencies: [build], command: [sleep, 600], timeout: 1s, max_attempts: 1, outputs: [dumps]}`})
	f := &testFleet{p: p, server: p.serve(fmt.Sprintf("repos: [{url: %q}]\npools: {default: {embedded: false}}", host.SignedIn("app")))}
	f.api, f.proxy = assert.Must(client.New(client.Options{Server: f.url})), f.startProxy()
	f.fastWorker("w")
	proctest.Eventually(t, "a task times out", func() bool { return len(f.tasks()) > 1 && f.tasks()[1].Reason == "timeout" })

	to := filepath.Join(t.TempDir(), "new")
	f.expect(0, "outputs "+f.tasks()[1].Id+" --to "+to, "dumps/core")
	assert.Equal(t, "downloaded", gittest.ReadFiles(t, to), files{"dumps/core": "of the app, of the library", "dumps/latest": "-> core"})
	f.expect(2, "outputs build --to "+to, "is not empty")

	signedIn := slices.DeleteFunc(host.TakeRequests("/library.git/info/refs", "/batch"), func(r gittest.HostRequest) bool { return r.Password == "" })
	assert.Equal(t, "one fetch of the submodule, and one of each part's LFS files", len(signedIn), 3)
}
