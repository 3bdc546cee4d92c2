package planner

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/types"
)

func TestATargetWithoutAResultFailsOnlyBetweenTwoFailures(t *testing.T) {
	for name, c := range map[string]struct {
		// c2, which the change is merged onto, never runs.
		c1Fails, c3Fails bool
		want             types.CommitID
	}{
		"it fails on both sides":   {true, true, "c1"},
		"it may have been the fix": {true, false, ""},
		"it may still have passed": {false, true, ""},
	} {
		s := newFixture(t, Settings{}, oneTask)
		s.failWhere(func(t *types.Task) bool {
			return t.IsTry() || c.c1Fails && t.Commit == "c1" || c.c3Fails && t.Commit == "c3"
		})
		s.push(1, time.Minute)
		s.drain(1)
		s.push(2, time.Minute)
		s.drain(1)
		patch := types.Patch{Ref: "refs/pull/1/head", Merge: types.Merge{Into: "refs/heads/main", Onto: "c2", Commit: "merge"}}
		job := &types.Job{ID: "j", RepoState: types.RepoState{Repo: testRepo, Commit: "change", Patch: patch}, Name: "test", Kind: types.JobTry, Status: types.JobInProgress}
		expect(t, "adding the job", s.AddJob(s.now, job, s.file), nil)
		s.drain(1)
		s.CompareNewFailures()
		expect(t, name, job.AlsoFailsAt, c.want)
		expect(t, name+": the status", job.Status, types.JobFailure)
	}
}
