package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var mainTarget = mergequeue.Target{Repo: testRepo, Branch: "refs/heads/main"}

// lineFixture drives a real merge queue and the planner. A commit's name lists its changes, as in "c1+a+b".
type lineFixture struct {
	*fixture
	settings Settings
	queue    *mergequeue.Queue
	// edits holds the tasks file of each change that has one of its own, and paths the files that each touches.
	edits map[types.Ref]*spec.File
	paths map[types.Ref][]string
	// report, if set, takes the place of outcome.
	report func(*types.Task) Report
	// restarts is set if the planner is rebuilt from the records before every round.
	restarts bool
	// attempts and results stand in for the store.
	attempts []*types.Task
	results  map[types.Fingerprint]*testresult.Set
}

const threeTasks = `tasks: {a: {command: x}, b: {command: x}, c: {command: x}}`

// newLine returns a fixture whose target has some commits, at each of which every task has passed.
func newLine(t *testing.T, tasks string, commits int, jobs ...types.JobName) *lineFixture {
	settings := Settings{Decay: DefaultDecay, Search: true, Outages: true, LateRetries: true, NewID: counter(), TryPools: []types.Pool{"p"}}
	s := &lineFixture{
		fixture: newFixture(t, settings, tasks), settings: settings, queue: mergequeue.New(mainTarget, jobs, nil),
		edits: map[types.Ref]*spec.File{}, paths: map[types.Ref][]string{}, results: map[types.Fingerprint]*testresult.Set{},
	}
	for range commits {
		s.pushDirectly()
		s.settle(10)
	}
	return s
}

// pushDirectly puts a commit on the target without the queue.
func (s *lineFixture) pushDirectly() {
	s.commit(types.CommitID(fmt.Sprint("c", len(s.files)+1)), s.head)
	s.showHead()
}

func (s *lineFixture) showHead() {
	s.window.Main = s.head
	s.publish()
	s.restore(func(t *types.Task) bool { return s.graph.Has(t.Commit) })
	s.queue.SetHead(s.now, s.head, s.files[s.head])
}

func (s *lineFixture) restore(wanted func(*types.Task) bool) {
	records := Records{TestResults: s.results}
	for _, t := range s.attempts {
		if wanted(t) && !t.Discarded {
			records.Tasks = append(records.Tasks, t)
		}
	}
	s.Restore(s.now, records)
}

// enqueue adds changes. One whose name starts with "stranger" is untrusted.
func (s *lineFixture) enqueue(names ...string) {
	s.now = s.now.Add(time.Second)
	for _, name := range names {
		entry := mergequeue.Entry{ID: mergequeue.EntryID(name), Ref: types.Ref(name), Head: types.CommitID(name), Untrusted: strings.HasPrefix(name, "stranger")}
		assert.Must(s.queue.Add(s.now, entry))
	}
	s.now = s.now.Add(time.Second)
}

// edit gives a change another tasks file. An empty one is broken.
func (s *lineFixture) edit(name types.Ref, tasks string) {
	s.edits[name] = nil
	if tasks != "" {
		before := s.file
		s.define(tasks)
		s.edits[name], s.file = s.file, before
	}
}

func has(t *types.Task, change string) bool {
	return slices.Contains(strings.Split(string(t.Commit), "+"), change)
}

// breaks makes a task fail wherever all of some changes are.
func (s *lineFixture) breaks(task types.TaskName, changes ...string) {
	s.failWhere(func(t *types.Task) bool {
		return t.Name == task && !slices.ContainsFunc(changes, func(change string) bool { return !has(t, change) })
	})
}

// advance merges, lands and rejects for as long as that needs no further result.
func (s *lineFixture) advance() {
	for {
		for order, more := s.queue.NextOrder(); more; order, more = s.queue.NextOrder() {
			commit := order.Parent + "+" + order.Entry.Head
			file, edited := s.edits[order.Entry.Ref]
			if !edited {
				file = s.files[order.Parent]
			}
			s.files[commit] = file
			s.change(commit, order.Parent, s.paths[order.Entry.Ref]...)
			s.queue.Built(s.now, order, mergequeue.Outcome{
				Kind: mergequeue.Merged, Commit: commit, File: file, Paths: s.paths[order.Entry.Ref], Untouched: s.untouched(order.Parent, commit),
			})
		}
		line, _ := s.queue.Line()
		added := s.SetLine(s.now, line)
		s.restore(func(t *types.Task) bool { return slices.Contains(added, t.Commit) })
		push, pushes := s.queue.Decide(s.now, s.Verdict(mainTarget))
		if pushes {
			s.land(push)
		}
		if _, merges := s.queue.NextOrder(); !merges && len(s.queue.TakeChanges()) == 0 {
			return
		}
	}
}

