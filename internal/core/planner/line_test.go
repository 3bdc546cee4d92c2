package planner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

func TestOneRunAtTheTipLandsAllChangesAndNothingRunsAgain(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	s.enqueue("x", "y", "z")
	expect(t, "runs", changesOf(s.settle(3)), "a@x+y+z b@x+y+z c@x+y+z")
	s.expectQueue("x y z", "")
	expect(t, "status", s.status("a", s.head), types.JobSuccess)
	last := s.attempts[len(s.attempts)-1]
	expect(t, "blamelist", last.Blamelist, []types.CommitID{"c1+x", "c1+x+y", "c1+x+y+z"})
	expect(t, "record", last.Queue, types.QueueRun{Branch: mainTarget.Branch})
	s.restart()
	expect(t, "runs after a restart", changesOf(s.settle(3)), "")
}

func TestABusyQueueFinishesTheCommitThatHasBegun(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	var runs []*types.Task
	for _, name := range []string{"u", "v", "w", "x"} {
		s.enqueue(name)
		runs = append(runs, s.step(1)...)
	}
	expect(t, "runs", changesOf(runs), "a@u b@u c@u a@u+v+w+x")
	s.expectQueue("u", "")
}

func TestSpareMachinesTestNewerAndThenEarlierCommits(t *testing.T) {
	s := newLine(t, `tasks: {a: {command: x}}`, 1)
	s.enqueue("v", "w", "x")
	expect(t, "first", changesOf(s.start(1)), "a@v+w+x")
	s.enqueue("y")
	s.advance()
	s.expectWaits(
		"v testing: it is tested together with the changes up to x: of 1 required tasks, 0 passed, 1 running and 0 still to start",
		"w testing: it is tested together with the changes up to x: of 1 required tasks, 0 passed, 1 running and 0 still to start",
		"x testing: of 1 required tasks, 0 passed, 1 running and 0 still to start",
		"y testing: of 1 required tasks, 0 passed, 0 running and 1 still to start",
	)
	expect(t, "then", changesOf(s.start(9)), "a@v+w+x+y a@v a@v+w")
}

func TestTheQueueSharesMachinesWithOtherWork(t *testing.T) {
	s := newLine(t, `tasks: {a: {command: x, matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}}}`, 1)
	name := s.file.Jobs[0].Name
	s.ask(types.JobTry, name, "c1")
	s.now = s.now.Add(2 * time.Hour)
	s.ask(types.JobTry, name, "c1")
	s.pushDirectly()
	s.enqueue("x")
	s.advance()
	expect(t, "backlog", s.Backlogs()["p"].Tasks, 2+12+12)
	var purposes string
	for range 15 {
		purposes += string(s.step(1)[0].Purpose[0])
	}
	// The try job that has waited for hours comes first, and the new head gets its turn after ten starts.
	expect(t, "requests, queue and cover", purposes, "rqqqqqqqqqcqqqr")
}

func TestTheBadChangeIsFoundWithTheFailingTaskAlone(t *testing.T) {
	for _, commits := range []int{1, 60} {
		for _, machineCount := range []int{1, 3, 20} {
			s := newLine(t, threeTasks, commits)
			s.breaks("b", "bad")
			s.enqueue("u", "v", "w", "bad", "x", "y", "z")
			runs := s.settle(machineCount)
			s.expectQueue("u v w x y z", "bad")
			if others := len(runs) - countRuns(runs, ofTask("b")); machineCount == 1 && others > 3 {
				t.Errorf("%d runs of the other tasks: %s", others, changesOf(runs))
			}
			failure := s.entry("bad").Failure
			shown := s.attempts[slices.IndexFunc(s.attempts, func(a *types.Task) bool { return a.ID == failure.Attempt })]
			if failure.Task != "b" || failure.Confidence < 0.999 || len(failure.ClashesWith) > 0 || !shown.Failed() || !strings.HasSuffix(string(shown.Commit), "+bad") {
				t.Errorf("the failure is %+v, at %s", failure, shown.Commit)
			}
			s.expectCulprits()
			expect(t, "flakes", s.Flakes(), nil)
		}
	}
}

func TestAChangeThatBreaksManyTasksIsFoundWithOne(t *testing.T) {
	s := newLine(t, threeTasks, 60)
	s.failWhere(func(t *types.Task) bool { return has(t, "bad") })
	s.enqueue("bad", "x")
	runs := s.settle(3)
	s.expectQueue("x", "bad")
	expect(t, "runs of c", countRuns(runs, ofTask("c")), 2)
}

