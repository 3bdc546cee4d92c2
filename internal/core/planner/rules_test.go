package planner

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

const buildAndTest = `
tasks:
  build: {command: x}
  test: {command: x, dependencies: [build]}
jobs: {test: {tasks: [test]}}`

func TestScoresOfNewCommits(t *testing.T) {
	for count, want := range map[int]float64{1: 1, 2: 1.75, 3: 2.333333, 10: 5.95, 500: 250.999} {
		s := newFixture(t, skiaRules, oneTask)
		s.push(count, 0)
		expect(t, "score", scores(s.round(1)), []float64{want})
	}
}

// In Skia's scheduler a list of more than 500 commits shrinks to one, so an older commit outranks the head.
func TestALongBlamelistStaysWhole(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.push(1200, 0)
	first := s.round(1)
	s.expectRuns(first, "test@c1200")
	expect(t, "commits", len(first[0].Blamelist), 1200)
}

func TestPrioritiesOfJobsCombine(t *testing.T) {
	s := newFixture(t, skiaRules, `
tasks: {test: {command: x}}
jobs: {a: {tasks: [test], priority: 0.8}, b: {tasks: [test], priority: 0.085}}`)
	s.push(1, 0)
	expect(t, "score", scores(s.round(1)), []float64{1.634})
}

func TestOneRoundSplitsAFailureGreedily(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.breakAt(1)
	s.push(4, 0)
	s.round(1)
	tasks := s.round(4)
	s.expectRuns(tasks, "test@c2 test@c3 test@c4 test@c1")
	expect(t, "scores", scores(tasks), []float64{1, 0.625, 0.375, 0.25})
}

// Skia's scheduler has a defect here: the age is always zero.
func TestDefectScoresDecayWithAge(t *testing.T) {
	for _, days := range []float64{0, 0.5, 1, 4, 10, 400} {
		s := newFixture(t, serveRules, oneTask)
		s.push(3, 0)
		s.now = s.now.Add(time.Duration(days * 24 * float64(time.Hour)))
		expect(t, "decay", scores(s.round(1))[0]/(7.0/3)/math.Pow(0.9, days), 1)
	}
}

func TestDecayRanksBlamelistsButDoesNotMoveTheSplit(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.push(16, 30*24*time.Hour)
	s.expectRuns(s.round(3), "test@c16 test@c8 test@c12")
}

func TestCommitsOfAnyAgeStillRunNewestFirst(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.push(4, time.Hour)
	s.now = s.now.AddDate(50, 0, 0)
	s.expectRuns(s.drain(1), "test@c4 test@c2 test@c3 test@c1")
}

// Skia's scheduler has a defect here: the regular job stays in progress for ever.
func TestDefectRegularJobUsesAForcedResult(t *testing.T) {
	s := newFixture(t, skiaRules, buildAndTest)
	s.push(2, 0)
	forced := s.ask(types.JobForced, "test", "c2")
	s.expectRuns(s.drain(1), "build@c2 test@c2 build@c1 test@c1")
	expect(t, "forced job", forced.Status, types.JobSuccess)
	expect(t, "regular job", s.status("test", "c2"), types.JobSuccess)
}

func TestAForcedFailureCostsTheRegularJobNoAttempt(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.breakAt(1)
	s.push(1, 0)
	s.ask(types.JobForced, "test", "c1")
	expect(t, "runs", len(s.drain(1)), 4)
}

func TestAForcedJobRunsOutsideTheWindow(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.minCommits = 1
	s.push(3, 0)
	s.ask(types.JobForced, "test", "c1")
	tasks := s.drain(1)
	s.expectRuns(tasks, "test@c1 test@c3")
	expect(t, "blamelist", tasks[0].Blamelist, nil)
}

func TestTryResultsStandForNothingElse(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.outcome = func(t *types.Task) types.TaskResult {
		if t.IsTry() {
			return failed
		}
		return passed
	}
	s.push(1, 0)
	try := s.ask(types.JobTry, "test", "c1")
	expect(t, "runs", len(s.drain(1)), 3)
	expect(t, "try job", try.Status, types.JobFailure)
	expect(t, "regular job", s.status("test", "c1"), types.JobSuccess)
	expect(t, "flakes", s.Flakes(), nil)
}

func TestPitfallEndlessTryJobsDoNotStarveTheHead(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.push(1, 0)
	var regular []int
	for round := 1; round <= 33; round++ {
		s.ask(types.JobTry, "test", "c1")
		if !s.round(1)[0].IsTry() {
			regular = append(regular, round)
			s.push(1, 0)
		}
	}
	expect(t, "rounds that ran the head", regular, []int{11, 22, 33})
}

