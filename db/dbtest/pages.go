package dbtest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// pages gives several records the same time of creation, so that a page can end among them.
func (s *suite) pages() {
	var batch db.Batch
	for n := range 10 {
		t, j := newTask(n, "r", "c", "t"), newJob(n, "r", "c", types.JobForced)
		t.Created = epoch.Add(time.Duration(n/4) * time.Second)
		j.Created = t.Created
		batch.Tasks = append(batch.Tasks, t)
		batch.Jobs = append(batch.Jobs, j)
	}
	s.must(s.store.Write(s.Context(), batch))
	slices.Reverse(batch.Tasks)
	slices.Reverse(batch.Jobs)
	here := []types.CommitID{"c"}
	for _, q := range []db.TaskQuery{{}, {Repo: "r", Name: "t"}, {Repo: "r", Commits: here}, {Unfinished: true}} {
		for want := range slices.Chunk(batch.Tasks, 3) {
			q.Newest = 3
			assert.Equal(s, fmt.Sprintf("%+v", q), s.tasks(q), want)
			q.Before = db.Position{Created: want[len(want)-1].Created, ID: string(want[len(want)-1].ID)}
		}
		assert.Equal(s, "after the last page", s.tasks(q), nil)
	}
	for _, q := range []db.JobQuery{{}, {Requests: true}, {Repo: "r", Commits: here}, {OpenRequests: true}} {
		for want := range slices.Chunk(batch.Jobs, 3) {
			q.Newest = 3
			assert.Equal(s, fmt.Sprintf("%+v", q), s.jobs(q), want)
			q.Before = db.Position{Created: want[len(want)-1].Created, ID: string(want[len(want)-1].ID)}
		}
	}
}

func (s *suite) parts() {
	all := db.State{
		SkipRules: map[string]*types.SkipRule{"k": {Name: "k", Added: epoch, Expires: epoch.Add(time.Hour)}},
		Tokens:    map[string]*types.Token{"k": {Name: "k", Role: types.RoleWorker, Pools: []types.Pool{"p"}, Hash: "h", CreatedBy: "a", Created: epoch}},
		Pauses:    map[types.Pool]*types.Pause{"k": {By: "a", Reason: "r", Since: epoch}},
		Streaks:   types.Streaks{"k": 1},
		Sizes:     types.Sizes{"r\nt\n1": {MemoryBytes: 2, Worked: 2, Calm: 1}},
		Histories: map[types.Repo][]types.CommitID{"k": {"c"}},
		Clocks:    map[string]*db.Clock{"k": {Schedule: "s", Until: epoch}},
		Changes:   map[string]*types.Change{"k": {Time: epoch, By: "a", Action: types.ActionPause, Subject: "p"}},
		Notices:   map[string]*db.Notice{"k": {Target: "t", Subject: "s", Body: "{}", Created: epoch}},
		Told:      map[string]bool{"k": true},
		Marks:     map[db.Mark]string{"k": "m"},
	}
	assert.Equal(s, "entries, one for each part", all.Len(), reflect.TypeFor[db.State]().NumField())
	s.must(s.store.Write(s.Context(), db.Batch{State: all}))
	assert.Equal(s, "all", assert.Must(s.store.State(s.Context())), all)
	assert.Equal(s, "two parts", assert.Must(s.store.State(s.Context(), db.Tokens, db.Told)), db.State{Tokens: all.Tokens, Told: all.Told})
}

func (s *suite) deletion() {
	var batch db.Batch
	for n := range 4 {
		t := newTask(n, "r", "c", "t")
		t.Created = epoch.Add(time.Duration(n) * time.Second)
		t.Discarded = n == 1
		batch.Tasks = append(batch.Tasks, t)
		batch.Jobs = append(batch.Jobs, newJob(n, "r", "c", types.JobForced))
	}
	s.must(s.store.Write(s.Context(), batch))
	counts := func() (all []int64) {
		for n := range 5 {
			all = append(all, assert.Must(s.store.CountTasks(s.Context(), epoch.Add(time.Duration(n)*time.Second))))
		}
		return all
	}
	assert.Equal(s, "counts", counts(), []int64{0, 1, 2, 3, 4})
	s.must(s.store.Write(s.Context(), db.Batch{DeleteTasks: []types.TaskID{batch.Tasks[0].ID, batch.Tasks[2].ID, "absent"}, DeleteJobs: []types.JobID{batch.Jobs[0].ID}}))
	s.reopen()
	assert.Equal(s, "counts of the rest", counts(), []int64{0, 0, 1, 1, 2})
	assert.Equal(s, "tasks", s.tasks(db.TaskQuery{WithDiscarded: true}), choose(batch.Tasks, []int{1, 3}))
	assert.Equal(s, "jobs", s.jobs(db.JobQuery{}), batch.Jobs[1:])
	assert.Equal(s, "a change to one that is gone conflicts", errors.Is(s.write(batch.Tasks[0]), db.ErrConflict), true)
}
