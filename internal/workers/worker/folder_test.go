package worker

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

type files = gittest.Files

// task returns a request for a script with inputs, and with a cache at each of the paths.
func (f fixture) task(text string, inputs files, cachePaths ...string) *types.TaskRequest {
	request, dir := script(text), f.t.TempDir()
	gittest.WriteFiles(f.t, dir, inputs)
	request.Inputs = assert.Must(f.Store.Collect(f.t.Context(), dir, []string{"."}))
	for _, path := range cachePaths {
		request.Caches = append(request.Caches, types.Cache{Name: filepath.Base(path), Path: path})
	}
	return request
}

func (f fixture) outputsOf(request *types.TaskRequest, outputs ...string) files {
	f.t.Helper()
	request.Outputs = outputs
	result, log := f.run(request)
	if result.Status != types.TaskSuccess {
		f.t.Fatalf("%+v\n%s", result, log)
	}
	dir := f.t.TempDir()
	assert.Equal(f.t, "laying out", f.Store.Materialize(f.t.Context(), result.Outputs, dir), nil)
	return gittest.ReadFiles(f.t, dir)
}

func TestInputsUnderACacheAreThereAndAreNotKept(t *testing.T) {
	f := newFixture(t)
	first := f.task("echo made | tee c/sub/made c/later >c/sub/input; chmod -R a-w c", files{"c/sub/input": "1", "c/gone/input": "1"}, "c")
	f.output(first)
	assert.Equal(t, "the next commit's folder", f.outputsOf(f.task("test ! -e c/gone", files{"c/later": "2", "c/sub/new": "2"}, "c"), "c"),
		files{"c/sub/made": "made\n", "c/later": "2", "c/sub/new": "2"})
	assert.Equal(t, "the cache alone", f.output(f.task("find c -type f", nil, "c")), "c/sub/made\n")
}

func TestACacheWorksWhateverTheTaskBeforeDidToIt(t *testing.T) {
	f, outside := newFixture(t), t.TempDir()
	untouched := files{"c/input": "mine", "input": "mine"}
	gittest.WriteFiles(t, outside, untouched)
	for action, want := range map[string]string{
		`rm -r "$C"`:                                 "",
		`rm -r "$C"; mkdir "$C"; touch "$C/new"`:     "new\n",
		`rm -r "$C"; touch "$C"`:                     "",
		`rm -r "$C"; ln -s "$OUTSIDE" "$C"`:          "",
		`chmod 0 "$C"; chmod -R a-w . || true`:       "old\n",
		`kill -9 $$`:                                 "old\n",
		`kill -9 $PPID`:                              "old\n",
		`rm -r "$C" deep; ln -s "$OUTSIDE" deep`:     "",
		`rm -r "$C" "$PWD"; ln -s "$OUTSIDE" "$PWD"`: "",
	} {
		for _, path := range []string{"deep/c", ""} {
			run := func(text string, inputs files) string {
				request := f.task(text, inputs)
				request.Caches, request.Environment = []types.Cache{{Name: "c", Path: path, Env: "C"}}, map[string]string{"OUTSIDE": outside}
				result, log := f.run(request)
				return log + result.Detail
			}
			run(`touch "$C/old"; `+action, files{"deep/c/input": ""})
			got := run(`test ! -L "$C"; ls "$C"; touch "$C/writable"; rm -r "$C"; echo done`, nil)
			assert.Equal(t, "at "+path+" after "+action, got, want+"done\n")
		}
	}
	assert.Equal(t, "the folder outside", gittest.ReadFiles(t, outside), untouched)
}

func TestACacheMayLieInAnother(t *testing.T) {
	f := newFixture(t)
	f.output(f.task("ln -s /nowhere outer/way", nil, "outer"))
	f.output(f.task("touch outer/a outer/way/inner/b; test -f outer/way/inner/input", files{"outer/way/inner/input": ""}, "outer/way/inner", "outer"))
	assert.Equal(t, "each by itself", f.output(f.task("find inner outer -type f", nil, "outer", "inner")), "inner/b\nouter/a\n")
}

