package planner

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

type tests = map[types.TestName]behaviour

// noSearch has only the retries of the head.
var noSearch = Settings{Decay: 1}

// failsFirst returns a behaviour that fails in the first attempt at each of some commits.
func failsFirst(commits ...int) behaviour {
	return failsWhen(func(t *types.Task) bool {
		return t.Attempt == 0 && strings.Contains(fmt.Sprint(commits), fmt.Sprint(number(t)))
	})
}

func TestARetryRunsOnlyTheFailingTestsAndCoversNoCommit(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(1), "B": failsFrom(1)})
	s.push(3, time.Minute)
	runs := s.settle(1)
	expect(t, "runs", describeRuns(runs), "c3 c3[A B]")
	expect(t, "blamelists", [][]types.CommitID{runs[0].Blamelist, runs[1].Blamelist}, [][]types.CommitID{{"c1", "c2", "c3"}, nil})
	expect(t, "job", s.status("test", "c3"), types.JobFailure)
	expect(t, "its detail", s.JobsAt(testRepo, "c3")[0].Detail, "A and B failed")
	expect(t, "failing tests", s.HealthOf(testRepo, "c3", "c3", "").Failures[0].Tests, []types.TestName{"A", "B"})
}

func TestAPartialPassCountsOnlyForATestThatIsKnownToBeFlaky(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFirst(1, 3, 4)})
	for _, want := range []string{"c1 c1[A] c1", "c2", "c3 c3[A]", "c4 c4[A] c4"} {
		s.push(1, time.Minute)
		expect(t, "runs", describeRuns(s.settle(1)), want)
		expect(t, "job", s.status("test", s.head), types.JobSuccess)
	}
	flake := func(commit types.CommitID) Flake {
		return Flake{Repo: testRepo, Task: "test", Commit: commit, Tests: []types.TestName{"A"}}
	}
	expect(t, "flakes", s.Flakes(), []Flake{flake("c1"), flake("c3"), flake("c4")})
}

func TestATaskWithOutputsPassesOnlyByAWholeRun(t *testing.T) {
	s := newSuite(t, noSearch, 0, func(t *spec.Task) { t.Outputs = []string{"out"} }, tests{"A": failsFirst(1, 2)})
	for _, want := range []string{"c1 c1[A] c1", "c2 c2[A] c2"} {
		s.push(1, time.Minute)
		expect(t, "runs", describeRuns(s.settle(1)), want)
	}
}

func TestATestThatPassesOnlyAloneFailsItsJob(t *testing.T) {
	inSuite := failsWhen(func(t *types.Task) bool { return !t.IsPartial() })
	s := newSuite(t, noSearch, 0, nil, tests{"A": inSuite})
	s.push(1, time.Minute)
	job := s.ask(types.JobTry, "test", "c1")
	runs := s.settle(1)
	expect(t, "runs of the try job and of the commit", describeRuns(runs), "c1 c1[A] c1 c1 c1[A] c1")
	expect(t, "jobs", []types.JobStatus{job.Status, s.status("test", "c1")}, []types.JobStatus{types.JobFailure, types.JobFailure})
	expect(t, "warning", runs[2].Tests.Warnings, []string{"A passed alone but failed in the suite, and may depend on what another test leaves behind"})
	expect(t, "flakes", s.Flakes(), nil)
}

func TestARerunThatSelectsNoTestIsNoEvidence(t *testing.T) {
	for name, result := range map[string]types.TaskResult{"and exits with 0": passed, "and fails": failed} {
		s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(1)})
		s.spoil = func(t *types.Task, r *Report) {
			if t.IsPartial() {
				r.TaskResult, r.TestResults = result, testresult.SetOf()
			}
		}
		s.push(1, time.Minute)
		runs := s.settle(1)
		expect(t, name+": runs", describeRuns(runs), "c1 c1[A] c1")
		expect(t, name+": the rerun", fmt.Sprint(runs[1].Status, " ", runs[1].Reason), "MISHAP no_tests_ran")
		expect(t, name+": job", s.status("test", "c1"), types.JobFailure)
	}
}