func TestJobStatus(t *testing.T) {
	timedOut, lost := mishap(types.ReasonTimeout), mishap(types.ReasonMachineLost)
	interrupted, refused := mishap(types.ReasonInterrupted), mishap(types.ReasonSetupFailed)
	refused.Permanent = true
	for name, c := range map[string]struct {
		results []types.TaskResult
		want    types.JobStatus
		flakes  int
	}{
		"a retry passes":                   {[]types.TaskResult{failed, passed}, types.JobSuccess, 1},
		"a time-out and a failure":         {[]types.TaskResult{timedOut, failed}, types.JobFailure, 0},
		"two time-outs":                    {[]types.TaskResult{timedOut, timedOut}, types.JobMishap, 0},
		"lost machines cost no attempt":    {[]types.TaskResult{lost, lost, failed, failed}, types.JobFailure, 0},
		"a lost machine is no flake":       {[]types.TaskResult{lost, passed}, types.JobSuccess, 0},
		"three lost machines":              {[]types.TaskResult{lost, lost, lost}, types.JobMishap, 0},
		"restarts cost nothing":            {[]types.TaskResult{interrupted, interrupted, interrupted, interrupted, passed}, types.JobSuccess, 0},
		"a skip exit code is not retried":  {[]types.TaskResult{skipped}, types.JobMishap, 0},
		"a lasting mishap is not repeated": {[]types.TaskResult{refused}, types.JobMishap, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, skiaRules, oneTask)
			s.outcome = func(task *types.Task) types.TaskResult {
				expect(t, "status before the attempt", s.status("test", "c1"), types.JobInProgress)
				return c.results[task.Attempt]
			}
			s.push(1, 0)
			expect(t, "attempts", len(s.drain(1)), len(c.results))
			expect(t, "status", s.status("test", "c1"), c.want)
			expect(t, "flakes", len(s.Flakes()), c.flakes)
		})
	}
}

func TestAFailedJobsOtherTasks(t *testing.T) {
	const tasks = `
tasks: {a: {command: x, max_attempts: 1}, b: {command: x}}
jobs: {all: {tasks: [a, b]}}`
	for want, settings := range map[string]Settings{"a@c1": skiaRules, "a@c1 b@c1": {Decay: 1}} {
		s := newFixture(t, settings, tasks)
		s.breakAt(1, "a")
		s.push(1, 0)
		s.expectRuns(s.drain(1), want)
		expect(t, "job", s.status("all", "c1"), types.JobFailure)
	}
}

func TestACommitCostsNoWritesUntilItHasATask(t *testing.T) {
	s := newFixture(t, serveRules, buildAndTest)
	s.push(50, 0)
	expect(t, "changes", s.TakeChanges(), Records{})
	s.round(1)
	changes := s.TakeChanges()
	expect(t, "tasks and jobs", []int{len(changes.Tasks), len(changes.Jobs)}, []int{1, 1})
}

func TestSkipRules(t *testing.T) {
	s := newFixture(t, skiaRules, `tasks: {a: {command: x}, b: {command: x}, c: {command: x, dependencies: [b]}}`)
	s.push(2, 0)
	if err := s.SetSkipRules([]types.SkipRule{{Name: "no b", TaskPatterns: []string{"^b"}, Commits: []types.CommitID{"c2"}}}); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []types.SkipRule{{Name: "empty"}, {Name: "broken", TaskPatterns: []string{"("}}} {
		if s.SetSkipRules([]types.SkipRule{bad}) == nil {
			t.Errorf("rule %q was accepted", bad.Name)
		}
	}
	s.expectRuns(s.drain(1), "a@c2 b@c1 c@c1 a@c1")
	expect(t, "obstacles", s.Obstacles(testRepo), []Obstacle{
		{testRepo, "c2", "b", `the skip rule "no b" holds it back`},
		{testRepo, "c2", "c", `its dependency "b" cannot run: the skip rule "no b" holds it back`},
	})
	if err := s.SetSkipRules(nil); err != nil {
		t.Fatal(err)
	}
	s.expectRuns(s.drain(1), "b@c2 c@c2")
}