func TestTheSecondOfTwoClashingChangesIsRejectedAndNamesTheFirst(t *testing.T) {
	for _, machineCount := range []int{1, 4, 30} {
		s := newLine(t, threeTasks, 20)
		s.breaks("b", "one", "two")
		s.enqueue("u", "one", "v", "w", "two", "x")
		s.settle(machineCount)
		s.expectQueue("u one v w x", "two")
		expect(t, "clash", s.entry("two").Failure.ClashesWith, []types.Ref{"one"})
		if reason := s.entry("two").Reason; !strings.HasSuffix(reason, "it clashes with one, without which it passes") {
			t.Error(reason)
		}
	}
}

func TestAChangeIsNotRejectedForClashingWithOneThatNeverLands(t *testing.T) {
	for _, machineCount := range []int{1, 2, 30} {
		s := newLine(t, threeTasks, 60)
		s.breaks("a", "bad", "good")
		s.breaks("c", "bad")
		s.enqueue("bad", "good")
		s.settle(machineCount)
		s.expectQueue("good", "bad")
	}
}

// failTimes makes the next runs of a task end as a pattern says, in which F is a failure.
func (s *lineFixture) failTimes(name types.TaskName, change, pattern string) {
	s.failWhere(func(t *types.Task) bool {
		if t.Name != name || !has(t, change) || pattern == "" {
			return false
		}
		next := pattern[0]
		pattern = pattern[1:]
		return next == 'F'
	})
}

func TestAFlakeRejectsNobody(t *testing.T) {
	for _, commits := range []int{1, 60} {
		for _, pattern := range []string{"F", "FF", "F.F", "FF.F"} {
			s := newLine(t, threeTasks, commits)
			s.failTimes("b", "x", pattern)
			s.enqueue("x")
			s.settle(2)
			s.expectQueue("x", "")
			s.expectCulprits()
			expect(t, "status", s.status("b", s.head), types.JobSuccess)
			expect(t, "flakes", s.Flakes(), []Flake{{Repo: testRepo, Task: "b", Commit: s.head}})
		}
	}
}

func TestALuckyPassDoesNotLandABreak(t *testing.T) {
	for _, changes := range [][]string{{"bad"}, {"bad", "x", "y"}} {
		for failures := 2; failures < 6; failures++ {
			s := newLine(t, threeTasks, 3)
			s.failTimes("b", "bad", strings.Repeat("F", failures)+"."+strings.Repeat("F", 500))
			s.enqueue(changes...)
			s.settle(1)
			s.expectQueue(strings.Join(changes[1:], " "), "bad")
		}
	}
}

func TestAReusedPassIsNoRepeat(t *testing.T) {
	s := newLine(t, `tasks: {b: {command: x, idempotent: true}}`, 3)
	s.failTimes("b", "bad", "FF."+strings.Repeat("F", 100))
	var success *types.Task
	s.report = func(t *types.Task) Report {
		if success != nil && has(t, "bad") && !t.Rechecks {
			return Report{TaskResult: passed, ReusedFrom: success.ID}
		}
		result := s.outcome(t)
		if has(t, "bad") && result.Status == types.TaskSuccess {
			success = t
		}
		return Report{TaskResult: result}
	}
	s.enqueue("bad")
	s.settle(1)
	s.expectQueue("", "bad")
}

func TestReusedPassesDoNotMakeATaskLookSteady(t *testing.T) {
	s := newLine(t, `tasks: {b: {command: x, idempotent: true}}`, 1)
	s.report = func(*types.Task) Report { return Report{TaskResult: passed, ReusedFrom: s.attempts[0].ID} }
	for range 60 {
		s.pushDirectly()
		s.settle(1)
	}
	s.report = nil
	s.failTimes("b", "x", "FFFF")
	s.enqueue("x")
	s.settle(1)
	s.expectQueue("x", "")
}

func TestAnOutageRejectsNobody(t *testing.T) {
	for _, flakeFirst := range []bool{false, true} {
		s := newLine(t, threeTasks, 60)
		isDown := !flakeFirst
		s.failWhere(func(t *types.Task) bool { return isDown && t.Name == "a" })
		s.enqueue("x")
		if flakeFirst {
			s.failTimes("a", "x", "F")
			s.step(1)
			s.step(1)
			isDown = true
		}
		s.enqueue("y")
		s.settle(3)
		s.wait(time.Hour, 3)
		s.expectQueue("", "")
		const reason = " outage: a has an outage: it fails even at commits where it had passed, so no change is to blame"
		s.expectWaits("x"+reason, "y"+reason)
		isDown = false
		s.wait(time.Hour, 3)
		s.expectQueue("x y", "")
		s.expectCulprits()
	}
}

