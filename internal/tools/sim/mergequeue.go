package sim

import (
	"fmt"
	"slices"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

// Change is a change that joins a merge queue. It never conflicts, and leaves the tasks file alone.
type Change struct {
	ID string
	// Branch is the one that it is to land on.
	Branch string
	// Breaks names the tasks that fail at every commit which contains the change.
	Breaks []types.TaskName
}

// ChangeOutcome says what has become of a Change. The first round is 1.
type ChangeOutcome struct {
	ID            string           `json:"id"`
	State         mergequeue.State `json:"state"`
	EnqueuedRound int              `json:"enqueued_round"`
	// EndedRound is the round whose results have decided it. It is zero while the change waits.
	EndedRound int    `json:"ended_round,omitempty"`
	Reason     string `json:"reason,omitempty"`

	breaks []types.TaskName
	// builds counts the commits that have been made of the change.
	builds int
}

func (c *ChangeOutcome) describe() string {
	text := fmt.Sprintf("change %q: queued in round %d, %s", c.ID, c.EnqueuedRound, c.State)
	if c.EndedRound > 0 {
		text += fmt.Sprintf(" in round %d", c.EndedRound)
	}
	if c.Reason != "" {
		text += ": " + c.Reason
	}
	return text
}

// mergeQueues drives the real queues, and plays the part of git and of the remote. Both answer at once.
type mergeQueues struct {
	replay *replay
	// branches names the targets in the order of their first changes.
	branches []string
	queues   map[string]*mergequeue.Queue
	changes  map[mergequeue.EntryID]*ChangeOutcome
	// merged holds the commits that have been made, so that the same merge gives the same commit, as in git.
	merged map[mergeKey]types.CommitID
	// broken holds the tasks that fail at each of those commits.
	broken map[types.CommitID][]types.TaskName
}

type mergeKey struct {
	parent types.CommitID
	change mergequeue.EntryID
}

func newMergeQueues(r *replay) mergeQueues {
	return mergeQueues{
		replay: r, queues: map[string]*mergequeue.Queue{}, changes: map[mergequeue.EntryID]*ChangeOutcome{},
		merged: map[mergeKey]types.CommitID{}, broken: map[types.CommitID][]types.TaskName{},
	}
}

func (m *mergeQueues) isBroken(commit types.CommitID, task types.TaskName) bool {
	return slices.Contains(m.broken[commit], task)
}

func (m *mergeQueues) enqueue(round int, c Change) error {
	if m.queues[c.Branch] == nil {
		m.queues[c.Branch] = mergequeue.New(mergequeue.Target{Repo: repoName, Branch: types.Ref("refs/heads/" + c.Branch)}, nil, nil)
		m.branches = append(m.branches, c.Branch)
	}
	id := mergequeue.EntryID(c.ID)
	if _, err := m.queues[c.Branch].Add(m.replay.now, mergequeue.Entry{ID: id, Ref: types.Ref(c.ID), Head: types.CommitID(c.ID)}); err != nil {
		return fmt.Errorf("cannot queue the change %q: %w", c.ID, err)
	}
	m.changes[id] = &ChangeOutcome{ID: c.ID, State: mergequeue.Waiting, EnqueuedRound: round, breaks: c.Breaks}
	m.replay.outcome.Changes = append(m.replay.outcome.Changes, m.changes[id])
	return nil
}

// advance merges, lands and rejects for as long as that needs no further result.
func (m *mergeQueues) advance(round int) {
	for _, branch := range m.branches {
		for more := true; more; {
			more = m.step(round, branch)
		}
	}
}

// step takes a queue once through its stages, and reports whether that has changed anything.
func (m *mergeQueues) step(round int, branch string) (changed bool) {
	r, q := m.replay, m.queues[branch]
	if head := r.branches[branch]; head == "" {
		q.SetHead(r.now, "", nil)
	} else {
		q.SetHead(r.now, head, r.Commits[r.order[head]].File)
	}
	for order, wanted := q.NextOrder(); wanted; order, wanted = q.NextOrder() {
		q.Built(r.now, order, m.merge(order))
	}
	line, _ := q.Line()
	var stored planner.Records
	for _, id := range r.planner.SetLine(r.now, line) {
		stored.Tasks = append(stored.Tasks, r.tasksAt[id]...)
	}
	r.planner.Restore(r.now, stored)

	push, allowed := q.Decide(r.now, r.planner.Verdict(q.Target()))
	if allowed {
		m.push(branch, push)
	}
	_, changed = q.NextOrder()
	for _, e := range q.TakeChanges() {
		if c := m.changes[e.ID]; e.State != mergequeue.Waiting {
			c.State, c.EndedRound, c.Reason, changed = e.State, round, e.Reason, true
		}
	}
	return changed
}

// merge makes the commit of an order. The commits of the change p7 are named p7.1, p7.2 and so on.
func (m *mergeQueues) merge(order mergequeue.Order) mergequeue.Outcome {
	r, change, key := m.replay, m.changes[order.Entry.ID], mergeKey{order.Parent, order.Entry.ID}
	file := r.Commits[r.order[order.Parent]].File
	for m.merged[key] == "" {
		change.builds++
		id := types.CommitID(fmt.Sprintf("%s.%d", change.ID, change.builds))
		if _, taken := r.order[id]; taken {
			continue
		}
		m.merged[key], m.broken[id], r.order[id] = id, slices.Concat(m.broken[order.Parent], change.breaks), len(r.Commits)
		r.Commits = append(r.Commits, Commit{ID: id, Parents: []types.CommitID{order.Parent}, File: file})
	}
	return mergequeue.Outcome{Kind: mergequeue.Merged, Commit: m.merged[key], File: file}
}

func (m *mergeQueues) push(branch string, push mergequeue.Push) {
	r, q := m.replay, m.queues[branch]
	q.BeginPush(push)
	q.EndPush(r.now, mergequeue.PushDone, "")
	var landed Round
	for _, step := range push.Steps {
		r.Commits[r.order[step.Commit]].Time = r.now
		landed.NewCommits = append(landed.NewCommits, step.Commit)
	}
	r.branches[branch] = push.To()
	r.moveWindow(&landed)
}
