package persist

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAReadIncludesWhatWasWrittenAfterItsFetch(t *testing.T) {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
	defer store.Close()
	writer := NewWriter(NewStore(store, slog.New(slog.DiscardHandler)))
	write := func(changes planner.Records) {
		writer.AddPlannerChanges(changes)
		assert.Must(writer.Write(t.Context()))
	}
	newTask := func(id types.TaskID, repo types.Repo, commit types.CommitID, second int64) *types.Task {
		key := types.TaskKey{RepoState: types.RepoState{Repo: repo, Commit: commit}, Name: "test"}
		return &types.Task{ID: id, TaskKey: key, Created: time.Unix(second, 0).UTC(), TaskResult: types.TaskResult{Status: types.TaskRunning}}
	}
	unchanged, ends, discarded := newTask("unchanged", "repo", "a", 4), newTask("ends", "repo", "b", 2), newTask("discarded", "repo", "a", 3)
	job := &types.Job{ID: "job", RepoState: ends.RepoState, Kind: types.JobRegular, Status: types.JobInProgress, Created: ends.Created}
	write(planner.Records{Tasks: []*types.Task{unchanged, ends, discarded}, Jobs: []*types.Job{job}})

	commits := []types.CommitID{"a", "b", "a"}
	read := writer.BeginRead("repo", commits)
	fetched := assert.Must(read.Fetch(t.Context()))
	ends.Status, job.Status, discarded.Discarded = types.TaskSuccess, types.JobSuccess, true
	write(planner.Records{Jobs: []*types.Job{job}, Tasks: []*types.Task{
		ends, discarded, newTask("new", "repo", "a", 1), newTask("other commit", "repo", "c", 5), newTask("other repository", "other", "a", 6),
	}})
	records := writer.FinishRead(read, fetched).At(append(commits, "c"))

	var got []string
	for _, task := range records.Tasks {
		got = append(got, fmt.Sprint(task.ID, " ", task.Status, " ", task.Version))
	}
	for _, job := range records.Jobs {
		got = append(got, fmt.Sprint(job.ID, " ", job.Status, " ", job.Version))
	}
	assert.Equal(t, "records", got, []string{"new RUNNING 1", "ends SUCCESS 2", "unchanged RUNNING 1", "job SUCCESS 2"})
	assert.Equal(t, "reads that are still followed", len(writer.reads), 0)
}
