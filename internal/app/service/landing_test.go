package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// These tests take the merge queue through what goes wrong in queues, with real git.

func TestEachMethodLandsAStackOfChangesOnce(t *testing.T) {
	for method, want := range map[string][]string{
		"merge":  {"Merge inner: Part 1 of inner", "Merge outer: The outer one"},
		"squash": {"Part 1 of inner", "Part 1 of outer"},
		"rebase": {"Part 1 of inner", "Part 2 of inner", "Part 1 of outer"},
	} {
		for _, together := range []bool{true, false} {
			t.Run(fmt.Sprint(method, " together=", together), func(t *testing.T) {
				g := newGatedSite(t, "{method: "+method+"}", gatedTasks)
				g.change("inner", "main", files{"notes": "second\n"}, files{"a": ""})
				g.change("outer", "inner", files{"notes": "third\n"})
				g.start()
				g.setPaused(together)
				g.land("inner")
				if !together {
					g.awaitEnd("inner", mergequeue.Landed)
				}
				request := g.request("outer")
				request.Title = "The outer\none"
				assert.Must(g.requests().Land(g.ctx, request))
				g.awaitEntry("outer", "is merged", func(e loop.WaitingEntry) bool { return e.Commit != "" || e.State != mergequeue.Waiting })
				g.setPaused(false)
				landed := g.awaitEnd("outer", mergequeue.Landed)
				assert.Equal(t, "main", g.Git("rev-parse", "main"), string(landed.LandedAs))
				assert.Equal(t, "what main has", g.Git("show", "main:notes"), "third")
				assert.Equal(t, "the author", g.Git("log", "-1", "--format=%an", "main"), "Test Author")

				g.land("inner")
				g.awaitEnd("inner", mergequeue.Landed, "is already part of main")
				assert.Equal(t, "the history", g.history(), want)
			})
		}
	}
}

func TestResultsCarryOverToTheTarget(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.start().awaitVerdict("pass")
	g.queueUp("a", files{"a": ""})
	landed := string(g.awaitEnd("a", mergequeue.Landed).LandedAs)
	g.eventually("the new head has passed", func() bool { return g.head().Commit.Id == landed && g.head().Verdict == "pass" })
	g.awaitIdle()
	assert.Equal(t, "runs at the landed commit", strings.Count(strings.Join(g.lines("passed"), " "), landed), 1)
}

func TestTwoChangesThatPassAloneAndFailTogether(t *testing.T) {
	g := newGatedSite(t, "true", `tasks: {test: {reports: [stdout], command: 'echo 1..1; if [ -e left ] && [ -e right ]; then echo not ok 1 - meet; exit 1; fi; echo ok 1 - meet; echo $SCHEDULER_REVISION >>$SHARED/passed'}}`)
	g.change("left", "main", files{"left": ""})
	g.change("right", "main", files{"right": ""})
	g.start()
	g.land("left", "right")
	g.awaitEnd("left", mergequeue.Landed)
	failure := g.awaitEnd("right", mergequeue.Rejected, "meet", "left").Failure
	assert.Equal(t, "what it clashes with", failure.ClashesWith, []types.Ref{"refs/heads/left"})
	assert.Equal(t, "the failing test", failure.Tests, []types.TestName{"meet"})
	contains(t, g.log(string(failure.Attempt)), "not ok 1")
	g.expectFiles("left")
}

func TestOneBadChangeInEveryBatchIsRejectedAndAnnounced(t *testing.T) {
	g, r := newGatedSite(t, "true", gatedTasks), newReceiver(t)
	gittest.WriteFiles(t, g.dir, files{"secret": "whsec_c2VjcmV0\n"})
	g.more = fmt.Sprintf("worker: {slots: 1}\npublic_url: http://localhost:1\nwebhooks: [{url: %q, secret: {file: secret}}]", r.URL+"/hook")
	for _, name := range []string{"a", "bad", "c", "d"} {
		g.change(name, "main", files{name: ""})
	}
	g.change("outer", "bad", files{"outer": ""})
	g.start()
	g.land("a", "bad", "c", "outer", "d")
	g.awaitEnd("d", mergequeue.Landed)
	g.awaitEnd("bad", mergequeue.Rejected, "breaks test")
	g.awaitEnd("outer", mergequeue.Rejected, "it contains bad, which was rejected")
	g.expectFiles("a", "c", "d")

	var events []string
	g.eventually("all are announced", func() bool {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		events = slices.Sorted(slices.Values(r.events))
		return len(events) >= 5
	})
	for i, want := range []string{"landed: a (Part 1 of a) has landed on main as", "landed: c", "landed: d", "rejected: bad (Part 1 of bad) cannot land on main: it breaks", "rejected: outer"} {
		contains(t, events[i], "change."+want)
	}
}

