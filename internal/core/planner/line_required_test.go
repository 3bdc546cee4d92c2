package planner

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

const jobsOfAllKinds = `
tasks: {a: {command: x}, b: {command: x}, slow: {command: x}, extra: {command: x}, build: {command: x},
  deploy: {command: x, head_only: true, dependencies: [build]}}
jobs: {test: {tasks: [a, b]}, slow: {tasks: [slow], trigger: main}, extra: {tasks: [extra], trigger: on demand},
  deploy: {tasks: [deploy], trigger: main}}`

func onLine(tasks []*types.Task) string {
	return changesOf(slices.DeleteFunc(slices.Clone(tasks), func(t *types.Task) bool { return t.Purpose != types.PurposeQueue }))
}

func TestRegularJobsAreRequiredAndHeadOnlyTasksWaitForTheLanding(t *testing.T) {
	s := newLine(t, jobsOfAllKinds, 1)
	s.enqueue("x")
	expect(t, "in the queue", changesOf(s.step(9)), "build@x slow@x a@x b@x")
	s.expectQueue("x", "")
	expect(t, "after it", changesOf(s.settle(9)), "deploy@x")
}

func TestTheConfigurationNamesTheRequiredJobs(t *testing.T) {
	s := newLine(t, jobsOfAllKinds+"\ncommit_queue: {test: {}}", 1, "extra")
	s.enqueue("x")
	expect(t, "runs", onLine(s.settle(9)), "extra@x")
	s.expectQueue("x", "")

	s = newLine(t, threeTasks, 1, "a", "new")
	s.enqueue("x")
	expect(t, "runs", onLine(s.settle(9)), "")
	s.expectWaits("x blocked: the configuration requires the job new, which the tasks file does not have")
	s.edit("y", `tasks: {a: {command: x}, new: {command: x}}`)
	s.enqueue("y")
	s.settle(9)
	s.expectQueue("x y", "")
}

func TestCommitQueueChoosesJobsByPathAndExperimentsDecideNothing(t *testing.T) {
	s := newLine(t, threeTasks+"\ncommit_queue: {a: {location_regexes: [^src/, DEPS]}, b: {experimental: true, location_regexes: [src]}}", 1)
	s.failWhere(func(t *types.Task) bool { return t.Name == "b" && t.Purpose == types.PurposeQueue })
	s.paths = map[types.Ref][]string{"docs": {"docs/src/a.md"}, "code": {"README", "src/a.c"}, "more": {"README"}, "text": {"README"}}
	s.enqueue("docs")
	expect(t, "runs for docs", onLine(s.settle(2)), "")
	s.enqueue("code", "more")
	expect(t, "runs for a change behind one that matches", onLine(s.settle(2)), "a@docs+code+more b@docs+code+more")
	s.expectQueue("docs code more", "")
	expect(t, "status", s.status("b", s.head), types.JobSuccess)
}

func TestAChangeThatWeakensARequiredJobIsRejected(t *testing.T) {
	const tasks = `tasks: {a: {command: x}, b: {command: x, dependencies: [c]}, c: {command: x}}` + "\n"
	for edit, want := range map[string]string{
		"":                                    "it has no valid tasks file",
		tasks + "jobs: {other: {tasks: [a]}}": "it drops the required job test",
		tasks + "jobs: {test: {tasks: [b]}}":  "it takes the task a out of the required job test",
		strings.Replace(tasks, "[c]", "[]", 1) + "jobs: {test: {tasks: [a, b]}}":                 "it takes the task c out of the required job test",
		strings.Replace(tasks, "x}", "x, head_only: true}", 1) + "jobs: {test: {tasks: [a, b]}}": "it makes the task a of the required job test head_only",
	} {
		s := newLine(t, tasks+"jobs: {test: {tasks: [a, b]}}", 1)
		s.edit("weak", edit)
		s.enqueue("x", "weak", "y")
		s.advance()
		expect(t, "reason", s.entry("weak").Reason, want)
		s.settle(3)
		s.expectQueue("x y", "weak")
	}
}

func TestAJobCanLeaveTheListAndThenTheFile(t *testing.T) {
	const tasks = "tasks: {a: {command: x}, b: {command: x}}\n"
	s := newLine(t, tasks+"jobs: {a: {tasks: [a]}, b: {tasks: [b]}}", 1)
	s.edit("unlist", tasks+"jobs: {a: {tasks: [a]}, b: {tasks: [b], trigger: on demand}}")
	s.edit("drop", "tasks: {a: {command: x}}")
	s.enqueue("unlist", "drop")
	expect(t, "runs", changesOf(s.settle(2)), "a@unlist b@unlist a@unlist+drop")
	s.expectQueue("unlist drop", "")
}

func TestAChangeThatAddsAFailingTaskIsRejected(t *testing.T) {
	s := newLine(t, "tasks: {a: {command: x}}", 1)
	s.edit("bad", "tasks: {a: {command: x}, b: {command: x}}\njobs: {a: {tasks: [a, b]}}")
	s.breaks("b")
	s.enqueue("x", "bad", "y")
	s.settle(2)
	s.expectQueue("x y", "bad")
}

