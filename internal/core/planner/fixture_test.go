package planner

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/types"
)

const testRepo types.Repo = "repo"

var testStart = time.Date(2025, 1, 15, 12, 0, 0, 0, time.UTC)

func counter() func() types.TaskID {
	count := 0
	return func() types.TaskID { count++; return types.TaskID(fmt.Sprintf("t%04d", count)) }
}

// fixture plays a short history to a planner. Commits are named c1, c2 and so on, unless a test names them.
type fixture struct {
	*Planner
	t     *testing.T
	now   time.Time
	graph history.Graph
	head  types.CommitID
	// file is the tasks file that the next commit gets.
	file  *spec.File
	files map[types.CommitID]*spec.File
	// window selects the commits, apart from the head's branch, which publish adds.
	window history.Query
	// minCommits is how many commits of the head's branch are scheduled. By default all are.
	minCommits int
	// outcome says how a task ends. By default it succeeds.
	outcome func(*types.Task) types.TaskResult
	// trees holds the version of each folder at each commit, for the tasks with paths. A folder that is not listed has version 0.
	trees map[types.CommitID]tree
	// jobs counts the requested jobs, to give each an ID.
	jobs int
}

// These are the settings that imitate Skia's scheduler, and the settings of the serve and run commands.
var (
	skiaRules  = Settings{Decay: 1, Backfill: true, FailFast: true}
	serveRules = Settings{Decay: DefaultDecay, Backfill: true, Search: true}
	runRules   = Settings{Decay: DefaultDecay, Search: true}
)

var (
	passed  = types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}
	failed  = types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 1}
	skipped = types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 125}
)

func mishap(reason types.Reason) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason}
}

const oneTask = `tasks: {test: {command: x, skip_exit_codes: [125]}}`

func newFixture(t *testing.T, settings Settings, tasks string) *fixture {
	if settings.NewID == nil {
		settings.NewID = counter()
	}
	s := &fixture{Planner: New(settings), t: t, now: testStart, files: map[types.CommitID]*spec.File{}, minCommits: math.MaxInt}
	s.outcome = func(*types.Task) types.TaskResult { return passed }
	s.define(tasks)
	return s
}

// define sets the tasks file of the commits that follow.
func (s *fixture) define(tasks string) {
	s.t.Helper()
	result, err := tasksfile.Parse("tasks.yaml", []byte(tasks), "p")
	if err != nil {
		s.t.Fatal(err)
	}
	s.file = result.File
}

// commit adds a commit and makes it the head. The planner learns of it at the next publish.
func (s *fixture) commit(id types.CommitID, parents ...types.CommitID) {
	s.graph.Add(id, parents, s.now)
	s.files[id], s.head = s.file, id
}

// push adds commits on top of the head, each some time after the last.
func (s *fixture) push(count int, apart time.Duration) {
	for range count {
		s.now = s.now.Add(apart)
		s.commit(types.CommitID(fmt.Sprint("c", len(s.files)+1)), s.head)
	}
	s.publish()
}

// publish gives the planner the present window.
func (s *fixture) publish() {
	query := s.window
	query.Branches = append([]history.Branch{{Head: s.head, MinCommits: s.minCommits}}, query.Branches...)
	var commits []Commit
	for _, c := range s.graph.Window(query).Commits {
		commits = append(commits, Commit{Commit: c, File: s.files[c.ID], Untouched: s.untouchedAt(c)})
	}
	s.SetHistory(s.now, testRepo, commits)
}

// number returns N for a task at the commit cN, and zero for any other.
func number(t *types.Task) (n int) {
	_, _ = fmt.Sscanf(string(t.Commit), "c%d", &n)
	return n
}

// breakAt makes the named tasks, or all tasks, fail from a commit on.
func (s *fixture) breakAt(commit int, names ...types.TaskName) {
	s.failWhere(func(t *types.Task) bool {
		return number(t) >= commit && (names == nil || slices.Contains(names, t.Name))
	})
}