func TestConflicts(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	for _, name := range []string{"a", "b", "c"} {
		g.change(name, "main", files{"shared": name})
	}
	g.change("old", "main", files{"notes": "old\n"})
	g.change("main", "main", files{"notes": "new\n"})
	g.start()
	g.setPaused(true)
	g.land("a", "b", "c", "old")
	assert.Equal(t, "the files", g.awaitEnd("old", mergequeue.Rejected, `conflicts with main in "notes"`).Conflicts, []string{"notes"})
	g.awaitWait("c", "it conflicts with a ahead of it in shared")

	assert.Must(g.requests().RemoveEntry(g.ctx, "me", g.entry("a").ID, ""))
	g.awaitEnd("a", mergequeue.Removed, "taken out by me")
	g.awaitWait("c", "it conflicts with b ahead of it")
	g.setPaused(false)
	g.awaitEnd("b", mergequeue.Landed)
	g.awaitEnd("c", mergequeue.Rejected, `conflicts with main in "shared"`)
}

func TestOnlyTheCommitThatWasQueuedLands(t *testing.T) {
	// Without polls, only the check just before the push can notice.
	for _, poll := range []string{"1s", "1h"} {
		t.Run("polling every "+poll, func(t *testing.T) {
			g := newGatedSite(t, "true", gatedTasks)
			g.poll = poll
			g.start()
			g.setPaused(true)
			for _, name := range []string{"moves", "goes", "stays"} {
				g.queueUp(name, files{name: ""})
			}
			g.awaitPassed("stays")
			approved := g.entry("moves").Head
			g.change("moves", "moves", files{"more": ""})
			g.Git("branch", "-D", "goes")
			g.setPaused(poll == "1s")
			g.awaitEnd("moves", mergequeue.Removed, "moved to")
			g.awaitEnd("goes", mergequeue.Removed, "was deleted")
			g.setPaused(false)
			g.awaitEnd("stays", mergequeue.Landed)
			g.expectFiles("stays")

			request := g.request("moves")
			request.Head = approved
			contains(t, refusal(g.requests().Land(g.ctx, request)), "and not at "+approved.Short())
		})
	}
}

func TestNothingIsOverwrittenWhenTheTargetMovesOrIsRewound(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	first := g.Git("rev-parse", "main")
	g.change("a", "main", files{"a": ""})
	g.change("b", "main", files{"b": ""})
	g.start()
	g.setPaused(true)
	g.land("a")
	g.awaitPassed("a")
	g.change("main", "main", files{"direct": ""})
	g.setPaused(false)
	g.awaitEnd("a", mergequeue.Landed)
	g.expectFiles("a", "direct")

	g.setPaused(true)
	g.land("b")
	g.awaitPassed("b")
	g.Git("update-ref", "refs/heads/main", first)
	g.setPaused(false)
	g.awaitEnd("b", mergequeue.Landed)
	g.expectFiles("b")

	g.eventually("the service has seen it", func() bool { return g.head().Commit.Id == g.Git("rev-parse", "main") })
	g.Git("update-ref", "refs/heads/main", first)
	g.land("b")
	g.awaitEnd("b", mergequeue.Landed)
	g.expectFiles("b")
}

func TestAChangeCannotDropOrBreakARequiredJob(t *testing.T) {
	g := newGatedSite(t, "true", "tasks: {lint: {command: 'true'}, test: "+gatedTest+"}")
	g.start()
	g.queueUp("drops", files{"bad": "", "tasks.yaml": "tasks: {lint: {command: 'true'}}"})
	g.queueUp("breaks", files{"tasks.yaml": "tasks: {lint: {comand: 'true'}}"})
	g.queueUp("deletes", files{"tasks.yaml": gittest.Deleted})
	g.queueUp("good", files{"good": ""})
	g.awaitEnd("drops", mergequeue.Rejected, "test")
	g.awaitEnd("breaks", mergequeue.Rejected, "comand")
	g.awaitEnd("deletes", mergequeue.Rejected, "no tasks file")
	g.awaitEnd("good", mergequeue.Landed)
	g.expectFiles("good")
}

