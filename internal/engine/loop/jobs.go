package loop

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// maxOpenJobs bounds the unfinished jobs that are not regular.
const maxOpenJobs = 20_000

// Submission asks for jobs of a tasks file, at a state that is a try's if they are try jobs.
type Submission struct {
	types.RepoState
	File *spec.File
	Jobs []*spec.Job
	By   types.Actor
}

// Submit makes forced or try jobs.
func (d *Requests) Submit(ctx context.Context, sub Submission) ([]types.Job, error) {
	return change(ctx, d, func(s *session) (jobs []types.Job, err error) {
		if s.applied[sub.Repo] == nil {
			return nil, errorf(ErrUnavailable, "%s has not been read yet", sub.Repo)
		} else if err := s.checkRoom(len(sub.Jobs)); err != nil {
			return nil, err
		}
		var made []*types.Job
		action, place := types.ActionTrigger, sub.Commit.Short()
		if sub.IsTry() {
			action, place = types.ActionTry, fmt.Sprintf("%s (%s)", sub.Patch.Ref, place)
			made, err = s.try(sub)
		} else {
			made = s.addJobs(sub, types.JobForced, true)
		}
		if err != nil {
			return nil, err
		}
		var names []string
		for _, job := range made {
			jobs, names = append(jobs, *job), append(names, string(job.Name))
		}
		s.note(sub.By, action, "at %s: %s", place, strings.Join(names, ", "))
		return jobs, nil
	})
}

func (s *session) checkRoom(more int) error {
	if open := len(s.planner.OpenJobs()); open+more > maxOpenJobs {
		return errorf(ErrLimit, "%d forced, try and periodic jobs are unfinished, and %d more would pass the limit of %d", open, more, maxOpenJobs)
	}
	return nil
}

func (s *session) newJob(sub Submission, name types.JobName, kind types.JobKind) *types.Job {
	var id [8]byte
	rand.Read(id[:])
	return &types.Job{
		ID: types.JobID(hex.EncodeToString(id[:])), RepoState: sub.RepoState, Name: name, Kind: kind,
		Status: types.JobInProgress, RequestedBy: sub.By, Created: s.now(),
	}
}

func (s *session) addJobs(sub Submission, kind types.JobKind, isolated bool) (jobs []*types.Job) {
	for _, j := range sub.Jobs {
		job := s.newJob(sub, j.Name, kind)
		if job.Isolated = isolated; isolated && len(jobs) > 0 {
			job.Batch = jobs[0].ID
		}
		_ = s.planner.AddJob(s.now(), job, sub.File) // the job is the file's, and isolated or a try's
		jobs = append(jobs, job)
	}
	s.wakePools()
	return jobs
}

// Cancel ends an unfinished job, and returns the tasks that are being stopped for it.
func (d *Requests) Cancel(ctx context.Context, by types.Actor, id types.JobID, reason string) (types.Job, []types.TaskID, error) {
	type outcome struct {
		job     types.Job
		stopped []types.TaskID
	}
	o, err := change(ctx, d, func(s *session) (o outcome, _ error) {
		if job, found := s.planner.Job(id); !found {
			return o, errorf(ErrNotFound, "there is no unfinished job %q", id)
		} else if job.Status.Done() {
			return o, errorf(ErrNotNow, "job %s has already ended as %s", id, job.Status)
		}
		o.job, o.stopped = s.cancelJob(id, by, reason)
		s.note(by, types.ActionCancel, "%s at %s (%s)", o.job.Name, o.job.Commit.Short(), id)
		return o, nil
	})
	return o.job, o.stopped, err
}

// StopLeftovers stops the tasks that run on for a forced, try or periodic job that has failed.
func (d *Requests) StopLeftovers(ctx context.Context, by types.Actor, job *types.Job) ([]types.TaskID, error) {
	return change(ctx, d, func(s *session) ([]types.TaskID, error) {
		stopped := s.stopLeftovers(by, func(t *types.Task) bool {
			return t.TaskKey == job.TaskKey(t.Name) && s.planner.IsOfJob(t.ID, job.Name)
		})
		if len(stopped) == 0 {
			return nil, errorf(ErrNotNow, "job %s has already ended as %s", job.ID, job.Status)
		}
		s.note(by, types.ActionCancel, "the last tasks of %s at %s (%s)", job.Name, job.Commit.Short(), job.ID)
		return stopped, nil
	})
}

func (s *session) stopLeftovers(by types.Actor, matches func(*types.Task) bool) (stopped []types.TaskID) {
	for id, f := range s.flights {
		if matches(f.task) && s.planner.CancelLeftover(id, by) {
			stopped = append(stopped, s.stop(f))
		}
	}
	slices.Sort(stopped)
	return stopped
}

func (s *session) cancelJob(id types.JobID, by types.Actor, reason string) (job types.Job, stopped []types.TaskID) {
	job, tasks := s.planner.CancelJob(s.now(), id, by, reason)
	for _, task := range tasks {
		stopped = append(stopped, s.stop(s.flights[task.ID]))
	}
	return job, stopped
}

// stop takes a task that the planner has marked as canceled.
func (s *session) stop(f *flight) types.TaskID {
	s.afterSave = append(s.afterSave, func() {
		f.canceled.Store(true)
		s.look(f, telemetry.FromPoll)
	})
	return f.id
}
