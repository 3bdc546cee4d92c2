package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

func machinesOf(pool types.Pool, count int) (all []types.Machine) {
	for i := range count {
		all = append(all, types.Machine{ID: types.MachineID(fmt.Sprint(pool, i)), Dimensions: types.Dimensions{types.Dimension("pool:" + pool)}})
	}
	return all
}

func (s *fixture) why(name types.TaskName, commit types.CommitID) string {
	x := s.ExplainTask(s.now, regularKey(commit, name))[0]
	return fmt.Sprint(x.State, ": ", x.Summary)
}

func TestATaskThatWaitsForALockTakesNoMachine(t *testing.T) {
	s := newFixture(t, runRules, `tasks: {a: {command: x, lock: db}, b: {command: x, lock: db}, c: {command: x, lock: db}, z: {command: x}}`)
	s.push(1, time.Hour)
	expect(t, "backlog", s.Backlogs()["p"].Tasks, 2)
	first := s.begin(machines(2))
	s.expectRuns(first, "a@c1 z@c1")
	expect(t, "why", s.why("b", "c1"), `lock: It waits for the lock "db", which "a" at c1 holds (attempt t0001).`)
	expect(t, "work", s.HasWork("p"), false)
	expect(t, "backlog", s.Backlogs()["p"].Tasks, 0)
	expect(t, "demand", s.Demands(s.now), []Demand{{Dimensions: types.Dimensions{"pool:p"}, Running: 2}})

	s.CancelJob(s.now, types.RegularJobID(testRepo, "c1", "a"), "somebody", "")
	s.expectRuns(s.begin(machines(9)), "")
	s.now = s.now.Add(time.Hour)
	s.Update(s.now, first[0].ID, Report{TaskResult: mishap(types.ReasonCanceled)})
	expect(t, "demand", s.Demands(s.now), []Demand{{Dimensions: types.Dimensions{"pool:p"}, Waiting: 1, Running: 1, Since: s.now}})
	refused := s.begin(machines(9))
	s.expectRuns(refused, "b@c1")
	s.Update(s.now, refused[0].ID, Report{TaskResult: mishap(types.ReasonQuota)})
	s.expectRuns(s.round(9), "b@c1")
	s.expectRuns(s.drain(9), "c@c1")
}

func TestALockGoesToTheBestTaskOfAllPoolsThatCanRun(t *testing.T) {
	const tasks = `
tasks: {low: {command: x, lock: db}, high: {command: x, lock: db, dimensions: ["pool:q"]}}
jobs: {low: {tasks: [low]}, high: {tasks: [high], priority: 0.9}}`
	for name, hinder := range map[string]func(*fixture){
		"paused":      func(s *fixture) { s.SetPaused("q", true) },
		"empty":       func(s *fixture) { s.SetMachines("q", nil) },
		"unreachable": func(s *fixture) { s.SetUnreachable("q", true) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newFixture(t, runRules, tasks)
			s.push(1, time.Hour)
			s.expectRuns(s.round(9), "")
			expect(t, "why", s.why("low", "c1"), `lock: It waits for the lock "db", which goes to "high" at c1 first, once that has a machine in pool "q".`)
			hinder(s)
			s.expectRuns(s.round(9), "low@c1")
		})
	}
}

func TestALockIsHeldWithoutItsDefinitionAndOnlyInItsRepository(t *testing.T) {
	s := newFixture(t, runRules, `tasks: {a: {command: x, lock: db}}`)
	holder := func(id types.TaskID, repo types.Repo) *types.Task {
		key := types.TaskKey{RepoState: types.RepoState{Repo: repo, Commit: "gone"}, Name: "old"}
		return &types.Task{ID: id, TaskKey: key, Lock: "db", Pool: "retired", TaskResult: types.TaskResult{Status: types.TaskRunning}}
	}
	ours := holder("ours", testRepo)
	s.Restore(s.now, Records{Tasks: []*types.Task{ours, holder("theirs", "other")}})
	s.push(1, time.Hour)
	s.expectRuns(s.round(9), "")
	s.finish(ours)
	s.expectRuns(s.round(9), "a@c1")
}

