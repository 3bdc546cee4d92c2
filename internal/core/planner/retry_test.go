package planner

import (
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

// givenUp returns a fixture whose one commit has had nothing but mishaps, until no more started.
func givenUp(t *testing.T, lateRetries bool, tasks string, reason types.Reason) *fixture {
	settings := serveRules
	settings.LateRetries = lateRetries
	s := newFixture(t, settings, tasks)
	s.outcome = func(*types.Task) types.TaskResult { return mishap(reason) }
	s.push(1, time.Minute)
	expect(t, "attempts", len(s.drain(1)), 3)
	return s
}

func (s *fixture) expectWhy(name types.TaskName, state State, words string) {
	s.t.Helper()
	if x := s.ExplainTask(s.now, regularKey(s.head, name))[0]; x.State != state || !strings.Contains(x.Summary, words) {
		s.t.Errorf("%s is explained as %s: %s\nwant %s: %s", name, x.State, x.Summary, state, words)
	}
}

func TestHeadIsRetriedAtGrowingIntervals(t *testing.T) {
	s := givenUp(t, true, `tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}`, types.ReasonMachineFailed)
	s.expectWhy("test", Dependency, `It waits for its dependency "build"`)
	for _, seconds := range []time.Duration{15, 30, 60, 120, 240, 480, 960, 1920, 3600, 3600} {
		wait := seconds * time.Second
		s.expectWhy("build", BackOff, "The next try is in "+wait.String())
		s.now = s.now.Add(wait - time.Millisecond)
		s.expectRuns(s.drain(1), "")
		s.now = s.now.Add(time.Millisecond)
		expect(t, "a retry is due", s.SetTime(s.now) && s.HasWork("p"), true)
		retry := s.begin(machines(2))
		s.expectRuns(retry, "build@c1")
		expect(t, "status during the retry", s.status("test", "c1"), types.JobMishap)
		s.finish(retry...)
	}
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.now = s.now.Add(time.Hour)
	s.expectRuns(s.drain(1), "build@c1 test@c1")
	expect(t, "status", s.status("test", "c1"), types.JobSuccess)
}

func TestLateRetryThatFailsGetsItsOtherAttempts(t *testing.T) {
	s := givenUp(t, true, `tasks: {test: {command: x, max_attempts: 2}}`, types.ReasonMachineLost)
	s.breakAt(1)
	s.now = s.now.Add(time.Minute)
	s.expectRuns(s.drain(1), "test@c1 test@c1")
	expect(t, "status", s.status("test", "c1"), types.JobFailure)
	s.now = s.now.Add(24 * time.Hour)
	s.expectRuns(s.drain(1), "")

	s = givenUp(t, true, `tasks: {test: {command: x, max_attempts: 1}}`, types.ReasonMachineLost)
	s.breakAt(1)
	s.now = s.now.Add(time.Minute)
	s.round(1)
	expect(t, "status with one attempt", s.status("test", "c1"), types.JobFailure)
}

func TestOnlyAHeadOfAServiceHasLateRetries(t *testing.T) {
	s := givenUp(t, false, oneTask, types.ReasonMachineLost)
	s.now = s.now.Add(time.Hour)
	s.expectRuns(s.drain(1), "")
	s.expectWhy("test", Failed, "given up")

	s = givenUp(t, true, oneTask, types.ReasonMachineLost)
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.push(1, time.Second)
	s.expectRuns(s.drain(1), "test@c2")
	s.head = "c1" // A force push makes it a head again, before its wait is over.
	s.publish()
	s.expectRuns(s.drain(1), "")
	s.now = s.now.Add(time.Minute)
	s.expectRuns(s.drain(1), "test@c1")

	s = givenUp(t, true, oneTask, types.ReasonMachineLost)
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.push(1, time.Hour)
	s.expectRuns(s.drain(1), "test@c2")
}

func TestLateRetryWaitsAgainIfTheClockGoesBack(t *testing.T) {
	s := givenUp(t, true, oneTask, types.ReasonMachineLost)
	s.SetTime(s.now.Add(time.Hour))
	expect(t, "work an hour later", s.HasWork("p"), true)
	s.expectRuns(s.drain(1), "")
}

func TestDeploymentIsRetriedLateOnlyIfItHasNotKeptRunning(t *testing.T) {
	const deploy = `tasks: {deploy: {command: x, head_only: true}}`
	s := givenUp(t, true, deploy, types.ReasonMachineLost)
	s.now = s.now.Add(time.Hour)
	s.expectRuns(s.drain(1), "")
	s.expectWhy("deploy", Failed, "its command may have run")

	s = givenUp(t, true, deploy, types.ReasonSetupFailed)
	s.outcome = func(*types.Task) types.TaskResult { return mishap(types.ReasonMachineLost) }
	for _, want := range []string{"deploy@c1", "deploy@c1", "deploy@c1", ""} {
		s.now = s.now.Add(time.Hour)
		s.expectRuns(s.drain(1), want)
	}
}

func TestANewStartDoesNotRepeatADeploymentThatMayHaveRun(t *testing.T) {
	const deploy = `tasks: {deploy: {command: x, head_only: true}}`
	for reason, want := range map[types.Reason]string{types.ReasonMachineLost: "", types.ReasonSetupFailed: "deploy@c1"} {
		first := givenUp(t, true, deploy, reason)
		settings := serveRules
		settings.LateRetries, settings.ForgiveBefore = true, first.now.Add(time.Second)
		settings.NewID = func() types.TaskID { return "again" }
		second := newFixture(t, settings, deploy)
		second.push(1, time.Minute)
		second.Restore(second.now, first.TakeChanges())
		second.expectRuns(second.drain(1), want)
	}
}