func (s *lineFixture) land(push mergequeue.Push) {
	s.queue.BeginPush(push)
	s.queue.EndPush(s.now, mergequeue.PushDone, "")
	for _, step := range push.Steps {
		s.file = step.File
		s.commit(step.Commit, s.head)
	}
	s.showHead()
}

// start plans one round, and leaves its attempts unfinished.
func (s *lineFixture) start(machineCount int) []*types.Task {
	if s.restarts {
		s.restart()
	}
	s.advance()
	tasks := s.begin(machines(machineCount))
	s.attempts = append(s.attempts, tasks...)
	return tasks
}

func (s *lineFixture) end(tasks ...*types.Task) {
	for _, t := range tasks {
		report := Report{TaskResult: s.outcome(t)}
		if s.report != nil {
			report = s.report(t)
		}
		s.results[types.Fingerprint(t.ID)] = report.TestResults
		s.Update(s.now, t.ID, report)
	}
	s.advance()
}

// step runs one round to its end, and returns its attempts.
func (s *lineFixture) step(machineCount int) []*types.Task {
	tasks := s.start(machineCount)
	s.end(tasks...)
	return tasks
}

// settle runs rounds until nothing can start, and returns their attempts.
func (s *lineFixture) settle(machineCount int) (all []*types.Task) {
	s.t.Helper()
	for tasks := s.step(machineCount); len(tasks) > 0; tasks = s.step(machineCount) {
		all = append(all, tasks...)
		if len(all) > 1000 {
			s.t.Fatal("the work does not end:", describeRuns(all[len(all)-10:]))
		}
	}
	return all
}

// wait lets time pass, and runs whatever falls due.
func (s *lineFixture) wait(duration time.Duration, machineCount int) []*types.Task {
	s.now = s.now.Add(duration)
	return s.settle(machineCount)
}

// restart replaces the planner by one that is rebuilt from copies of the records.
func (s *lineFixture) restart() {
	s.Planner = New(s.settings)
	for i, t := range s.attempts {
		s.attempts[i] = new(*t)
	}
	s.showHead()
	s.restore(func(t *types.Task) bool { return !t.Status.Done() })
}

func (s *lineFixture) entry(name string) mergequeue.Entry {
	entry, _ := s.queue.Entry(mergequeue.EntryID(name))
	return entry
}

// expectQueue compares the target's changes with a list such as "a b", and the rejected ones with another.
func (s *lineFixture) expectQueue(landed, rejected string) {
	s.t.Helper()
	names := map[mergequeue.State][]string{}
	for _, e := range slices.Backward(s.queue.Ended()) {
		names[e.State] = append(names[e.State], string(e.ID))
	}
	got := [2]string{strings.Join(names[mergequeue.Landed], " "), strings.Join(names[mergequeue.Rejected], " ")}
	expect(s.t, "landed and rejected changes", got, [2]string{landed, rejected})
}

// expectWaits compares with lines such as "a blocked: the required task ...".
func (s *lineFixture) expectWaits(want ...string) {
	s.t.Helper()
	var got []string
	for _, w := range s.Waits(mainTarget) {
		got = append(got, fmt.Sprintf("%s %s: %s", w.Entry, w.Kind, w.Reason))
	}
	expect(s.t, "waits", got, want)
}

// changesOf returns a list such as "a@x+y b@x", without the commit that the changes started from. That one reads "base".
func changesOf(tasks []*types.Task) string {
	var words []string
	for _, t := range tasks {
		_, changes, _ := strings.Cut(string(t.Commit), "+")
		words = append(words, fmt.Sprintf("%s@%s", t.Name, cmp.Or(changes, "base")))
	}
	return strings.Join(words, " ")
}

func ofTask(name types.TaskName) func(*types.Task) bool {
	return func(t *types.Task) bool { return t.Name == name }
}

func countRuns(tasks []*types.Task, counts func(*types.Task) bool) (count int) {
	for _, t := range tasks {
		if counts(t) {
			count++
		}
	}
	return count
}