func TestWorkThatFitsNoMachineIsNamedAndNotWaitedFor(t *testing.T) {
	s := newFixture(t, Settings{Decay: 1, Pools: []types.Pool{"p"}}, `
tasks:
  gpu: {command: x, dimensions: ["gpu:big"]}
  huge: {command: x, resources: {memory: 1Ti}}
  lost: {command: x, dimensions: ["pool:q"]}`)
	s.SetMachines("p", []types.Machine{{ID: "m", Dimensions: types.Dimensions{"pool:p"}, Capacity: room(4, 8)}})
	s.push(1, 0)
	expect(t, "HasWork", s.HasWork("p") || s.HasWork("q"), false)
	expect(t, "obstacles", s.Obstacles(testRepo), []Obstacle{
		{testRepo, "c1", "gpu", "no machine has its dimensions: the nearest, m, lacks gpu:big"},
		{testRepo, "c1", "huge", "no machine is large enough: the task asks for 1.0 TiB of memory, and m has 4 cpu and 8.0 GiB of memory"},
		{testRepo, "c1", "lost", `no machine has pool:q: there is no such pool (the pools are ["p"])`},
	})
}

func TestABlamelistStopsAtABrokenTasksFile(t *testing.T) {
	s := newFixture(t, runRules, oneTask)
	s.push(2, 0)
	good := s.file
	s.file = nil
	s.push(1, 0)
	s.file = good
	s.push(2, 0)
	tasks := s.drain(1)
	s.expectRuns(tasks, "test@c5 test@c2")
	expect(t, "blamelist", tasks[0].Blamelist, []types.CommitID{"c4", "c5"})
}

func TestARemovedTaskIsStillCoveredWithoutBackfill(t *testing.T) {
	s := newFixture(t, runRules, buildAndTest)
	s.push(2, 0)
	s.define(`tasks: {build: {command: x}}`)
	s.push(2, 0)
	s.expectRuns(s.drain(1), "build@c4 build@c2 test@c2")
}

func TestAForcePushFreesTheCommitsThatRemain(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.breakAt(3)
	s.push(3, 0)
	gone := s.round(1)[0]
	s.commit("new", "c2")
	s.publish()
	expect(t, "the abandoned blamelist", gone.Blamelist, []types.CommitID{"c3"})
	expect(t, "the new blamelist", s.round(1)[0].Blamelist, []types.CommitID{"c1", "c2", "new"})
	s.expectCulprits()
}

func TestHeadOnly(t *testing.T) {
	s := newFixture(t, serveRules, `tasks: {publish: {command: x, head_only: true}, announce: {command: x, dependencies: [publish]}}`)
	s.push(3, 0)
	first := s.begin(machines(4))
	s.expectRuns(first, "publish@c3")
	s.push(2, 0)
	s.expectRuns(s.begin(machines(4)), "") // it could overtake the one that runs
	s.finish(first...)
	s.breakAt(1)
	s.expectRuns(s.drain(4), "publish@c5 publish@c5")
	s.expectCulprits()
	expect(t, "the job that was passed over", s.status("announce", "c3"), types.JobCanceled)
}

func TestOnlyHeadOnlyTasksWaitWhileTheHeadsAreOutdated(t *testing.T) {
	s := newFixture(t, serveRules, `tasks: {publish: {command: x, head_only: true}, test: {command: x}}`)
	s.push(1, 0)
	s.expectRuns(s.begin(nil), "")
	s.SetHeadsOutdated(testRepo, true)
	s.expectRuns(s.drain(4), "test@c1")
	why := s.ExplainTask(s.now, types.TaskKey{RepoState: types.RepoState{Repo: testRepo, Commit: "c1"}, Name: "publish"})
	expect(t, "why", why[0].Summary, "It is head_only, and waits until the repository's newest commits have been read.")
	s.SetHeadsOutdated(testRepo, false)
	s.expectRuns(s.drain(4), "publish@c1")
}

func TestLostOutputsAreMadeAgainOnlyWhenNeeded(t *testing.T) {
	s := newFixture(t, skiaRules, buildAndTest)
	s.push(1, 0)
	s.LoseOutputs(s.now, s.round(1)[0].ID)
	tasks := s.drain(1)
	s.expectRuns(tasks, "build@c1 test@c1")
	expect(t, "parents", tasks[1].Parents, []types.TaskID{tasks[0].ID})
	s.LoseOutputs(s.now, tasks[0].ID)
	s.expectRuns(s.drain(1), "")
	expect(t, "job", s.status("test", "c1"), types.JobSuccess)
}

