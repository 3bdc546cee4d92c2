package repowatch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

const tasksWithPaths = `
tasks:
  server: {command: x, paths: ["server/**", "vendor/lib/src/*.c", "!**/*.md"]}
  site: {command: x, paths: [docs]}
`

// untouchedOf names a commit's untouched tasks, with a "|" between those for each of its parents.
func untouchedOf(c planner.Commit) string {
	var byParent []string
	for _, set := range c.Untouched {
		var names []string
		for _, t := range c.File.Tasks {
			if set.Has(t) {
				names = append(names, string(t.Name))
			}
		}
		byParent = append(byParent, strings.Join(names, " "))
	}
	return strings.Join(byParent, "|")
}

func TestPathsSeeEveryKindOfChange(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 100}, Branches: []string{"main"}})
	want := map[types.CommitID]string{}
	commit := func(untouched string, files gittest.Files) { want[f.Commit("next", files)] = untouched }
	commitIndex := func(untouched string, args ...string) {
		f.Git(append([]string{"update-index", "--add"}, args...)...)
		f.Git("commit", "-m", "next")
		want[f.Head()] = untouched
	}
	commit("", gittest.Files{"tasks.yaml": tasksWithPaths, "server/main.go": "a long text that git can follow", "docs/a": ""})
	commit("server site", nil)
	commit("server site", gittest.Files{"server/README.md": "", "servers": "", ":100644 160000 x": "", string(f.Head()): ""})
	commit("site", gittest.Files{"server/-new\n\"é\xff": ""})
	commit("", gittest.Files{"server/main.go": gittest.Deleted, "docs/main.go": "a long text that git can follow"})
	commit("server", gittest.Files{"docs/a": gittest.Deleted})
	assert.Equal(t, "changing a mode", os.Chmod(filepath.Join(f.Dir, "docs/main.go"), 0o755), nil)
	commit("server", nil)
	commit("server site", gittest.Files{"tasks.yaml": tasksWithPaths + "  other: {command: x}"})
	commit("server", gittest.Files{"tasks.yaml": strings.Replace(tasksWithPaths, "x, paths: [docs]", "y, paths: [docs]", 1)})
	commit("", gittest.Files{"tasks.yaml": "broken: ["})
	commit("", gittest.Files{"tasks.yaml": tasksWithPaths})

	f.Git("checkout", "-b", "side")
	commit("site", gittest.Files{"server/side": ""})
	f.Git("checkout", "main")
	commit("server", gittest.Files{"docs/b": ""})
	f.poll() // The other commits are added to a window that is known.
	f.Git("merge", "--no-ff", "-m", "merge", "side")
	want[f.Head()] = "site|server"

	commitIndex("site", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor/lib")
	commitIndex("site", "--cacheinfo", "160000,"+strings.Repeat("2", 40)+",vendor/lib")
	commitIndex("server site", "--cacheinfo", "160000,"+strings.Repeat("2", 40)+",vendor/other")

	got := map[types.CommitID]string{}
	for _, c := range f.poll().Commits {
		got[c.ID] = untouchedOf(c)
	}
	assert.Equal(t, "untouched tasks", got, want)

	_, err := f.watcher.ChangedPaths(t.Context(), []repo.Comparison{{From: f.Head(), To: types.CommitID(strings.Repeat("3", 40))}})
	assert.Equal(t, "a comparison with a commit that is missing fails", err != nil, true)
}

func TestPathsKeepTheCommitWhoseResultStands(t *testing.T) {
	f := newFixture(t, Options{Window: Window{Commits: 2}, KeepPast: true})
	origin := f.Commit("first", gittest.Files{"tasks.yaml": tasksWithPaths})
	f.Git("commit", "--allow-empty", "-m", "second")
	var stream strings.Builder
	importCommits := func(count int, paths ...string) {
		stream.Reset()
		for i := range count {
			fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter A <a@example.com> %d +0000\ndata 0\n", f.Time.Add(time.Hour).Unix())
			if i == 0 {
				fmt.Fprintf(&stream, "from %s\n", f.Head())
			}
			for _, path := range paths {
				fmt.Fprintf(&stream, "M 644 inline %s\ndata 3\n%3d\n", path, i)
			}
		}
		f.Feed(stream.String(), "fast-import", "--quiet")
	}
	importCommits(120, "notes")
	snapshot := f.poll()
	assert.Equal(t, "the oldest commit", snapshot.Commits[0].ID, origin)
	assert.Equal(t, "scheduled commits", snapshot.Scheduled(), 2)
	assert.Equal(t, "a poll without news gives the same snapshot", f.poll() == snapshot, true)

	importCommits(3, "server/a", "docs/a")
	assert.Equal(t, "commits, once no old result stands", len(f.poll().Commits), 12)
}

func TestPathsOfAChangeAreThoseOfAllItsCommits(t *testing.T) {
	for _, merged := range []bool{true, false} {
		t.Run(fmt.Sprint("merged: ", merged), func(t *testing.T) {
			f := newFixture(t, Options{Window: Window{Commits: 5}, TryRefs: repo.RefPatterns{"refs/heads/try/*"}, TryMerge: merged})
			f.Commit("first", gittest.Files{"tasks.yaml": tasksWithPaths})
			f.Git("checkout", "-b", "try/1")
			f.Commit("the server", gittest.Files{"server/a": "", "docs/undone": ""})
			f.Commit("something else", gittest.Files{"notes": "", "docs/undone": gittest.Deleted})
			f.Git("checkout", "main")
			f.Commit("the target moves on", gittest.Files{"docs/a": ""})
			runs := func(state types.RepoState, file *TasksFile) (names []types.TaskName) {
				for _, j := range f.watcher.ForChange(t.Context(), state, file.File).Jobs {
					for _, task := range j.Tasks {
						names = append(names, task.Name)
					}
				}
				return names
			}
			snapshot := f.poll()
			try := snapshot.Tries[0]
			assert.Equal(t, "tasks of the snapshot's jobs", []int{len(try.File.File.Job("server").Tasks), len(try.File.File.Job("site").Tasks)}, []int{1, 0})
			assert.Equal(t, "tasks", runs(try.RepoState, snapshot.Files[f.Head()]), []types.TaskName{"server"})
			ofMain := assert.Must(f.watcher.MergeTry(t.Context(), assert.Must(f.watcher.FetchTry(t.Context(), "main"))))
			assert.Equal(t, "a try of main itself runs all", slices.Equal(runs(ofMain.RepoState, snapshot.Files[f.Head()]), []types.TaskName{"server", "site"}), true)
		})
	}
}
