package repowatch

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const day = 24 * time.Hour

type fixture struct {
	*gittest.Repo
	t       *testing.T
	watcher *Watcher
	mirror  string
}

// newFixture watches a new repository. The watcher's clock is the one that gives the commits their dates.
func newFixture(t *testing.T, options Options) *fixture {
	t.Parallel()
	f := &fixture{Repo: gittest.New(t), t: t, mirror: filepath.Join(t.TempDir(), "mirror")}
	f.Time = time.Unix(1.7e9, 0)
	options.Now, options.Log = func() time.Time { return f.Time }, slog.New(slog.DiscardHandler)
	f.watcher = New(repo.NewMirror(assert.Must(repo.Locate(t.Context(), f.Dir)), f.mirror, nil), options)
	t.Cleanup(f.watcher.Close)
	return f
}

func (f *fixture) poll() *Snapshot { return assert.Must(f.watcher.Poll(f.t.Context())) }

// expect compares the scheduled commits' subjects, in any order. Heads end in "!".
func (f *fixture) expect(want ...string) {
	f.t.Helper()
	var got []string
	for _, c := range f.poll().Commits {
		subject := assert.Must(f.watcher.Describe(f.t.Context(), []types.CommitID{c.ID}))[c.ID].Subject
		if c.Head {
			subject += "!"
		}
		if c.Role == history.Scheduled {
			got = append(got, strings.TrimPrefix(subject, "Commit "))
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		f.t.Errorf("(-want +got):\n%s", diff)
	}
}

// Skia's scheduler has the defect that it keeps the window with which it started.
func TestDefectTheWindowMovesWithTime(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Period: 4 * day, Commits: 2}, KeepPast: true})
	f.expect()
	f.Count(8, day)
	f.expect("4", "5", "6", "7", "8!")
	if first := f.poll(); f.poll() != first {
		t.Error("a poll without news gave a new snapshot")
	}
	f.Time = f.Time.Add(2 * day)
	f.expect("6", "7", "8!")
	f.Time = f.Time.Add(100 * day)
	f.expect("7", "8!")
}

func TestForcePushesAndMerges(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 2}, FollowHead: true})
	f.Count(4, day)
	f.expect("3", "4!")
	f.Git("reset", "--hard", "HEAD~2")
	f.expect("1", "2!")
	f.Git("checkout", "-b", "side", "HEAD~1")
	f.Commit("side", gittest.Files{"side": ""})
	f.Git("checkout", "--detach", "main")
	f.Git("merge", "--no-ff", "-m", "merge", "side")
	f.expect("2", "side", "merge!")
}

func TestBranchesByNameAndPattern(t *testing.T) {
	f := newFixture(t, Options{Branches: []string{"main", "stable", "release/*"}, Window: Window{Period: day, Commits: 1}})
	f.Commit("base", nil)
	for _, name := range []string{"stable", "release/old", "later", "release/2/fix", "release/3", "feature"} {
		if name == "later" {
			f.Time = f.Time.Add(9 * day)
			continue
		}
		f.Time = f.Time.Add(time.Second)
		f.Git("checkout", "-b", name, "main")
		f.Commit(name, nil)
	}
	f.expect("base!", "stable!", "release/2/fix!", "release/3!")
	// A deletion brings in no branch that was too old before.
	f.Git("branch", "-D", "release/3", "release/2/fix")
	f.expect("base!", "stable!")
}

func TestACommitFromTheFutureCountsAsNew(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 1}})
	now := f.Time
	f.Time = now.AddDate(30, 0, 0)
	f.Commit("future", nil)
	f.Time = now
	if !f.poll().Commits[0].Time.Equal(now) {
		t.Errorf("its time is %v", f.poll().Commits[0].Time)
	}
}