// failWhere makes more tasks fail. The others end as before.
func (s *fixture) failWhere(fails func(*types.Task) bool) {
	before := s.outcome
	s.outcome = func(t *types.Task) types.TaskResult {
		if fails(t) {
			return failed
		}
		return before(t)
	}
}

func machines(count int, dimensions ...types.Dimension) []types.Machine {
	all := make([]types.Machine, count)
	for i := range all {
		all[i] = types.Machine{ID: types.MachineID(fmt.Sprint("m", i, dimensions)), Dimensions: append(types.Dimensions{"pool:p"}, dimensions...)}
	}
	return all
}

// begin plans one round, and leaves its tasks unfinished.
func (s *fixture) begin(free []types.Machine) (tasks []*types.Task) {
	for _, start := range s.Plan(s.now, free, nil) {
		tasks = append(tasks, start.Task)
	}
	return tasks
}

func (s *fixture) finish(tasks ...*types.Task) {
	for _, t := range tasks {
		s.Update(s.now, t.ID, Report{TaskResult: s.outcome(t)})
	}
}

// round runs as many tasks as there are machines, to their end.
func (s *fixture) round(count int) []*types.Task {
	tasks := s.begin(machines(count))
	s.finish(tasks...)
	return tasks
}

// drain runs rounds until nothing is left.
func (s *fixture) drain(count int) (all []*types.Task) {
	s.t.Helper()
	for tasks := s.round(count); len(tasks) > 0; tasks = s.round(count) {
		all = append(all, tasks...)
		if len(all) > 5000 {
			s.t.Fatal("the work does not end")
		}
	}
	if s.HasWork("p") {
		s.t.Error("nothing starts, but HasWork is true")
	}
	return all
}

// ask adds a forced or try job. Each try job has a patch of its own.
func (s *fixture) ask(kind types.JobKind, name types.JobName, commit types.CommitID) *types.Job {
	s.t.Helper()
	s.jobs++
	job := &types.Job{
		ID: types.JobID(fmt.Sprint("j", s.jobs)), RepoState: types.RepoState{Repo: testRepo, Commit: commit}, Name: name,
		Kind: kind, Isolated: kind == types.JobForced, Status: types.JobInProgress, Created: s.now,
	}
	if kind == types.JobTry {
		job.Patch.Issue = fmt.Sprint(s.jobs)
	}
	if err := s.AddJob(s.now, job, s.files[commit]); err != nil {
		s.t.Fatal(err)
	}
	return job
}

func (s *fixture) status(name types.JobName, commit types.CommitID) types.JobStatus {
	for _, job := range s.JobsAt(testRepo, commit) {
		if job.Name == name {
			return job.Status
		}
	}
	return ""
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateApprox(0, 1e-6)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// expectRuns compares tasks with a list such as "build@c1 test@c1".
func (s *fixture) expectRuns(tasks []*types.Task, want string) {
	s.t.Helper()
	var got []string
	for _, t := range tasks {
		got = append(got, fmt.Sprintf("%s@%s", t.Name, t.Commit))
	}
	expect(s.t, "tasks", strings.Join(got, " "), want)
}

// expectCulprits compares with lines such as "test range [c3 c4]".
func (s *fixture) expectCulprits(want ...string) {
	s.t.Helper()
	var got []string
	for _, c := range s.Culprits() {
		got = append(got, fmt.Sprint(c.Task, " ", c.Kind, " ", c.Commits))
	}
	expect(s.t, "culprits", got, want)
}

func scores(tasks []*types.Task) (all []float64) {
	for _, t := range tasks {
		all = append(all, t.Score)
	}
	return all
}

func isAncestor(g *history.Graph, ancestor, descendant types.CommitID) bool {
	return g.Reaches([]types.CommitID{descendant}, []types.CommitID{ancestor})
}
