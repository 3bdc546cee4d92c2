package loop

import (
	"context"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop/jobs"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// This file lists the requests that change something. Each returns only once its change is stored, together with
// who made it.

// noResult is the result of an operation that can only succeed or fail.
type noResult struct{}

// Submission asks for forced or try jobs.
type Submission = jobs.Submission

// DefaultTryJobs returns the jobs that a try run has unless it names some.
func DefaultTryJobs(file *spec.File, target types.Ref) []*spec.Job {
	return jobs.DefaultTryJobs(file, target)
}

// Submit creates forced or try jobs.
func (r *Requests) Submit(ctx context.Context, sub Submission) ([]types.Job, error) {
	op := &submitJobs{submission: sub}
	var needs prerequisites
	if sub.IsTry() {
		needs = prerequisites{recordsAt: sub.RepoState, records: &op.stored}
	}
	return change(ctx, r, op, needs)
}

type submitJobs struct {
	submission Submission
	// stored holds the earlier try jobs at the same commit, and their tasks.
	stored persist.Records
}

func (op *submitJobs) run(s *session) ([]types.Job, error) {
	return s.jobs.Submit(op.submission, op.stored)
}

// Cancel ends an unfinished job, and returns it with the tasks that are being stopped for it.
func (r *Requests) Cancel(ctx context.Context, by types.Actor, id types.JobID, reason string) (types.Job, []types.TaskID, error) {
	canceled, err := change(ctx, r, cancelJob{by, id, reason}, prerequisites{})
	return canceled.Job, canceled.Stopped, err
}

type cancelJob struct {
	by     types.Actor
	id     types.JobID
	reason string
}

func (op cancelJob) run(s *session) (jobs.Canceled, error) {
	return s.jobs.Cancel(op.by, op.id, op.reason)
}

// StopLeftovers stops the tasks that still run for a forced, try or periodic job that has already failed.
func (r *Requests) StopLeftovers(ctx context.Context, by types.Actor, job *types.Job) ([]types.TaskID, error) {
	return change(ctx, r, stopLeftovers{by, job}, prerequisites{})
}

type stopLeftovers struct {
	by  types.Actor
	job *types.Job
}

func (op stopLeftovers) run(s *session) ([]types.TaskID, error) {
	return s.jobs.StopLeftovers(op.by, op.job)
}

// AddSkipRule adds a rule that has passed planner.CheckSkipRule.
func (r *Requests) AddSkipRule(ctx context.Context, rule types.SkipRule) (types.SkipRule, error) {
	return change(ctx, r, addSkipRule{rule}, prerequisites{})
}

type addSkipRule struct{ rule types.SkipRule }

func (op addSkipRule) run(s *session) (types.SkipRule, error) { return s.controls.AddSkipRule(op.rule) }

// DeleteSkipRule removes a rule.
func (r *Requests) DeleteSkipRule(ctx context.Context, by types.Actor, name string) error {
	_, err := change(ctx, r, deleteSkipRule{by, name}, prerequisites{})
	return err
}

type deleteSkipRule struct {
	by   types.Actor
	name string
}

func (op deleteSkipRule) run(s *session) (noResult, error) {
	return noResult{}, s.controls.DeleteSkipRule(op.by, op.name)
}

// AddMute adds a person's mute that lasts from now on, or replaces the one with the same repository, task and test.
func (r *Requests) AddMute(ctx context.Context, mute testresult.Mute, lifetime time.Duration) (testresult.Mute, error) {
	return change(ctx, r, addMute{mute, lifetime}, prerequisites{})
}

type addMute struct {
	mute     testresult.Mute
	lifetime time.Duration
}

func (op addMute) run(s *session) (testresult.Mute, error) { return s.mutes.Add(op.mute, op.lifetime) }

// MuteKey identifies a mute.
type MuteKey = persist.MuteKey

// DeleteMute removes a mute, and returns it.
func (r *Requests) DeleteMute(ctx context.Context, by types.Actor, key MuteKey) (testresult.Mute, error) {
	return change(ctx, r, deleteMute{by, key}, prerequisites{})
}

type deleteMute struct {
	by  types.Actor
	key MuteKey
}

func (op deleteMute) run(s *session) (testresult.Mute, error) { return s.mutes.Delete(op.by, op.key) }

// SetPaused pauses or resumes a pool. It changes nothing if the pool is in that state already.
func (r *Requests) SetPaused(ctx context.Context, by types.Actor, name types.Pool, paused bool, reason string) error {
	_, err := change(ctx, r, setPaused{by, name, paused, reason}, prerequisites{})
	return err
}

type setPaused struct {
	by     types.Actor
	pool   types.Pool
	paused bool
	reason string
}

func (op setPaused) run(s *session) (noResult, error) {
	return noResult{}, s.controls.SetPaused(op.by, op.pool, op.paused, op.reason)
}

// Note adds a change that was made outside the loop, such as to a worker, to the audit log.
func (r *Requests) Note(ctx context.Context, by types.Actor, action types.Action, subject string) error {
	_, err := change(ctx, r, noteChange{by, action, subject}, prerequisites{})
	return err
}

type noteChange struct {
	by      types.Actor
	action  types.Action
	subject string
}

func (op noteChange) run(s *session) (noResult, error) {
	s.audit.Add(op.by, op.action, op.subject)
	return noResult{}, nil
}

// Sync returns once the loop has applied the snapshots that these repositories have published so far, and has
// stored the jobs that follow from them.
func (r *Requests) Sync(ctx context.Context, repos ...types.Repo) error {
	_, err := change(ctx, r, syncRepos{}, prerequisites{repos: repos})
	return err
}

// syncRepos does nothing. It is useful only for the waiting that comes before and after every change.
type syncRepos struct{}

func (syncRepos) run(*session) (noResult, error) { return noResult{}, nil }