func TestAResultIsTakenOnce(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.push(1, 0)
	task := s.round(1)[0]
	if s.Update(s.now, task.ID, Report{TaskResult: failed}) || task.Status != types.TaskSuccess {
		t.Errorf("a second result was applied: %v", task.Status)
	}
}

func TestRestoreGivesACommitWithTwoOwnersToOne(t *testing.T) {
	s := newFixture(t, skiaRules, oneTask)
	s.push(4, 0)
	older := &types.Task{ID: "older", TaskKey: regularKey("c4", "test"), Blamelist: []types.CommitID{"c1", "c2", "c3", "c4"}, TaskResult: passed}
	newer := &types.Task{ID: "newer", TaskKey: regularKey("c2", "test"), Blamelist: []types.CommitID{"c1", "c2"}, Created: s.now, TaskResult: passed}
	s.Restore(s.now, Records{Tasks: []*types.Task{newer, older}})
	expect(t, "blamelists", [][]types.CommitID{newer.Blamelist, older.Blamelist}, [][]types.CommitID{{"c1", "c2"}, {"c3", "c4"}})
	expect(t, "changes", s.TakeChanges().Tasks, []*types.Task{older})
}

func TestStateShrinksWithTheHistory(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.minCommits = 2
	for i := range 100 {
		s.define("tasks: {test" + string(rune('a'+i%26)) + `: {command: x, resources: {cpu: ` + string(rune('1'+i%9)) + `}}}`)
		s.push(1, 0)
		s.ask(types.JobTry, s.file.Jobs[0].Name, s.head)
		s.drain(2)
	}
	files := s.catalog.Repo(testRepo)
	expect(t, "commits, tasks files, series, shapes, attempts and requests", []int{
		len(s.windows.Repo(testRepo).Commits()), files.FileCount(), len(files.TaskNames()),
		len(slices.Collect(s.pools.Shapes())), len(maps.Collect(s.ledger.All())), len(slices.Collect(s.requests.All())),
	}, []int{2, 2, 2, 2, 2, 0})
}

func TestANewStartForgivesMishapsButNotFailuresOrSkips(t *testing.T) {
	for reruns, result := range map[int][]types.TaskResult{0: {failed, skipped, mishap(types.ReasonTimeout)}, 1: {mishap(types.ReasonSetupFailed)}} {
		for _, result := range result {
			settings := skiaRules
			settings.NewID = counter()
			first := newFixture(t, settings, oneTask)
			first.outcome = func(*types.Task) types.TaskResult { return result }
			first.push(1, 0)
			first.drain(1)
			second := newFixture(t, Settings{Decay: 1, ForgiveBefore: testStart.Add(time.Second), NewID: settings.NewID}, oneTask)
			second.push(1, 0)
			second.Restore(second.now, first.TakeChanges())
			expect(t, string(result.Reason), len(second.drain(1)), reruns)
			expect(t, "the job passes", second.status("test", "c1") == types.JobSuccess, reruns == 1)
		}
	}
}

func TestAFileThatIsParsedAnewChangesNothing(t *testing.T) {
	s := newFixture(t, serveRules, oneTask)
	s.push(2, 0)
	s.drain(1)
	s.TakeChanges()
	s.define(oneTask)
	s.files["c1"], s.files["c2"] = s.file, s.file
	s.publish()
	expect(t, "changes", s.TakeChanges(), Records{})
	s.ask(types.JobForced, "test", "c2")
	expect(t, "the forced task's blamelist", s.drain(1)[0].Blamelist, []types.CommitID{"c2"})
}

func TestTheBacklogIsWhatLacksOnlyAMachine(t *testing.T) {
	s := newFixture(t, Settings{Decay: 1, Backfill: true}, `tasks:
  build: {command: x}
  test: {command: x, dependencies: [build], dimensions: ["pool:q"]}
  publish: {command: x, head_only: true, dimensions: ["pool:r"]}`)
	s.push(3, time.Minute)
	expect(t, "at first", s.Backlogs(), map[types.Pool]Backlog{"p": {Tasks: 3}, "q": {}, "r": {Tasks: 1}})
	s.round(1)
	s.ask(types.JobForced, "build", "c1")
	expect(t, "after a build, and with a forced one", s.Backlogs(), map[types.Pool]Backlog{"p": {Tasks: 3}, "q": {Tasks: 1}, "r": {Tasks: 1}})
	s.SetMachines("q", nil)
	expect(t, "with no machine in a pool", s.Backlogs()["q"], Backlog{Tasks: 1, Stranded: 1})
}