func TestPitfallAThousandBranchesComeAndGo(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Period: day, Commits: 1}, KeepPast: true})
	f.Commit("base", gittest.Files{"tasks.yaml": "tasks: {base: {command: x}}"})
	var create, remove strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&create, "commit refs/heads/b%d\ncommitter T <t@example.com> %d +0000\ndata 0\nfrom refs/heads/main^0\n", i, f.Time.Unix())
		fmt.Fprintf(&create, "M 644 inline tasks.yaml\ndata <<END\ntasks: {t%d: {command: x}}\nEND\n", i)
		fmt.Fprintf(&remove, "delete refs/heads/b%d\n", i)
	}
	seen := map[types.CommitID]bool{}
	sizes := func() []int {
		snapshot, w := f.poll(), f.watcher
		for _, c := range snapshot.Commits {
			seen[c.ID] = true
		}
		maps.DeleteFunc(seen, func(id types.CommitID, _ bool) bool { return !w.graph.Has(id) })
		refs := assert.Must(exec.Command("git", "--git-dir", f.mirror, "branch", "--format=%(refname)", "--list", "[bm]*").Output())
		return []int{len(snapshot.Commits), len(seen), len(w.tips), len(w.files.keys), len(w.files.parsed), strings.Count(string(refs), "\n")}
	}
	for _, step := range []struct {
		input string
		args  []string
		want  int
	}{{"", []string{"status"}, 1}, {create.String(), []string{"fast-import", "--quiet"}, 1001}, {remove.String(), []string{"update-ref", "--stdin"}, 1}} {
		f.Feed(step.input, step.args...)
		if diff := cmp.Diff(slices.Repeat([]int{step.want}, 6), sizes()); diff != "" {
			t.Errorf("after git %s (-want +got):\n%s", step.args[0], diff)
		}
	}
	f.expect("base!")
}

func TestEachCommitHasItsOwnTasksFile(t *testing.T) {
	fallback := parse(tasksfile.Source{Name: "fallback.yaml"}, []byte("tasks: {fallback: {command: x}}"), "p")
	f := newFixture(t, Options{Window: Window{Commits: 9}, Fallback: fallback, DefaultPool: "p"})
	f.Commit("none", nil)
	f.Commit("json", gittest.Files{"infra/bots/tasks.json": `{"tasks": {"json": {"command": ["x"]}}}`})
	f.Commit("yaml", gittest.Files{"tasks.yaml": "tasks: {yaml: {command: x}}"})
	f.Commit("broken", gittest.Files{"tasks.yaml": "\ntasks: 3"})
	f.Commit("as before", gittest.Files{"tasks.yaml": "tasks: {yaml: {command: x}}"})
	var got []string
	for _, use := range f.poll().Uses() {
		if use.Err != nil {
			got = append(got, use.Err.Error())
		} else {
			got = append(got, fmt.Sprint(use.File.Tasks[0].Name, " ", len(use.Commits)))
		}
	}
	if diff := cmp.Diff([]string{"fallback 1", "json 1", "yaml 2", "tasks.yaml:2: tasks must be a map of keys and values"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPathsArePolledMoreOftenThanURLs(t *testing.T) {
	for address, want := range map[string]time.Duration{gittest.New(t).Dir: 2 * time.Second, "file:///app": 30 * time.Second} {
		w := New(repo.NewMirror(assert.Must(repo.Locate(t.Context(), address)), t.TempDir(), nil), Options{Log: slog.New(slog.DiscardHandler)})
		if w.options.Interval != want {
			t.Errorf("%s: %v", address, w.options.Interval)
		}
	}
}

func TestAnOutdatedMirrorIsNotBelievedWithoutItsOrigin(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 10}})
	f.Commit("first", nil)
	f.expect("first!")
	f.Commit("second", nil)
	f.watcher.Outdate()
	assert.Equal(t, "hiding the origin", os.Rename(f.Dir, f.Dir+".away"), nil)
	snapshot, err := f.watcher.Poll(t.Context())
	assert.Equal(t, "no snapshot, and an error", snapshot == nil && err != nil, true)
	assert.Equal(t, "bringing it back", os.Rename(f.Dir+".away", f.Dir), nil)
	f.expect("first", "second!")
}