func TestAStrangerCannotKeepALockFromADeployment(t *testing.T) {
	s := newFixture(t, serveRules, `tasks: {deploy: {command: x, lock: staging, head_only: true}}`)
	s.push(1, time.Hour)
	s.drain(9)
	s.define(`{tasks: {hog: {command: x, lock: staging, matrix: {n: [1, 2, 3]}}}, jobs: {hog: {tasks: [hog]}}}`)
	state := types.RepoState{Repo: testRepo, Commit: "pr", Patch: types.Patch{Ref: "refs/pull/1/head", Untrusted: true}}
	job := &types.Job{ID: "j", RepoState: state, Name: "hog", Kind: types.JobTry, Status: types.JobInProgress, Created: s.now}
	expect(t, "error", s.AddJob(s.now, job, s.file), nil)
	first := s.begin(machines(9))
	s.file = s.files["c1"]
	s.push(1, time.Hour)
	expect(t, "why", s.why("deploy", "c2"), `lock: It waits for the lock "staging", which "hog[n=1]" at pr of refs/pull/1/head holds (attempt t0002).`)
	s.finish(first...)
	s.expectRuns(s.drain(9), "deploy@c2 hog[n=2]@pr hog[n=3]@pr")
}

const lockedTasks = `
tasks:
  build: {command: x}
  a: {command: x, lock: one, dependencies: [build], shards: 2}
  b: {command: x, lock: one, dimensions: ["pool:q"]}
  c: {command: x, lock: two, dimensions: ["pool:q"], dependencies: [b]}
  d: {command: x, lock: two, allow_failure: true}`

// The pools are planned one at a time, as the loop does, and attempts last for several rounds and through restarts.
func TestHoldersOfALockNeverOverlapAndAllWorkEnds(t *testing.T) {
	purposes := map[types.Purpose]bool{}
	for seed := range 12 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			s := newLine(t, lockedTasks, 0)
			s.settings.Backfill = true
			s.pushDirectly()
			var asked []*types.Job
			restart := func() {
				s.restart()
				for _, job := range asked {
					if !job.Status.Done() {
						expect(t, "error", s.AddJob(s.now, job, s.files[job.Commit]), nil)
					}
				}
				s.restore(func(*types.Task) bool { return true })
			}
			restart()
			s.breaks("b", "bad")
			s.failWhere(func(t *types.Task) bool { return t.Name == "d" && number(t) >= 3 })
			unfinished := func() []*types.Task { return filter(s.attempts, func(t *types.Task) bool { return !t.Status.Done() }) }
			const busyRounds = 30
			for round := 0; round < busyRounds || len(unfinished()) > 0 || s.HasWork("p") || s.HasWork("q"); round++ {
				if round > 3000 {
					t.Fatal("the work does not end")
				}
				s.now = s.now.Add(time.Minute)
				switch event := random.IntN(10); {
				case event == 0:
					restart()
				case round >= busyRounds:
				case event == 1:
					s.pushDirectly()
				case event == 2:
					asked = append(asked, s.ask([]types.JobKind{types.JobForced, types.JobTry}[random.IntN(2)], "c", s.head))
				}
				if round == 10 {
					s.enqueue("good", "bad")
				}
				s.advance()
				s.attempts = append(s.attempts, s.begin(machinesOf([]types.Pool{"p", "q"}[random.IntN(2)], random.IntN(4)))...)
				holders := map[types.LockName]*types.Task{}
				for _, task := range unfinished() {
					name := s.file.Task(task.Name).Lock
					if other := holders[name]; other != nil && name != "" {
						t.Fatalf("%s and %s overlap", describeTask(other), describeTask(task))
					}
					holders[name] = task
					purposes[task.Purpose] = purposes[task.Purpose] || name != ""
					switch ending := random.IntN(20); {
					case ending < 2:
						s.Update(s.now, task.ID, Report{TaskResult: mishap([]types.Reason{types.ReasonQuota, types.ReasonInterrupted}[ending])})
					case ending < 12:
						s.end(task)
					}
				}
				s.advance()
			}
			s.expectQueue("good", "bad")
			expect(t, "the last green commit", s.LastGreen(testRepo, s.head), s.head)
			expect(t, "a job has not passed", slices.ContainsFunc(asked, func(j *types.Job) bool { return j.Status != types.JobSuccess }), false)
		})
	}
	for _, purpose := range []types.Purpose{types.PurposeCover, types.PurposeBackfill, types.PurposeSearch, types.PurposeRequest, types.PurposeQueue} {
		expect(t, fmt.Sprint("a lock was held for ", purpose), purposes[purpose], true)
	}
}