func TestAChangeThatIsQueuedBehindOneThatContainsItLandsWithThat(t *testing.T) {
	g := newGatedSite(t, "{method: squash}", gatedTasks)
	g.change("inner", "main", files{"notes": "second\n"})
	g.change("outer", "inner", files{"notes": "third\n"})
	g.start()
	g.setPaused(true)
	g.land("outer", "inner")
	g.awaitWait("inner", "it is a part of outer")
	g.setPaused(false)
	g.awaitEnd("inner", mergequeue.Landed, "as a part of outer")
	assert.Equal(t, "commits", len(g.history()), 1)
}

func TestAChangeThatTheHostRefusesIsRejectedIfItTakesOthers(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.Write(files{"hooks/pre-receive": "#!/bin/sh\nread old new ref; ! git cat-file -e $new:large 2>/dev/null || { echo the file is too large; exit 1; }"})
	g.start()
	g.setPaused(true)
	g.queueUp("large", files{"large": ""})
	g.queueUp("small", files{"small": ""})
	g.setPaused(false)
	g.awaitEnd("small", mergequeue.Landed)
	g.awaitEnd("large", mergequeue.Rejected, "the file is too large")
	g.expectFiles("small")
}

func TestChangesWaitWhileTheHostTakesNone(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.Write(files{"hooks/pre-receive": g.withFolder("#!/bin/sh\necho no >>$SHARED/refused; echo you may not push; exit 1")})
	g.start()
	g.queueUp("a", files{"a": ""})
	g.queueUp("b", files{"b": ""})
	g.eventually("a is set aside, and b is refused too", func() bool { return len(g.lines("refused")) >= 5 })
	g.awaitWait("a", "you may not push")
	g.awaitWait("b", "you may not push")
	g.Write(files{"hooks/pre-receive": gittest.Deleted})
	g.awaitEnd("a", mergequeue.Landed)
	g.awaitEnd("b", mergequeue.Landed)
}

func TestAQueueWaitsForARequiredJobThatCannotRun(t *testing.T) {
	t.Run("it has no machine", func(t *testing.T) {
		g := newGatedSite(t, "true", `tasks: {gpu: {command: 'true', dimensions: ["gpu:none"]}, test: `+gatedTest+"}")
		g.start()
		g.queueUp("a", files{"a": ""})
		e := g.awaitWait("a", "machine")
		assert.Equal(t, "the task", e.Wait.Task, "gpu")
		g.awaitIdle()
		assert.Equal(t, "pushes", g.lines("pushed"), nil)
	})
	t.Run("a rule skips it", func(t *testing.T) {
		g := newGatedSite(t, "true", gatedTasks)
		g.start()
		assert.Must(g.requests().AddSkipRule(g.ctx, types.SkipRule{Name: "rest", TaskPatterns: []string{"test"}}))
		g.queueUp("a", files{"a": ""})
		g.awaitWait("a", "rest")
		assert.Equal(t, "deleting the rule", g.requests().DeleteSkipRule(g.ctx, "me", "rest"), nil)
		g.awaitEnd("a", mergequeue.Landed)
	})
	t.Run("its dependency fails", func(t *testing.T) {
		g := newGatedSite(t, "{jobs: [test]}", `
tasks: {build: {command: '[ ! -e bad ]'}, test: {command: 'echo $SCHEDULER_REVISION >>$SHARED/passed', dependencies: [build]}}
jobs: {test: {tasks: [test]}}`)
		g.start()
		g.queueUp("bad", files{"bad": ""})
		assert.Equal(t, "the task", g.awaitEnd("bad", mergequeue.Rejected).Failure.Task, "build")
		g.expectFiles()
	})
}

func TestChangesWaitForTheOneThatMendsTheirTarget(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.change("main", "main", files{"bad": ""})
	g.start()
	g.queueUp("a", files{"a": ""})
	g.awaitEntry("a", "waits for its target", func(e loop.WaitingEntry) bool { return e.Wait.Kind == mergequeue.WaitTargetFails })
	g.queueUp("mends", files{"bad": gittest.Deleted})
	g.awaitEnd("mends", mergequeue.Landed)
	g.awaitEnd("a", mergequeue.Landed)
}

func TestTheQueueKeepsItsEntriesWhileTheRemoteIsAway(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.start()
	g.setPaused(true)
	g.queueUp("a", files{"a": ""})
	g.awaitPassed("a")
	assert.Equal(t, "moving the remote away", os.Rename(g.Dir, g.Dir+".away"), nil)
	g.setPaused(false)
	g.awaitWait("a", "cannot reach the remote")
	_, err := g.requests().Land(g.ctx, g.request("a"))
	assert.Equal(t, "whether a request may be repeated", errors.Is(err, loop.ErrUnavailable), true)
	assert.Equal(t, "moving it back", os.Rename(g.Dir+".away", g.Dir), nil)
	g.awaitEnd("a", mergequeue.Landed)
}

