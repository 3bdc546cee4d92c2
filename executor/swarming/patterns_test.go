package swarming_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/types"
)

func TestABotKeepsWhatAListOfPatternsSelects(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	files := gittest.Files{}
	for _, name := range []string{
		"a.js", "a.css", "ajs", ".hidden.js", "-n", "$(x) 'y'.js", "é.js", "[id].js", "{a,b}", "a", "out/a.js", "out/a.min.js", "out/1/2/b.js", "out/tmp/c.js", "outer/d.js",
	} {
		files[name] = name
	}
	inputs := f.lab.CAS.PutFiles(files)
	for i, list := range []string{
		"*.js -*", "**/*.js !out/tmp !**/*.min.*", "out/**", "o*", "**/2", "out/**/**/b.js", "a.?s *.{css,none} out/a{,.min}.js", "[id].js {a,b}", "[a-c].* out/[^a-s]*", ". !*.js !out/*/",
	} {
		r := request(fmt.Sprint("list", i), "true")
		r.Inputs = inputs
		r.OutputPatterns, r.OutputExcludes = glob.SplitList(strings.Fields(list))
		want := gittest.Files{}
		for name := range files {
			if glob.NewList(r.OutputPatterns, r.OutputExcludes).Match(name) {
				want[name] = name
			}
		}
		assert.Equal(t, list, f.lab.CAS.GetFiles(f.run(r).Outputs), want)
	}
}

func TestPatternsKeepModesAndCopyLinksAndSkipHiddenCaches(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r := request("id", `mkdir dir && echo made | tee dir/a "$CACHE/cached.out" >/dev/null && ln -s dir/a file.out && ln -s dir folder.out && ln -s nowhere broken.out &&
		echo true >tool.out && chmod +x tool.out`)
	r.OutputPatterns, r.Caches = []string{"**/*.out"}, []types.Cache{{Name: "hidden", Env: "CACHE"}}
	assert.Equal(t, "outputs", f.lab.CAS.GetFiles(f.run(r).Outputs), gittest.Files{"file.out": "made\n", "folder.out/a": "made\n", "tool.out": "-rwxr-xr-xtrue\n"})
}

func TestAWorkingDirectoryNeedsNoShellAndLeavesCachesWhereTheyAre(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	r := request("id", `[ "$CACHE" -ef ../../cache ]`)
	r.WorkingDirectory, r.Caches = "./a/b/", []types.Cache{{Name: "c", Path: "cache", Env: "CACHE"}}
	assert.Equal(t, "status", f.run(r).Status, types.TaskSuccess)
	sent := f.lab.Requests()[0].TaskSlices[0].Properties
	assert.Equal(t, "what Swarming has stored", []any{sent.RelativeCwd, sent.Command}, []any{"a/b", r.Command})
}

func TestWhatABotCannotDoIsRejected(t *testing.T) {
	f := newFixture(t, swarmingtest.Options{})
	for cause, spoil := range map[string]func(*types.TaskRequest){
		`the service "db"`: func(r *types.TaskRequest) {
			r.NeedsContainer, r.Services = true, []types.Service{{Name: "db", Image: "db"}}
		},
		"without a network":    func(r *types.TaskRequest) { r.NeedsContainer, r.NoNetwork = true, true },
		"in a container":       func(r *types.TaskRequest) { r.NeedsContainer = true },
		`pattern "{a,{b,c}}"`:  func(r *types.TaskRequest) { r.OutputPatterns = []string{"{a,{b,c}}"} },
		`pattern "[ -/]"`:      func(r *types.TaskRequest) { r.Outputs, r.OutputExcludes = []string{"out"}, []string{"[ -/]"} },
		"has a line break":     func(r *types.TaskRequest) { r.OutputPatterns = []string{"a\n*"} },
		"not below the task's": func(r *types.TaskRequest) { r.WorkingDirectory = "../a" },
		`"build/a" lies in the cache "c"`: func(r *types.TaskRequest) {
			r.WorkingDirectory, r.Caches = "build/a", []types.Cache{{Name: "c", Path: "build"}}
		},
	} {
		r := request(cause, "true")
		spoil(r)
		_, err := f.TriggerTask(t.Context(), r)
		for _, err := range []error{err, f.CheckRequest(t.Context(), r)} {
			if !errors.Is(err, types.ErrRejected) || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want a rejection that says %q", err, cause)
			}
		}
	}
	assert.Equal(t, "tasks", len(f.lab.Requests()), 0)
}
