package service

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// gatedTest fails where there is a file "bad", and where "left" and "right" meet. With a file "slow" it waits to be
// released. It notes each commit at which it passes.
const gatedTest = `{command: '[ ! -e slow ] || ` + held + `; [ ! -e bad ] && ! { [ -e left ] && [ -e right ]; } && echo $SCHEDULER_REVISION >>$SHARED/passed'}`

const gatedTasks = "tasks: {test: " + gatedTest + "}"

// gatedSite is a site whose repository is bare, and has a merge queue for main.
type gatedSite struct {
	*site
	// work is where the test makes its commits.
	work *gittest.Repo
}

// newGatedSite does not start the service. When the test ends, it checks that the task "test" had passed at each
// commit that the service pushed.
func newGatedSite(t *testing.T, queue, tasks string) *gatedSite {
	g := &gatedSite{site: newSite(t)}
	g.work, g.Repo = g.Repo, gittest.New(t, "--bare")
	g.repo = "branches: [main], queue: " + queue
	g.Write(files{"hooks/post-receive": fmt.Sprintf("#!/bin/sh\nread old new ref; grep -q $new %[1]s/passed || new=untested; echo $new >>%[1]s/pushed", g.dir)})
	g.work.Commit("first", files{"tasks.yaml": g.withFolder(tasks), "notes": "first\n"})
	g.publish("main")
	t.Cleanup(func() {
		assert.Equal(t, "an untested commit was pushed", slices.Contains(g.lines("pushed"), "untested"), false)
	})
	return g
}

func (g *gatedSite) withFolder(text string) string { return strings.ReplaceAll(text, "$SHARED", g.dir) }

func (g *gatedSite) lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(g.dir, name)) // a file that is missing has no lines
	return strings.Fields(string(text))
}

// publish sets a branch, or any ref, to the working copy's commit. It fetches, so that no hook takes it for the service.
func (g *gatedSite) publish(name string) {
	if !strings.HasPrefix(name, "refs/") {
		name = "refs/heads/" + name
	}
	g.Git("fetch", "-q", "--update-head-ok", g.work.Dir, "+HEAD:"+name)
}

// change sets a branch to some new commits on top of another.
func (g *gatedSite) change(name, onto string, commits ...files) (head types.CommitID) {
	g.work.Git("fetch", "-q", g.Dir, onto)
	g.work.Git("checkout", "-q", "--detach", "FETCH_HEAD")
	for i, changed := range commits {
		head = g.work.Commit(fmt.Sprint("Part ", i+1, " of ", name), changed)
	}
	g.publish(name)
	return head
}

func (g *gatedSite) requests() *loop.Requests { return g.service.builder.requests }

func (g *gatedSite) request(ref string) loop.LandRequest {
	return loop.LandRequest{Repo: types.Repo(g.Dir), Ref: ref, By: "me"}
}

func (g *gatedSite) land(refs ...string) {
	for _, ref := range refs {
		assert.Must(g.requests().Land(g.ctx, g.request(ref)))
	}
}

// queueUp queues a change of one commit on top of main.
func (g *gatedSite) queueUp(name string, changed files) {
	g.change(name, "main", changed)
	g.land(name)
}

func (g *gatedSite) setPaused(paused bool) {
	assert.Equal(g.t, "pausing", g.requests().SetQueuePaused(g.ctx, "me", types.Repo(g.Dir), "", paused, ""), nil)
}

// entry returns the newest entry of a ref. Only that of a waiting one has more than its Entry.
func (g *gatedSite) entry(name string) (found loop.WaitingEntry) {
	for _, view := range assert.Must(g.requests().Queues(g.ctx)) {
		all := slices.Clone(view.Waiting)
		for _, e := range view.Ended {
			all = append(all, loop.WaitingEntry{Position: mergequeue.Position{Entry: e}})
		}
		if i := slices.IndexFunc(all, func(e loop.WaitingEntry) bool { return mergequeue.ShortRef(e.Ref) == name }); i >= 0 {
			return all[i]
		}
	}
	return found
}

// awaitEnd waits until a change has left the queue, and checks how.
func (g *gatedSite) awaitEnd(name string, want mergequeue.State, inReason ...string) mergequeue.Entry {
	g.t.Helper()
	g.awaitEntry(name, "leaves the queue", func(e loop.WaitingEntry) bool { return e.State != mergequeue.Waiting })
	e := g.entry(name).Entry
	assert.Equal(g.t, fmt.Sprintf("the state of %s (%s)", name, e.Reason), e.State, want)
	contains(g.t, e.Reason, inReason...)
	return e
}

func (g *gatedSite) awaitWait(name, words string) loop.WaitingEntry {
	g.t.Helper()
	return g.awaitEntry(name, "waits for "+words, func(e loop.WaitingEntry) bool { return strings.Contains(e.WaitsFor, words) })
}

// awaitPassed waits until a change in a paused queue could land.
func (g *gatedSite) awaitPassed(name string) loop.WaitingEntry {
	g.t.Helper()
	return g.awaitEntry(name, "has passed", func(e loop.WaitingEntry) bool { return e.Wait.Kind == mergequeue.WaitPassed })
}

func (g *gatedSite) awaitEntry(name, what string, happened func(loop.WaitingEntry) bool) (last loop.WaitingEntry) {
	g.t.Helper()
	done := false
	defer func() {
		if !done {
			g.t.Logf("%s is %s: %s%s", name, last.State, last.Reason, last.WaitsFor)
		}
	}()
	g.eventually(name+" "+what, func() bool {
		last = g.entry(name)
		return happened(last)
	})
	done = true
	return last
}

// expectFiles compares the files of main, apart from those of its first commit.
func (g *gatedSite) expectFiles(want ...string) {
	g.t.Helper()
	names := strings.Fields(g.Git("ls-tree", "--name-only", "main"))
	assert.Equal(g.t, "the files of main", slices.DeleteFunc(names, func(name string) bool { return name == "notes" || name == "tasks.yaml" }), want)
}

// history lists the subjects along the first parents of main, oldest first, without that of its first commit.
func (g *gatedSite) history() []string {
	return strings.Split(g.Git("log", "--first-parent", "--reverse", "--format=%s", "main"), "\n")[1:]
}

// restartWithoutMirror starts a service that has only the store, as an instance does that takes over.
func (g *gatedSite) restartWithoutMirror() {
	mirror := g.service.Dir.Mirror("app", g.Dir)
	g.stop()
	assert.Equal(g.t, "moving the mirror away", os.Rename(mirror, filepath.Join(g.t.TempDir(), "mirror")), nil)
	g.start()
}