func TestOnlyACompleteRunWhoseFailuresAreAllMutedPasses(t *testing.T) {
	many := make([]testresult.Test, scope.MaxFailedTests+1)
	for i := range many {
		many[i] = testresult.Test{Name: types.TestName(fmt.Sprint("A/", i)), Status: testresult.Failed, Selector: "A"}
	}
	for name, c := range map[string]struct {
		spoil  func(*Report)
		runs   string
		status types.JobStatus
	}{
		"muted":              {func(*Report) {}, "c1", types.JobSuccess},
		"exit code 0":        {func(r *Report) { r.TaskResult = passed }, "c1", types.JobSuccess},
		"tests left out":     {func(r *Report) { r.Tests.Incomplete = true }, "c1 c1", types.JobFailure},
		"a build error":      {func(r *Report) { r.Tests.Errors = []string{"pkg"} }, "c1 c1", types.JobFailure},
		"a crash at the end": {func(r *Report) { r.ExitCode = 139 }, "c1 c1", types.JobFailure},
		"no report":          {crash, "c1 c1", types.JobFailure},
		"a time-out":         {func(r *Report) { r.TaskResult = mishap(types.ReasonTimeout) }, "c1 c1", types.JobMishap},
		"no failing test":    {func(r *Report) { r.TestResults = testresult.SetOf() }, "c1 c1", types.JobFailure},
		"too many failures":  {func(r *Report) { r.TestResults = testresult.SetOf(many...) }, "c1 c1", types.JobFailure},
	} {
		s := newSuite(t, runRules, 0, nil, tests{"A": failsFrom(1)})
		s.spoil = func(_ *types.Task, r *Report) { c.spoil(r); r.ReuseKey = "key" }
		s.mute("A")
		s.push(1, time.Minute)
		runs := s.settle(1)
		expect(t, name+": runs", describeRuns(runs), c.runs)
		expect(t, name+": job", s.status("test", "c1"), c.status)
		if c.status == types.JobSuccess {
			expect(t, name+": record", fmt.Sprint(runs[0].Tests.Muted, runs[0].ReuseKey, runs[0].Detail), "[A]it passes because its only failures are muted: A")
		}
	}
}

func TestAMuteDoesNotPassARunnerThatStopsAtItsFirstFailure(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(2), "B": byCommit(". "), "C": byCommit(". ")})
	s.mute("A")
	s.push(1, time.Minute)
	s.settle(1)
	s.push(1, time.Minute)
	runs := s.settle(1)
	expect(t, "runs", describeRuns(runs), "c2 c2")
	expect(t, "job", s.status("test", "c2"), types.JobFailure)
	expect(t, "warning", runs[0].Tests.Warnings, []string{"the reports have 2 tests, and had 4 at the last pass; if the runner stops at a failure, tell it to go on"})
}

func TestAMuteDoesNotHideAnotherFailure(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(1), "B": failsFrom(1)})
	s.mute("A")
	s.push(1, time.Minute)
	expect(t, "runs", describeRuns(s.settle(1)), "c1 c1[B]")
	expect(t, "job", s.status("test", "c1"), types.JobFailure)
}

func TestANewMuteTurnsTheHeadGreenAndKeepsTheCulprit(t *testing.T) {
	s := newSuite(t, runRules, 0, nil, tests{"A": failsFrom(3)})
	s.push(3, time.Minute)
	s.settle(1)
	s.mute("Other")
	expect(t, "with another mute", s.status("test", "c3"), types.JobFailure)
	s.mute("A")
	expect(t, "muted", s.status("test", "c3"), types.JobSuccess)
	expect(t, "its detail", s.JobsAt(testRepo, "c3")[0].Detail, "")
	s.expectHeadlines("A in test was broken by commit c3")

	s.mute()
	s.restart()
	expect(t, "after the mute has ended", s.status("test", "c3"), types.JobSuccess)
	s.push(1, time.Minute)
	s.settle(1)
	expect(t, "the next commit", s.status("test", "c4"), types.JobFailure)
	s.expectHeadlines("A in test was broken by commit c3")
}

func TestAGoodReportOverridesAnExitCodeOf0AndABadOneDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		test   behaviour
		spoil  func(*Report)
		status types.TaskStatus
	}{
		"a failed test":    {failsFrom(1), func(*Report) {}, types.TaskFailure},
		"a build error":    {passes, func(r *Report) { r.Tests.Errors = []string{"pkg"} }, types.TaskFailure},
		"a bail-out":       {passes, func(r *Report) { r.Tests.Incomplete = true }, types.TaskFailure},
		"a cut-off report": {failsFrom(1), func(r *Report) { r.Tests.Incomplete, r.Tests.Warnings = true, []string{"cut off"} }, types.TaskSuccess},
		"one report missing": {failsFrom(1), func(r *Report) {
			r.Tests.Incomplete, r.Tests.Warnings, r.SoundReportFails = true, []string{"missing"}, true
		}, types.TaskFailure},
		"no failure": {passes, func(*Report) {}, types.TaskSuccess},
	} {
		s := newSuite(t, noSearch, 0, nil, tests{"A": c.test})
		s.spoil = func(_ *types.Task, r *Report) { c.spoil(r); r.TaskResult = passed }
		s.push(1, time.Minute)
		expect(t, name, s.step(1)[0].Status, c.status)
	}
}

