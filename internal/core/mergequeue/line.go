package mergequeue

import (
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Line is the speculative branch of one target, as the planner is given it.
type Line struct {
	Target
	// Base is the target's head, and BaseFile its tasks file, which decides what is required.
	Base     types.CommitID
	BaseFile *spec.File
	// IsMain is set if the target is the repository's main branch, so that the jobs of that branch alone are regular.
	IsMain bool
	// Jobs holds the required jobs that the configuration names. If it is empty, BaseFile alone decides.
	Jobs []types.JobName
	// Steps are in the order of landing. Each builds on the one before it, and the first on Base.
	Steps []Step
	// Trials show what the change Suspect clashes with. They are set only after a Verdict has named it.
	Suspect EntryID
	Trials  []Trial
}

// Commits returns every commit at which the planner may run a task for the line, which may be nil.
func (l *Line) Commits() (commits []types.CommitID) {
	if l == nil || len(l.Steps) == 0 {
		return nil
	}
	commits = append(commits, l.Base)
	for _, step := range l.Steps {
		commits = append(commits, step.Commit)
	}
	for _, trial := range l.Trials {
		if trial.Commit != "" {
			commits = append(commits, trial.Commit)
		}
	}
	return commits
}

// Trial is a failing change without some of the changes that were ahead of it. It never lands. In a line's list the
// first trial lacks them all, and each further one has one more.
type Trial struct {
	// Lacks is the first change that the trial does not have.
	Lacks types.Ref
	// Commit is empty if the change could not be merged there. File is as in a Step.
	Commit types.CommitID
	File   *spec.File
}

// Step is one change on a Line.
type Step struct {
	Entry EntryID
	Ref   types.Ref
	// Enqueued is that of the entry.
	Enqueued time.Time
	// Commit has this change and all before it. If the change was rebased as several commits, it is the last of them.
	Commit types.CommitID
	// File is the commit's tasks file. It is nil if there is none, or a broken one.
	File *spec.File
	// Paths holds the files in which Commit differs from the step before it.
	Paths []string
	// Untouched holds the tasks of File whose paths and definitions are the same as at the step before.
	Untouched spec.TaskSet
	// Untrusted is that of the entry. It also limits every later step, since those contain this change.
	Untrusted bool
}

// Verdict is what the results so far say about a Line.
type Verdict struct {
	// Passed is the length of the longest run of steps, from the first on, at whose last commit every required job has passed.
	Passed int
	// Rejections holds the changes that must leave the queue.
	Rejections []Rejection
	// Suspect is the change that is likely to be rejected for a failing task, if there is one.
	Suspect EntryID
}

// Rejection says why a change cannot land.
type Rejection struct {
	Entry  EntryID
	Reason string
	// Failure is nil if no task has failed, as when the change lacks a required job.
	Failure *Failure
}
