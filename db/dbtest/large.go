package dbtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func commitIDs(count int) (commits []types.CommitID) {
	for i := range count {
		commits = append(commits, types.CommitID(fmt.Sprintf("%040x", i)))
	}
	return commits
}

// manyTasks returns attempts that are each at a different commit.
func manyTasks(count int) (tasks []*types.Task) {
	for i, commit := range commitIDs(count) {
		tasks = append(tasks, newTask(i, "r", commit, "t"))
	}
	return tasks
}

func (s *suite) large() {
	if testing.Short() {
		s.Skip("it writes thousands of records")
	}
	tasks, commits := manyTasks(1200), commitIDs(20_000)
	tasks[0].Blamelist = commits
	last := tasks[len(tasks)-1]
	last.Version = 7
	if !errors.Is(s.write(tasks...), db.ErrConflict) || len(s.tasks(db.TaskQuery{})) > 0 {
		s.Error("a large batch with a conflict at its end was not refused whole")
	}
	last.Version = 0
	for _, t := range tasks[1:] {
		t.Discarded = true
	}
	s.must(s.write(tasks...))
	assert.Equal(s, "tasks", s.tasks(db.TaskQuery{Repo: "r", Commits: commits[:1100], WithDiscarded: true}), tasks[:1100])
	assert.Equal(s, "the newest, behind many that do not match", s.tasks(db.TaskQuery{Repo: "r", Name: "t", Newest: 1}), tasks[:1])
}

func (s *suite) hugeRecords() {
	if testing.Short() {
		s.Skip("it writes many megabytes")
	}
	tasks := manyTasks(3)
	for _, size := range []int{4 << 20, 1 << 20, 10} {
		history := map[types.Repo][]types.CommitID{"r": commitIDs(size/40 + 1)}
		for i, t := range tasks {
			t.Detail = strings.Repeat(fmt.Sprint("é", i), size/3)
		}
		s.must(s.store.Write(s.Context(), db.Batch{Tasks: tasks, State: db.State{Histories: history}}))
		state, err := s.store.State(s.Context())
		s.must(err)
		same := func(a, b *types.Task) bool { return a.Detail == b.Detail && a.Version == b.Version }
		if !slices.EqualFunc(s.tasks(db.TaskQuery{}), tasks, same) || !slices.Equal(state.Histories["r"], history["r"]) {
			s.Errorf("records of %d bytes did not come back whole", size)
		}
	}
}

func (s *suite) export() {
	want := db.Batch{Tasks: manyTasks(700), Jobs: []*types.Job{newJob(1, "r", "c", types.JobForced)}, State: db.State{Streaks: types.Streaks{"k": 1}}}
	want.Tasks[0].Discarded = true
	s.must(s.store.Write(s.Context(), want))
	var got db.Batch
	visits := 0
	s.must(s.store.Export(s.Context(), func(batch db.Batch) error {
		got.Tasks = append(got.Tasks, batch.Tasks...)
		got.Jobs = append(got.Jobs, batch.Jobs...)
		if len(batch.State.Streaks) > 0 {
			got.State = batch.State
		}
		// None of these changes may show in the export.
		visits++
		return s.store.Write(s.Context(), db.Batch{
			Tasks: []*types.Task{newTask(-visits, "r", "c", "later")}, Jobs: []*types.Job{newJob(-visits, "r", "c", types.JobTry)},
			State: db.State{Streaks: types.Streaks{"k": 2}},
		})
	}))
	slices.SortFunc(got.Tasks, func(a, b *types.Task) int { return a.Created.Compare(b.Created) })
	assert.Equal(s, "what was exported", got, want)
	stop := errors.New("stop")
	if err := s.store.Export(s.Context(), func(db.Batch) error { return stop }); !errors.Is(err, stop) {
		s.Errorf("got %v, want the visitor's error", err)
	}
}
