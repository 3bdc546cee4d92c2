package retention

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/storecopy"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestTestResultsLiveAsLongAsTheirAttempt(t *testing.T) {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "store.db")))
	defer store.Close()
	// Each attempt has a failure of its own, and shares its other chunks. The new one is saved first, so that
	// the older ones could shorten the life of those.
	var attempts []*types.Task
	for n, age := range []time.Duration{day, 20 * day, 30 * day} {
		attempt := &types.Task{ID: types.TaskID(fmt.Sprint(n)), Created: time.Now().Add(-age)}
		attempt.Repo, attempt.Commit, attempt.Name, attempt.Status = "r", types.CommitID(attempt.ID), "test", types.TaskFailure
		cases := make([]testresult.Case, 3000)
		for i := range cases {
			cases[i].Test = testresult.Test{Name: types.TestName(fmt.Sprintf("Test%04d", i)), Status: testresult.Passed}
		}
		cases[n*1000].Status, cases[n*1000].Message = testresult.Failed, "wrong"
		id, _, err := teststore.New(store).Save(t.Context(), attempt, teststore.Results{Cases: cases})
		attempt.Tests = &types.TestSummary{Results: id}
		assert.Equal(t, "save", errors.Join(err, store.Write(t.Context(), db.Batch{Tasks: []*types.Task{attempt}})), nil)
		attempts = append(attempts, attempt)
	}
	check := func(age time.Duration, inUse types.CommitID, want ...types.TaskID) {
		t.Helper()
		assert.Must(SweepRecords(t.Context(), store, Limit{Age: age, Size: None().Size}, time.Now(), func(c RepoCommit) bool { return c.Commit == inUse }))
		var loaded, listed []types.TaskID
		for _, attempt := range attempts {
			_, err := teststore.New(store).Load(t.Context(), attempt)
			if err == nil {
				loaded = append(loaded, attempt.ID)
			} else if !errors.Is(err, teststore.ErrNotFound) {
				t.Error(err)
			}
		}
		for _, entry := range assert.Must(teststore.New(store).Attempts(t.Context(), teststore.Query{Repo: "r", Suite: "test"})) {
			listed = append(listed, entry.ID)
		}
		assert.Equal(t, "attempts with results", loaded, want)
		assert.Equal(t, "attempts in the history", listed, want)
	}
	check(25*day, "2", "0", "1", "2")
	check(10*day, "2", "0", "2")
	check(time.Minute, "2", "2")
	check(time.Minute, "")
	assert.Equal(t, "the store is empty", assert.Must(storecopy.IsEmpty(t.Context(), store)), true)
}
