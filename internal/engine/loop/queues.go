package loop

import (
	"context"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/landing"
	"github.com/scheduler/scheduler/types"
)

// This file lists the requests that concern merge queues. Each change returns only once it is stored.

type (
	// QueueSettings describes the merge queue of one branch.
	QueueSettings = landing.Settings
	// LandRequest asks to queue a change.
	LandRequest = landing.Request
	// Admission is what a git host knows of a change that is to be queued.
	Admission = landing.Admission
	// QueueView is how one merge queue stands.
	QueueView = landing.View
	// WaitingEntry is a change in a merge queue, with its place and what it waits for.
	WaitingEntry = landing.Waiting
)

// Land queues a change, and returns its entry. If the same commit of the same ref waits already, it returns that entry,
// so it is safe to repeat. It calls git, on the caller's goroutine.
func (r *Requests) Land(ctx context.Context, request LandRequest) (mergequeue.Entry, error) {
	find := func() (landing.Destination, error) {
		return change(ctx, r, findQueue{request.Repo, request.Into}, prerequisites{repos: []types.Repo{request.Repo}})
	}
	destination, err := find()
	if err != nil {
		return mergequeue.Entry{}, err
	}
	// The target is read afresh. An older head might still have a change that somebody has just taken off the target.
	if err := destination.Git.Fetch(ctx); err != nil {
		return mergequeue.Entry{}, landing.GitError(err)
	}
	destination, err = find()
	if err != nil {
		return mergequeue.Entry{}, err
	}
	entry, err := destination.Prepare(ctx, request)
	if err != nil {
		return mergequeue.Entry{}, err
	}
	return change(ctx, r, addEntry{entry}, prerequisites{})
}

// findQueue changes nothing. It is sent as a change, so that it does not wait for the turns of questions.
type findQueue struct {
	repo types.Repo
	into string
}

func (op findQueue) run(s *session) (landing.Destination, error) {
	return s.queues.Destination(op.repo, op.into)
}

type addEntry struct{ entry mergequeue.Entry }

func (op addEntry) run(s *session) (mergequeue.Entry, error) { return s.queues.Add(op.entry) }

// RemoveEntry takes a waiting change out of its queue, together with the changes that contain it. reason is the whole
// of the entry's Reason, and by default names who has removed it.
//
// The error is ErrNotNow if the entry has ended, or is being pushed. In the latter case it leaves if the push fails.
func (r *Requests) RemoveEntry(ctx context.Context, by types.Actor, id mergequeue.EntryID, reason string) (mergequeue.Entry, error) {
	return change(ctx, r, removeEntry{by, id, reason}, prerequisites{})
}

type removeEntry struct {
	by     types.Actor
	id     mergequeue.EntryID
	reason string
}

func (op removeEntry) run(s *session) (mergequeue.Entry, error) {
	return s.queues.Remove(op.by, op.id, op.reason)
}

// SetQueuePaused pauses or resumes a merge queue. into is as in LandRequest.
func (r *Requests) SetQueuePaused(ctx context.Context, by types.Actor, repo types.Repo, into string, paused bool, reason string) error {
	_, err := change(ctx, r, setQueuePaused{by, repo, into, paused, reason}, prerequisites{})
	return err
}

type setQueuePaused struct {
	by     types.Actor
	repo   types.Repo
	into   string
	paused bool
	reason string
}

func (op setQueuePaused) run(s *session) (noResult, error) {
	return noResult{}, s.queues.SetPaused(op.by, op.repo, op.into, op.paused, op.reason)
}

// Queues returns all merge queues, in the order of the configuration. The answer is shared, and must not be changed.
func (r *Requests) Queues(ctx context.Context) ([]QueueView, error) {
	return r.queues.get(ctx, r, queuesQuestion{}, queuesQuestion{})
}

type queuesQuestion struct{}

func (queuesQuestion) run(s *session) ([]QueueView, error) { return s.queues.Views(), nil }

// LineCommits returns the commits at which a repository's merge queues are being tested. It does not wait for the loop.
func (r *Requests) LineCommits(repo types.Repo) (all []types.CommitID) {
	r.linesMutex.Lock()
	defer r.linesMutex.Unlock()
	for target, commits := range r.lines {
		if target.Repo == repo {
			all = append(all, commits...)
		}
	}
	return all
}

func (r *Requests) setLine(target mergequeue.Target, commits []types.CommitID) {
	r.linesMutex.Lock()
	defer r.linesMutex.Unlock()
	r.lines[target] = commits
}

// ExplainRequired says why each of some tasks that a merge queue requires at a commit of its line runs or waits.
func (r *Requests) ExplainRequired(ctx context.Context, state types.RepoState, tasks []types.TaskName) ([]planner.Explanation, error) {
	return ask(ctx, r, explainRequired{state, tasks})
}

type explainRequired struct {
	state types.RepoState
	tasks []types.TaskName
}

func (q explainRequired) run(s *session) ([]planner.Explanation, error) {
	return s.addCauses(s.planner.ExplainRequired(s.loop.now(), q.state, q.tasks)), nil
}
