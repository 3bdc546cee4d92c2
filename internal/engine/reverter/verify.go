package reverter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxSubmissions is how often a revert's jobs are started, if they end without a result.
	maxSubmissions = 3
	// maxWaitForHead is how long a revert that has passed waits for the result of a newer head, which may be a fix. On
	// a busy branch, the head may never have a result.
	maxWaitForHead = 10 * time.Minute
)

// verify runs the broken task on the reverted files, as a try job, and makes the revert Ready once that has passed.
func (s step) verify(ctx context.Context, branch standing) (revert.Revert, error) {
	if s.progress.passed.IsZero() {
		passed, next, err := s.test(ctx)
		if !passed {
			return next, err
		}
		s.progress.passed = s.Now()
	}
	record := s.record
	culprit, isSure := record.Candidate(branch.health)
	if isSure && (culprit.FailsAt == branch.head || s.Now().Sub(s.progress.passed) > maxWaitForHead) {
		record.State, record.Released = revert.Ready, s.Now().UTC()
	}
	return record, nil
}

// test reports whether the reverted files have passed. If not, it returns the record to store.
func (s step) test(ctx context.Context) (passed bool, _ revert.Revert, _ error) {
	record := s.record
	for _, id := range record.Jobs {
		if open, err := s.Requests.Job(ctx, id); open != nil || err != nil {
			return false, record, err
		}
	}
	file, objection, err := s.revertedTasks(ctx)
	if err != nil {
		return false, record, err
	}
	if objection != "" {
		return false, record.Ended(revert.Declined, objection), nil
	}
	if record.Submissions > 0 {
		attempts, err := s.DB.Tasks(ctx, db.TaskQuery{Repo: record.Repo, Commits: []types.CommitID{record.Head}})
		if err != nil {
			return false, record, err
		}
		if !slices.ContainsFunc(record.TasksToPass(file), func(t *spec.Task) bool { return !revert.HasPassed(t, attempts) }) {
			return true, record, nil
		}
		// A job fails as soon as one of its tasks does, and ours may be another that still runs.
		if slices.ContainsFunc(attempts, func(a *types.Task) bool { return !a.Status.Done() }) {
			return false, record, nil
		}
		objection, err = s.whyGiveUp(ctx)
		if err != nil {
			return false, record, err
		}
	}
	if objection != "" {
		return false, record.Ended(revert.Declined, objection), nil
	}
	record, err = s.submit(ctx, file)
	return false, record, err
}

// revertedTasks returns the tasks file of the revert's commit, or says why the revert cannot be tested.
func (s step) revertedTasks(ctx context.Context) (_ *spec.File, objection string, _ error) {
	if same, err := s.remake(ctx); !same {
		return nil, notRepeatable, err
	}
	file, err := s.repo.TasksAt(ctx, s.record.Head)
	switch {
	case file == nil || len(s.record.TasksToPass(file)) == 0:
		return nil, fmt.Sprintf("there is no task %s without it, so its revert cannot be tested", s.record.Task), err
	case revert.JobsFor(s.record.TasksToPass(file)) == nil:
		return nil, fmt.Sprintf("%s runs only in jobs with a head_only task, so its revert cannot be tested", s.record.Task), nil
	}
	return file, "", nil
}

// whyGiveUp looks at jobs that have ended without a pass. It returns "" if they are to be started again.
func (s step) whyGiveUp(ctx context.Context) (string, error) {
	jobs, err := s.DB.Jobs(ctx, db.JobQuery{Repo: s.record.Repo, Commits: []types.CommitID{s.record.Head}})
	if err != nil {
		return "", err
	}
	for _, job := range jobs {
		switch job.Status {
		case types.JobFailure:
			return fmt.Sprintf("the job %s fails with its revert too", job.Name), nil
		case types.JobCanceled:
			return fmt.Sprintf("the test of its revert was canceled by %s", job.CanceledBy), nil
		}
	}
	if s.record.Submissions >= maxSubmissions {
		return "the test of its revert could not finish", nil
	}
	return "", nil
}

// submit may be repeated, because the loop returns a job that is under way in place of a new one.
func (s step) submit(ctx context.Context, file *spec.File) (revert.Revert, error) {
	record := s.record
	state := types.RepoState{Repo: record.Repo, Commit: record.Head, Patch: types.Patch{Ref: mergequeue.RevertRef(record.Commit)}}
	jobs, err := s.Requests.Submit(ctx, loop.Submission{RepoState: state, File: file, Jobs: revert.JobsFor(record.TasksToPass(file)), By: types.TheScheduler})
	record.Jobs = nil
	for _, job := range jobs {
		record.Jobs = append(record.Jobs, job.ID)
	}
	record.Submissions++
	return record, err
}

func cancelJobs(ctx context.Context, requests *loop.Requests, record revert.Revert, reason string) error {
	for _, id := range record.Jobs {
		_, _, err := requests.Cancel(ctx, types.TheScheduler, id, reason)
		if err != nil && !errors.Is(err, loop.ErrNotFound) && !errors.Is(err, loop.ErrNotNow) {
			return err
		}
	}
	return nil
}