func TestAnUrgentChangeGoesFirstAndStopsTheRunsThatItOutdates(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.start()
	g.queueUp("slow", files{"slow": ""})
	outdated := g.awaitEntry("slow", "is merged", func(e loop.WaitingEntry) bool { return e.Commit != "" }).Commit
	g.eventually("its task runs", func() bool { return g.entry("slow").Wait.Running > 0 })
	g.change("fix", "main", files{"fix": ""})
	request := g.request("fix")
	request.Priority = mergequeue.Urgent
	assert.Must(g.requests().Land(g.ctx, request))
	g.awaitEnd("fix", mergequeue.Landed)
	g.eventually("the outdated run is canceled", func() bool {
		tasks := assert.Must(g.service.DB.Tasks(g.ctx, db.TaskQuery{Repo: request.Repo, Commits: []types.CommitID{outdated}, WithDiscarded: true}))
		return len(tasks) == 1 && tasks[0].Reason == types.ReasonCanceled
	})
	g.release()
	g.awaitEnd("slow", mergequeue.Landed)
	assert.Equal(t, "the history", g.history(), []string{"Merge fix: Part 1 of fix", "Merge slow: Part 1 of slow"})
}

func TestEachTargetHasAQueueOfItsOwn(t *testing.T) {
	g := newGatedSite(t, "{branches: [main, release]}", gatedTasks)
	g.work.Time = time.Now().AddDate(-1, 0, 0)
	g.change("release", "main", files{"old": ""})
	g.work.Time = time.Time{}
	g.change("fix", "release", files{"fix": ""})
	g.start()
	g.setPaused(true)
	g.queueUp("a", files{"a": ""})
	request := g.request("fix")
	request.Into = "release"
	assert.Must(g.requests().Land(g.ctx, request))
	assert.Equal(t, "release", string(g.awaitEnd("fix", mergequeue.Landed).LandedAs), g.Git("rev-parse", "release"))
	g.awaitWait("a", "paused")
	g.expectFiles()

	request.Into = "other"
	contains(t, refusal(g.requests().Land(g.ctx, request)), "these have one: main, release")
	contains(t, refusal(g.requests().Land(g.ctx, g.request("main"))), "is the branch that changes land on")
	contains(t, refusal(g.requests().Land(g.ctx, g.request("none"))), `has no ref "none"`)
}

func TestAStrangersChangeGetsNoSecretsInTheQueue(t *testing.T) {
	g := newGatedSite(t, "true", `tasks: {test: {secrets: [KEY], command: 'echo $SCHEDULER_REVISION >>$SHARED/passed; echo $SCHEDULER_REVISION=$KEY >>$SHARED/keys'}}`)
	gittest.WriteFiles(t, g.dir, files{"key": "sesame"})
	g.repo += ", try_refs: [refs/heads/forks/*]"
	g.pools = "{default: {allow_try: true, secrets: {KEY: {file: key}}}}"
	g.start()
	g.setPaused(true)
	changes := []struct{ ref, key string }{{"ours", "sesame"}, {"refs/pull/7/head", ""}, {"forks/x", ""}, {"behind", "sesame"}}
	for _, c := range changes {
		g.queueUp(c.ref, files{strings.ReplaceAll(c.ref, "/", "-"): ""})
	}
	g.awaitWait("behind", "trusted and untrusted changes are not tested together")
	g.setPaused(false)
	for _, c := range changes {
		assert.Equal(t, c.ref+" is untrusted", g.awaitEnd(c.ref, mergequeue.Landed).Untrusted, strings.Contains(c.ref, "/"))
	}
	// The two untrusted changes may have been tested together, at the later one.
	for _, c := range slices.Delete(changes, 1, 2) {
		commit := string(g.awaitEnd(c.ref, mergequeue.Landed).LandedAs)
		first := slices.IndexFunc(g.lines("keys"), func(line string) bool { return strings.HasPrefix(line, commit) })
		assert.Equal(t, "the first run of "+c.ref, g.lines("keys")[first], commit+"="+c.key)
	}
}