func TestAFailureThatCannotBeStoredStillOverridesAnExitCodeOf0(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{})
	s.spoil = func(_ *types.Task, r *Report) {
		r.Tests = &types.TestSummary{Failed: 1, FirstFailures: []types.TestName{"A"}, Incomplete: true, Warnings: []string{"cannot be stored"}}
		r.TestResults, r.SoundReportFails = nil, true
	}
	s.push(1, time.Minute)
	expect(t, "detail", s.settle(1)[0].Detail, "the command exited with 0, but its report says that A failed")
	expect(t, "job", s.status("test", "c1"), types.JobFailure)
}

func TestANewMuteTurnsAHeadGreenHoweverOftenItHasFailed(t *testing.T) {
	s := newSuite(t, runRules, 0, func(t *spec.Task) { t.Rerun, t.MaxAttempts = nil, 1 }, tests{"A": failsFrom(2)})
	s.push(2, time.Minute)
	s.settle(1)
	s.mute("A")
	expect(t, "job", s.status("test", "c2"), types.JobSuccess)
	expect(t, "flakes", s.Flakes(), nil)
	expect(t, "why", s.ExplainTask(s.now, regularKey("c2", "test"))[0].Summary, "It passed, because its only failures are muted: A.")
}

func TestARerunThatCannotStartLeavesTheTaskToTheWholeCommand(t *testing.T) {
	s := newSuite(t, serveRules, 0, nil, tests{"A": failsFrom(5)})
	s.spoil = func(t *types.Task, r *Report) {
		if t.IsPartial() {
			*r = Report{TaskResult: mishap(types.ReasonSetupFailed)}
			r.Permanent, r.Detail = true, "no such program"
		}
	}
	s.push(8, time.Minute)
	s.settle(1)
	s.expectHeadlines("A in test was broken by commit c5")
	expect(t, "jobs", []types.JobStatus{s.status("test", "c4"), s.status("test", "c8")}, []types.JobStatus{types.JobSuccess, types.JobFailure})
}

func TestAPartialFailureOfAnotherTestUsesUpNoAttempt(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(1), "Flaky": failsFirst(1)})
	s.push(1, time.Minute)
	set := func(name types.TestName) *testresult.Set {
		return testresult.SetOf(testresult.Test{Name: name, Status: testresult.Failed, Selector: string(name)})
	}
	record := func(id types.TaskID, attempt int, only ...types.SelectedTest) *types.Task {
		return &types.Task{
			ID: id, TaskKey: regularKey("c1", "test"), Attempt: attempt, OnlyTests: only,
			Tests: &types.TestSummary{Results: types.Fingerprint(id)}, TaskResult: failed,
		}
	}
	s.Restore(s.now, Records{
		Tasks:       []*types.Task{record("partial", 0, types.SelectedTest{Name: "A", Selector: "A"}), record("whole", 1)},
		TestResults: map[types.Fingerprint]*testresult.Set{"partial": set("A"), "whole": set("Flaky")},
	})
	expect(t, "the retry", describeRuns(s.step(1)), "c1[Flaky]")
}

func TestAPartialPassDoesNotStandInForARunThatHasLeftOutputs(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFirst(1, 3)})
	// A task can write to the folder for outputs without listing any.
	s.spoil = func(t *types.Task, r *Report) {
		if !t.IsPartial() {
			r.Outputs = types.Digest{Hash: "outputs", Size: 1}
		}
	}
	for _, want := range []string{"c1 c1[A] c1", "c2", "c3 c3[A] c3"} {
		s.push(1, time.Minute)
		expect(t, "runs", describeRuns(s.settle(1)), want)
	}
}

func TestAPartialRetryKnowsTheMachineOnWhichTheTaskFailed(t *testing.T) {
	s := newSuite(t, noSearch, 0, nil, tests{"A": failsFrom(1)})
	s.spoil = func(_ *types.Task, r *Report) { r.Machine, r.Started = "bad", s.now }
	s.push(1, time.Minute)
	first := s.step(1)[0]
	expect(t, "failures", s.Plan(s.now, machines(1), nil)[0].Failures, []types.Failure{{Task: first.ID, Machine: "bad", OtherCommand: true}})
}
