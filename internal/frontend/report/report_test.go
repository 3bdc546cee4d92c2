package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// outcomeOf makes a linear history of commits c1, c2 and so on, which have the named tasks but no results.
func outcomeOf(t *testing.T, commits int, names ...types.TaskName) *Outcome {
	var tasks []*spec.Task
	for _, name := range names {
		tasks = append(tasks, &spec.Task{Name: name})
	}
	file, err := spec.Link(tasks, nil)
	if err != nil {
		t.Fatal(err)
	}
	r := Repo{Snapshot: &repowatch.Snapshot{Files: map[types.CommitID]*repowatch.TasksFile{}}, Descriptions: map[types.CommitID]repo.Description{}}
	shared := &repowatch.TasksFile{File: file}
	for i := 1; i <= commits; i++ {
		id := types.CommitID(fmt.Sprint("c", i))
		r.Snapshot.Commits = append(r.Snapshot.Commits, planner.Commit{Commit: history.Commit{ID: id, Head: i == commits}, File: file})
		r.Snapshot.Files[id], r.Descriptions[id] = shared, repo.Description{Subject: fmt.Sprint("Subject ", i), Author: "A", Email: "a@example.com"}
	}
	return &Outcome{Repos: []Repo{r}, HeadJobs: []types.Job{{Status: types.JobSuccess}}, LogPath: func(*types.Task) string { return "" }}
}

// add adds an attempt whose blamelist is the commits numbered from and to, and those between. It ran at the last one.
func (o *Outcome) add(name types.TaskName, from, to int, status types.TaskStatus, reason types.Reason) {
	t := &types.Task{TaskResult: types.TaskResult{Status: status, Reason: reason, ExitCode: 1}}
	for i := from; i <= to; i++ {
		t.Name, t.Commit = name, types.CommitID(fmt.Sprint("c", i))
		t.Blamelist = append(t.Blamelist, t.Commit)
	}
	o.Repos[0].Tasks = append(o.Repos[0].Tasks, t)
}

func expectText(t *testing.T, o *Outcome, width int, want string) {
	t.Helper()
	var got strings.Builder
	if err := o.WriteText(&got, Style{Width: width}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(strings.TrimPrefix(want, "\n"), got.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestALongGridIsFoldedAndLongNamesAreNumbered(t *testing.T) {
	const tests, lint = "integration-tests-with-postgres", "lint-of-everything-there-is"
	o := outcomeOf(t, 20, tests, lint)
	o.add(tests, 1, 9, types.TaskSuccess, types.ReasonExit)
	o.add(tests, 10, 10, types.TaskFailure, types.ReasonExit)
	o.add(tests, 11, 20, types.TaskMishap, types.ReasonTimeout)
	o.add(lint, 1, 19, types.TaskMishap, types.ReasonSkipped)
	o.add(lint, 20, 20, types.TaskFailure, types.ReasonExit)
	o.add(lint, 20, 20, types.TaskSuccess, types.ReasonExit)
	o.Culprits = []planner.Culprit{{Task: tests, Kind: planner.CulpritCommit, Commits: []types.CommitID{"c10"}}}
	o.Culprits[0].Confidence, o.Culprits[0].Before.Passes, o.Culprits[0].After.Failures = 0.9968, 9, 11
	o.Flakes = []planner.Flake{{Task: lint, Commit: "c20"}}
	o.HeadJobs = append(o.HeadJobs, types.Job{Name: "slow", Status: types.JobMishap})
	expectText(t, o, 80, `
[1]  integration-tests-with-postgres
[2]  lint-of-everything-there-is

commit    [1]    [2]    subject
c20       FAIL   flake  Subject 20
c19        |     skip   Subject 19
c18        |      -     Subject 18
...        |      -     7 more commits
c10       FAIL    -     <- culprit: Subject 10
c9        pass    -     Subject 9
c8         |      -     Subject 8
...        |      -     7 more commits

| marks a commit that a newer result stands for.

integration-tests-with-postgres was broken by commit c10
    c10  Subject 10
              by A <a@example.com>
    This is 99.6% sure: it failed 11 of 11 runs from there on, and 0 of 9 before.
    It failed 1 time there, and never passed (exit code 1).

lint-of-everything-there-is is flaky: it both passed and failed at c20.

Not passing at the head: slow (1 of 2 jobs).
`)
}

func TestOfManyTasksOnlyThoseWithProblemsAreShown(t *testing.T) {
	names := []types.TaskName{"odd"}
	for i := range 100 {
		names = append(names, types.TaskName(fmt.Sprint("t", i)))
	}
	o := outcomeOf(t, 1, names...)
	for _, name := range names[1:] {
		o.add(name, 1, 1, types.TaskSuccess, types.ReasonExit)
	}
	o.add("odd", 1, 1, types.TaskMishap, types.ReasonInterrupted)
	o.Interrupted = true
	expectText(t, o, 80, `
commit    odd    subject
c1        stop   Subject 1

100 tasks not shown: 100 pass, and 0 have not run. --json has every result.

odd has no result at the head, c1
    interrupted

The run was interrupted. Run it again to carry on.
`)
}