func TestAChangeCanMendABrokenTasksFile(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	s.file = nil
	s.pushDirectly()
	s.enqueue("x")
	s.settle(3)
	s.expectWaits("x blocked: neither the target nor this change has a valid tasks file, so nothing can be tested")
	s.edit("mend", threeTasks)
	s.enqueue("mend")
	s.settle(3)
	s.expectQueue("x mend", "")
}

func TestATaskThatCannotRunIsNoPass(t *testing.T) {
	const blocked = "x blocked: the required task b cannot run: "
	for want, set := range map[string]func(s *lineFixture, on bool){
		`the skip rule "rule" holds it back`: func(s *lineFixture, on bool) {
			pattern := map[bool]string{true: "^b$", false: "nothing"}[on]
			expect(t, "error", s.SetSkipRules([]types.SkipRule{{Name: "rule", TaskPatterns: []string{pattern}}}), nil)
		},
		`pool "q" has no machines`: func(s *lineFixture, on bool) {
			s.SetMachines("q", map[bool][]types.Machine{false: machines(1, "pool:q")}[on])
		},
		`the pool "q" is paused`: func(s *lineFixture, on bool) { s.SetPaused("q", on) },
	} {
		s := newLine(t, `tasks: {a: {command: x}, b: {command: x, dimensions: ["pool:q"]}}`, 1)
		set(s, true)
		s.enqueue("x")
		s.settle(2)
		s.expectWaits(blocked + want)
		set(s, false)
		s.end(s.begin(machines(3, "pool:q"))...)
		s.expectQueue("x", "")
	}
}

func TestMishapsAreNoPassAndAreTriedAgainLater(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	s.outcome = func(*types.Task) types.TaskResult { return mishap(types.ReasonMachineFailed) }
	s.enqueue("x")
	s.settle(3)
	s.expectWaits("x blocked: the required task a cannot run: it gave no result: " + string(types.ReasonMachineFailed) + "; it will be tried again")
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.now = s.now.Add(time.Minute)
	expect(t, "something is due", s.SetTime(s.now), true)
	s.settle(3)
	s.expectQueue("x", "")
}

func TestAFailedDependencyIsSearchedInPlaceOfItsDependant(t *testing.T) {
	s := newLine(t, "tasks: {build: {command: x}, test: {command: x, dependencies: [build]}}\njobs: {test: {tasks: [test]}}", 20)
	s.breaks("build", "bad")
	s.enqueue("bad", "x")
	s.step(1)
	s.expectWaits(
		"bad testing: of 2 required tasks, 0 passed, 0 running and 2 still to start",
		"x suspect: build has failed, and is being run again to see whether this change is the cause",
	)
	expect(t, "runs of test", countRuns(s.settle(1), ofTask("test")), 1)
	s.expectQueue("x", "bad")
	expect(t, "task", s.entry("bad").Failure.Task, "build")
}

func TestAStrangersChangeKeepsItsLimitsUntilItHasLanded(t *testing.T) {
	s := newLine(t, `tasks: {build: {command: x, outputs: [out]}, secret: {command: x, secrets: [KEY]}, test: {command: x},
  deploy: {command: x, head_only: true, dependencies: [build]}}`, 1)
	s.outcome = func(t *types.Task) types.TaskResult {
		result := passed
		if t.Name == "build" {
			result.Outputs = types.Digest{Hash: "abc", Size: 1}
		}
		return result
	}
	s.enqueue("stranger", "stranger2")
	runs := s.start(9)
	for _, a := range runs {
		if !a.IsUntrusted() || !a.HasTryLimits() {
			t.Errorf("%s has %+v", changesOf([]*types.Task{a}), a.Queue)
		}
	}
	s.end(runs[:3]...)
	s.expectQueue("stranger stranger2", "")
	// The verdict of test stays. What lacked its secrets runs again, and nothing is deployed that was built untrusted.
	after := s.settle(9)
	words := strings.Fields(changesOf(after))
	slices.Sort(words)
	expect(t, "after the landing", words, []string{"build@stranger+stranger2", "deploy@stranger+stranger2", "secret@stranger+stranger2"})
	expect(t, "untrusted runs", countRuns(after, (*types.Task).IsUntrusted), 0)
}

func TestAStrangersChangeRunsOnlyInPoolsThatAllowIt(t *testing.T) {
	s := newLine(t, threeTasks, 1)
	s.settings.TryPools = nil
	s.restart()
	s.enqueue("stranger", "x")
	expect(t, "runs", changesOf(s.settle(9)), "a@x b@x c@x")
	s.expectQueue("x", "stranger")
	expect(t, "reason", s.entry("stranger").Reason, `it is an untrusted change, and the required task a needs the pool "p", which does not have allow_try`)
}

func TestTheStepsBehindAStrangersChangeShareItsLimits(t *testing.T) {
	s := newLine(t, "tasks: {test: {command: x}}", 1)
	s.enqueue("x", "stranger", "y")
	runs := s.start(9)
	expect(t, "whether the last step is tested", has(runs[0], "y"), true)
	for _, a := range runs {
		if a.IsUntrusted() != has(a, "stranger") || a.HasTryLimits() != has(a, "stranger") {
			t.Errorf("%s has %+v", changesOf([]*types.Task{a}), a.Queue)
		}
	}
}