func TestARevertLandsThoughTheMirrorIsLost(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	culprit := g.change("main", "main", files{"bad": ""})
	g.change("main", "main", files{"later": ""})
	g.start()
	g.setPaused(true)
	request := loop.LandRequest{Repo: types.Repo(g.Dir), Revert: &mergequeue.Revert{Commit: culprit, Reason: "It broke test."}, By: "me"}
	queued := assert.Must(g.requests().Land(g.ctx, request))
	request.Revert.Time = time.Now().Add(time.Minute)
	assert.Equal(t, "the entry of a second request", assert.Must(g.requests().Land(g.ctx, request)).ID, queued.ID)
	g.restartWithoutMirror()
	g.setPaused(false)
	g.awaitEnd(string(queued.Ref), mergequeue.Landed)
	g.expectFiles("later")
	assert.Equal(t, "the subject", g.history()[2], `Revert "Part 1 of main"`)
}

func TestARestartMakesTheSameCommitsAndRunsNothingAgain(t *testing.T) {
	for _, method := range []string{"merge", "squash", "rebase"} {
		t.Run(method, func(t *testing.T) {
			g := newGatedSite(t, "{method: "+method+"}", gatedTasks)
			g.start()
			g.setPaused(true)
			g.queueUp("a", files{"a": ""})
			g.queueUp("b", files{"b": ""})
			tested := g.awaitPassed("b").Commit
			g.restartWithoutMirror()
			g.awaitWait("b", "paused")
			g.setPaused(false)
			assert.Equal(t, "what has landed", g.awaitEnd("b", mergequeue.Landed).LandedAs, tested)
			assert.Equal(t, "runs there", strings.Count(strings.Join(g.lines("passed"), " "), string(tested)), 1)
			g.stop()
			g.start()
			g.awaitEnd("a", mergequeue.Landed)
		})
	}
}

func TestASweepAndACopyKeepWhatWaitsInAQueue(t *testing.T) {
	g := newGatedSite(t, "true", gatedTasks)
	g.more += "\nretention: {records: {age: 1ms}, interval: 1h}"
	g.start()
	g.queueUp("a", files{"a": ""})
	g.awaitEnd("a", mergequeue.Landed)
	g.setPaused(true)
	g.queueUp("b", files{"b": ""})
	tested := g.awaitPassed("b").Commit
	g.awaitIdle()
	records := assert.Must(db.Collections(g.service.DB))
	assert.Equal(t, "marking the time", records.WriteRecords(g.ctx, db.Batch{}, []db.Record{{Collection: "marks", Key: "now", Time: time.Now()}}), nil)
	g.eventually("a sweep reaches the present", func() bool {
		assert.Equal(t, "sweeping", g.service.current.Load().sweeper.Sweep(g.ctx), nil)
		return len(assert.Must(records.GetRecords(g.ctx, "marks", "now"))) == 0
	})

	copied := filepath.Join(t.TempDir(), "scheduler.db")
	to := assert.Must(sqlite.Open(g.ctx, copied))
	assert.Must(storecopy.Copy(g.ctx, g.service.DB, "the first", to))
	assert.Equal(t, "closing the copy", to.Close(), nil)
	g.stop()
	assert.Equal(t, "replacing the data", errors.Join(os.RemoveAll(filepath.Join(g.dir, "data")), os.Rename(filepath.Dir(copied), filepath.Join(g.dir, "data"))), nil)
	g.start()
	assert.Equal(t, "the entry that had ended", g.entry("a").ID, "")
	g.awaitWait("b", "paused")
	g.setPaused(false)
	assert.Equal(t, "what has landed", g.awaitEnd("b", mergequeue.Landed).LandedAs, tested)
	assert.Equal(t, "runs there", strings.Count(strings.Join(g.lines("passed"), " "), string(tested)), 1)
}

func TestAReloadKeepsAQueuesRunsOrRemovesItsEntries(t *testing.T) {
	g := newGatedSite(t, "{branches: [main, release]}", gatedTasks)
	g.change("release", "main", files{"old": ""})
	g.start()
	g.queueUp("slow", files{"slow": ""})
	g.change("other", "release", files{"slow": "too"})
	request := g.request("other")
	request.Into = "release"
	assert.Must(g.requests().Land(g.ctx, request))
	commit := g.awaitEntry("slow", "runs", func(e loop.WaitingEntry) bool { return e.Wait.Running > 0 }).Commit

	g.repo = "branches: [main], queue: {method: squash}"
	g.reload()
	g.release()
	assert.Equal(t, "what has landed", g.awaitEnd("slow", mergequeue.Landed).LandedAs, commit)
	assert.Equal(t, "attempts", len(assert.Must(g.service.DB.Tasks(g.ctx, db.TaskQuery{Repo: request.Repo, Commits: []types.CommitID{commit}, WithDiscarded: true}))), 1)
	g.repo = "branches: [main], queue: {branches: [main, release]}"
	g.reload()
	g.awaitEnd("other", mergequeue.Removed, "no queue for its branch")
}
