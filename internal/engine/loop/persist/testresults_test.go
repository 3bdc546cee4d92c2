package persist

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAReadBringsTheAttemptsTestResults(t *testing.T) {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	defer store.Close()
	w := NewWriter(NewStore(store, slog.New(slog.DiscardHandler)))
	// Each attempt has one test, which is named after it.
	end := func(id types.TaskID, patch types.Patch) (*types.Task, *testresult.Set) {
		task := &types.Task{ID: id, Created: time.Now()}
		task.RepoState = types.RepoState{Repo: "r", Commit: "c", Patch: patch}
		cases := []testresult.Case{{Test: testresult.Test{Name: types.TestName(id), Status: testresult.Failed}}}
		results, set, err := teststore.New(store).Save(t.Context(), task, teststore.Results{Cases: cases})
		assert.Equal(t, "save", err, nil)
		task.Tests = &types.TestSummary{Results: results}
		return task, set
	}
	write := func(tasks ...*types.Task) {
		w.AddPlannerChanges(planner.Records{Tasks: tasks})
		assert.Must(w.Write(t.Context()))
	}
	stored, _ := end("stored", types.Patch{})
	try, _ := end("try", types.Patch{Ref: "refs/try/1"})
	gone, _ := end("gone", types.Patch{})
	gone.Tests.Results = "gone"
	write(stored, try, gone)
	late, set := end("late", types.Patch{})
	w.HoldTestResults(late.Tests.Results, set)

	read := w.BeginRead("r", []types.CommitID{"c"})
	fetched := assert.Must(read.Fetch(t.Context()))
	write(late)
	records := w.FinishRead(read, fetched)

	failures := func(records planner.Records) (names []types.TestName) {
		for _, task := range records.Tasks {
			names = append(names, testresult.Names(records.TestResults[task.Tests.Results].Failed())...)
		}
		return names
	}
	assert.Equal(t, "at the commit", failures(records.At([]types.CommitID{"c"})), []types.TestName{"stored", "try", "late"})
	assert.Equal(t, "of the try run", failures(records.TryRuns()[try.RepoState].Attempts()), []types.TestName{"try"})
}