func TestACacheIsWhereACommittedLinkLeads(t *testing.T) {
	f := newFixture(t)
	inputs := files{"sub/tools": "-> ../hop/new", "hop": "-> store", "store/.keep": ""}
	f.output(f.task("test -L sub/tools; echo kept >store/new/file", inputs, "sub/tools"))
	assert.Equal(t, "the next task's file", f.output(f.task("cat sub/tools/file", inputs, "sub/tools")), "kept\n")
	for input, want := range map[string]string{
		"-> ../x": "leads out", "-> .": "folder itself", "-> c": "in a circle", "-> other": "in the same folder", "text": "is a file",
	} {
		if result, _ := f.run(f.task("true", files{"c": input}, "c", "other")); !result.Permanent || !strings.Contains(result.Detail, want) {
			t.Errorf("%q: got %+v, want %q", input, result, want)
		}
	}
}

func TestACacheOutlivesAWorkerThatDies(t *testing.T) {
	f := newFixture(t)
	abandoned := &run{Worker: f.Worker, request: f.task("true", files{"c/input": ""}, "c"), slot: f.takeSlot()}
	command := assert.Must(abandoned.prepare(t.Context()))
	gittest.WriteFiles(t, command.Dir, files{"c/made": ""})
	f.Worker = assert.Must(Open(f.Options))
	defer f.Close()
	assert.Equal(t, "the cache", f.output(f.task("ls c", nil, "c")), "made\n")
}

func TestACacheOnAnotherFileSystemIsKept(t *testing.T) {
	f := newFixture(t)
	other, err := os.MkdirTemp("/dev/shm", "caches") //nolint:usetesting // it must be on another file system
	if err != nil {
		other = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(other) })
	gittest.WriteFiles(t, f.Dir, files{"caches": "-> " + other})
	f.output(f.task("touch c/made", nil, "c"))
	assert.Equal(t, "the cache", f.output(f.task("ls c/", nil, "c")), "made\n")
}

func TestInputsAreNewerThanWhatIsInACache(t *testing.T) {
	f := newFixture(t)
	request := f.task("find source -newer c; find c -type f -newer source; touch c/built", files{"source": ""}, "c")
	for range 20 {
		assert.Equal(t, "what is newer", f.output(request), "source\n")
	}
}

func TestASweepLeavesALentCacheAlone(t *testing.T) {
	f := newFixture(t)
	f.output(f.task("true", nil, "c"))
	listed, began := f.Caches()[0], time.Now()
	f.lendCache("c", false)
	assert.Equal(t, "removed", assert.Must(listed.Remove()), false)
	assert.Equal(t, "it counts as unused", f.Caches()[0].Used.Before(began), false)
}

func TestLinksAmongOutputsWorkWithoutTheTasksFolder(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]files{
		`ln -s "$PWD/made" out`: {"out/app": "app\n"},
		`ln -s made/app out`:    {"out": "app\n"},
		`mv made out; ln -s "$PWD/out/app" out/a; ln -s a out/b`: {"out/app": "app\n", "out/a": "-> app", "out/b": "-> a"},
		`ln -s "$PWD/made" out; ln -s "$PWD/made" made/self; ln -s ./app made/a; ln -s ../src/in made/in`: {
			"out/app": "app\n", "out/self": "-> .", "out/a": "-> ./app", "out/in": "in",
		},
		`mkdir out; ln -s "$PWD" out/top; ln -s "$PWD/absent" out/a; ln -s ../src/in ../later /bin/sh out`: {
			"out/top": "-> ..", "out/a": "-> ../absent", "out/in": "-> ../src/in", "out/later": "-> ../later", "out/sh": "-> /bin/sh",
		},
		`ln -s / made/root; ln -s "$PWD/made/root" out`: {"out": "-> /"},
		`ln -s "$PWD/made/app" "${ISOLATED_OUTDIR}/a"`:  {"a": "app\n"},
	} {
		assert.Equal(t, text, f.outputsOf(f.task("mkdir made; echo app >made/app; "+text, files{"src/in": "in"}), "out"), want)
	}
}

func TestRelativeLinksToACheckoutsFilesStayLinks(t *testing.T) {
	f := newFixture(t)
	f.Checkout = func(_ context.Context, _ *types.TaskRequest, dir string) error {
		gittest.WriteFiles(t, dir, files{"src/in": "in", "link": "-> src"})
		return nil
	}
	request := script("mkdir out; echo made >src/made; ln -s ../src/in ../src/made out; ln -s ../link/in out/through")
	request.Checkout = &types.RepoState{}
	assert.Equal(t, "the outputs", f.outputsOf(request, "out"), files{"out/in": "-> ../src/in", "out/made": "made\n", "out/through": "-> ../link/in"})
}
