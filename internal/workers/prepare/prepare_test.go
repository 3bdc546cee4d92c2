package prepare

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

type fixture struct {
	*Source
	t           *testing.T
	commit      types.CommitID
	blobs, runs string
}

func newFixture(t *testing.T, command Command) *fixture {
	r := gittest.New(t)
	f := &fixture{t: t, blobs: t.TempDir(), runs: filepath.Join(t.TempDir(), "runs")}
	f.commit = r.Commit("first", gittest.Files{"src/a.go": "a", "unused": "unused", "tasks.yaml": `tasks: {a: {command: x, inputs: ["src/*.go", made]}}`})
	store, log := cas.New(f.blobs), slog.New(slog.DiscardHandler)
	mirror := repo.NewMirror(assert.Must(repo.Locate(t.Context(), r.Dir)), filepath.Join(t.TempDir(), "mirror"), store)
	t.Cleanup(mirror.Close)
	assert.Must(mirror.Sync(t.Context()))
	command.Script = `echo run >>"` + f.runs + `"; ` + command.Script
	f.Source = Open(repowatch.New(mirror, repowatch.Options{CheckoutName: "-a b", Log: log}), command, t.TempDir(), store, log)
	f.retries.First, f.retries.Max = time.Millisecond, time.Millisecond
	t.Cleanup(f.Close)
	return f
}

var wanted = spec.Inputs{Root: ".", Paths: []string{"src/*.go", "made"}}

func (f *fixture) files(inputs spec.Inputs) gittest.Files {
	dir := f.t.TempDir()
	assert.Equal(f.t, "laying out", f.store.Materialize(f.t.Context(), assert.Must(f.Inputs(f.t.Context(), types.RepoState{Commit: f.commit}, inputs)), dir), nil)
	return gittest.ReadFiles(f.t, dir)
}

func (f *fixture) expectRuns(what string, want int) {
	f.t.Helper()
	text, _ := os.ReadFile(f.runs) // There is no file before the first run.
	assert.Equal(f.t, what, strings.Count(string(text), "run"), want)
}

func TestTheCommandRunsOnceUnlessItsFilesAreLost(t *testing.T) {
	t.Setenv("PASSED", "passed")
	t.Setenv("SECRET", "secret")
	f := newFixture(t, Command{PassEnv: []string{"PASSED"}, Script: `printf x >>"$SCHEDULER_CACHE/kept"; echo $PASSED$SECRET $(cat "$SCHEDULER_CACHE/kept") >made`})
	assert.Equal(t, "no inputs", f.files(spec.Inputs{}), nil)
	f.expectRuns("for no inputs", 0)
	var tasks sync.WaitGroup
	for range 5 {
		tasks.Go(func() {
			assert.Equal(t, "files", f.files(wanted), gittest.Files{"src/a.go": "a", "made": "passed x\n"})
		})
	}
	tasks.Wait()
	assert.Equal(t, "what no task takes", f.files(spec.Inputs{Root: ".", Paths: []string{"unused"}}), nil)
	f.ForgetInputs()
	f.files(wanted)
	f.expectRuns("for many tasks", 1)
	assert.Equal(t, "losing the blobs", os.RemoveAll(f.blobs), nil)
	f.ForgetInputs()
	assert.Equal(t, "what the second run made", f.files(wanted)["made"], "passed xx\n")

	if _, err := f.Inputs(t.Context(), types.RepoState{Commit: f.commit}, spec.Inputs{Root: "../..", Paths: []string{"etc"}}); !retry.IsPermanent(err) {
		t.Errorf("beyond the workspace: got %v", err)
	}
}

func TestAFailureIsSharedByTheCommitsTasks(t *testing.T) {
	for want, command := range map[string]Command{
		`(exit code 3), last printing "no network"`: {Script: "echo syncing; echo no network >&2; exit 3"},
		"(ran for more than 300ms)":                 {Script: "sleep 600", Timeout: 300 * time.Millisecond},
	} {
		f := newFixture(t, command)
		for range 2 {
			if _, err := f.Inputs(t.Context(), types.RepoState{Commit: f.commit}, wanted); !retry.IsPermanent(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		f.expectRuns("tries", 3)
	}
}

func TestTheNewestCommitHasTheNextTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue commitLock
		queue.setAges(map[types.CommitID]int{"old": 4, "middle": 3, "head": 2, "given up": 1})
		assert.Equal(t, "the first turn", queue.lock(t.Context(), "first"), nil)
		over, cancel := context.WithCancel(t.Context())
		cancel()
		assert.Equal(t, "giving up", queue.lock(over, "given up") != nil, true)
		var order []types.CommitID
		for _, commit := range []types.CommitID{"middle", "old", "forced", "head"} {
			go func() {
				assert.Equal(t, "a turn", queue.lock(t.Context(), commit), nil)
				order = append(order, commit)
				queue.unlock()
			}()
		}
		synctest.Wait()
		queue.unlock()
		synctest.Wait()
		assert.Equal(t, "order", order, []types.CommitID{"forced", "head", "middle", "old"})
	})
}