func TestOnlyAMendLandsOnAFailingTarget(t *testing.T) {
	s := newLine(t, threeTasks, 20)
	s.failWhere(func(t *types.Task) bool { return t.Name == "b" && number(t) == 21 && !has(t, "mend") })
	s.breaks("c", "bad")
	s.pushDirectly()
	s.enqueue("x")
	s.settle(3)
	s.expectWaits("x target_fails: b fails on main itself, so only a change that mends it can land")
	if runs := s.wait(time.Hour, 3); len(runs) > 2 {
		t.Errorf("an hour later it runs %s", changesOf(runs))
	}
	// A bad change must not stand in the way of the mend.
	s.enqueue("bad", "mend", "y")
	s.settle(3)
	s.expectQueue("x mend y", "bad")
}

func TestABreakThatIsMendedInTheSamePushNeverShowsOnTheTarget(t *testing.T) {
	s := newLine(t, threeTasks, 20)
	s.failWhere(func(t *types.Task) bool { return t.Name == "b" && has(t, "half") && !has(t, "rest") })
	s.enqueue("half", "rest")
	s.settle(20)
	s.expectQueue("half rest", "")
	s.expectCulprits()
	expect(t, "suspects", s.Suspects(), nil)
	expect(t, "status", s.status("b", "c20+half"), types.JobInProgress)
}

// useSuite makes the task "test" report on the tests A and B, of which B fails as a function says.
func (s *lineFixture) useSuite(fails func(*types.Task) bool) {
	s.report = func(t *types.Task) Report {
		report := Report{TaskResult: passed, Tests: &types.TestSummary{Results: types.Fingerprint(t.ID)}}
		tests := []testresult.Test{{Name: "A", Status: testresult.Passed, Selector: "A"}, {Name: "B", Status: testresult.Passed, Selector: "B"}}
		if fails(t) {
			report.TaskResult, tests[1].Status = failed, testresult.Failed
		}
		if t.IsPartial() {
			tests = tests[1:]
		}
		report.TestResults = testresult.SetOf(tests...)
		return report
	}
}

const suiteTask = `tasks: {test: {command: x, reports: [report.xml], rerun: "y <(TESTS)"}}`

func TestTheSearchRunsOnlyTheFailingTests(t *testing.T) {
	for name, fails := range map[string]func(*types.Task) bool{
		"anywhere":          func(t *types.Task) bool { return has(t, "bad") },
		"only in the suite": func(t *types.Task) bool { return has(t, "bad") && !t.IsPartial() },
		"always alone":      func(t *types.Task) bool { return has(t, "bad") || t.IsPartial() },
	} {
		for _, machineCount := range []int{1, 4} {
			s := newLine(t, suiteTask, 20)
			s.useSuite(fails)
			s.enqueue("s", "t", "u", "v", "w", "bad", "x", "y", "z")
			runs := s.settle(machineCount)
			s.expectQueue("s t u v w x y z", "bad")
			expect(t, name+": tests", s.entry("bad").Failure.Tests, []types.TestName{"B"})
			if name == "anywhere" && machineCount == 1 && countWhole(runs) > len(runs)/2 {
				t.Errorf("too many whole runs: %s", describeRuns(runs))
			}
		}
	}
}

func TestMutesHoldInTheQueue(t *testing.T) {
	for _, mutedFirst := range []bool{true, false} {
		s := newLine(t, suiteTask, 3)
		s.useSuite(func(t *types.Task) bool { return has(t, "x") })
		s.enqueue("x")
		if !mutedFirst {
			s.step(1)
		}
		s.SetMutes(s.now, testresult.Mutes{{Repo: testRepo, Task: "test", Test: "B"}})
		s.settle(1)
		s.expectQueue("x", "")
		expect(t, "runs", onLine(s.attempts), "test@x")
	}
}

func TestRunsAtCommitsThatHaveLeftTheLineAreCanceled(t *testing.T) {
	s := newLine(t, `tasks: {a: {command: x}}`, 1)
	s.enqueue("x", "y")
	s.start(2)
	s.queue.Remove(s.now, "y", "")
	s.advance()
	expect(t, "canceled", changesOf(s.CancelLineRuns(mainTarget)), "a@x+y")
	expect(t, "canceled again", changesOf(s.CancelLineRuns(mainTarget)), "")
	expect(t, "of another queue", changesOf(s.CancelLineRuns(mergequeue.Target{Repo: testRepo, Branch: "other"})), "")
}
