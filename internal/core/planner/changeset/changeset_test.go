package changeset

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestEachRecordIsListedOnceUntilItIsTaken(t *testing.T) {
	var s Set
	a, b, job := &types.Task{ID: "a"}, &types.Task{ID: "b"}, &types.Job{ID: "j"}
	for range 2 {
		s.AddTask(b)
		s.AddTask(a)
		s.AddJob(job)
	}
	s.AddStreak("linux", 3)
	s.AddStreak("linux", 0)
	s.AddSize("test", types.Size{MemoryBytes: 8})
	assert.Equal(t, "changes", s.Take(), Records{
		Tasks: []*types.Task{b, a}, Jobs: []*types.Job{job}, Streaks: types.Streaks{"linux": 0}, Sizes: types.Sizes{"test": {MemoryBytes: 8}},
	})
	s.AddTask(a)
	assert.Equal(t, "the next changes", s.Take(), Records{Tasks: []*types.Task{a}})
}

func TestAJobHasAFinishingTimeOnlyWhileItIsDone(t *testing.T) {
	var s Set
	job := &types.Job{Status: types.JobInProgress}
	for i, step := range []struct {
		status   types.JobStatus
		finished time.Time
		changes  int
	}{
		{types.JobInProgress, time.Time{}, 0},
		{types.JobFailure, time.Unix(1, 0), 1},
		{types.JobFailure, time.Unix(1, 0), 0},
		{types.JobInProgress, time.Time{}, 1},
	} {
		s.SetJobStatus(time.Unix(int64(i), 0), job, step.status)
		assert.Equal(t, "finished", job.Finished, step.finished)
		assert.Equal(t, "changes", len(s.Take().Jobs), step.changes)
	}
}
