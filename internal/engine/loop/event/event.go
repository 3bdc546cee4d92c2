// Package event lists everything that can happen to the loop, and carries it to the loop's goroutine.
//
// Most events report the outcome of slow work that ran in a background goroutine. A few are raised by one part
// of the loop to inform the others. Events name tasks, pools and repositories by their IDs, and never point into
// the state of a part. The method session.handle in package loop shows which part receives each.
package event

import (
	"time"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/engine/loop/dispatch"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// Event is one of the types in this file, or a QueueEvent.
type Event interface{ isEvent() }

// These events are about repositories and the store.

// RepoLoaded says that everything which is needed to apply a repository's new snapshot has been read.
type RepoLoaded struct {
	Repo types.Repo
	// Commits lists the commits of the snapshot, with the head-only tasks that must not run at each head.
	Commits []planner.Commit
	// JobFiles holds the tasks file of each commit that has an unfinished job from before the session.
	JobFiles map[types.CommitID]TasksFile
	Records  persist.Records
	// Err is an error of the store.
	Err error
}

// TasksFile is a commit's tasks file, or the reason why git could not provide it.
type TasksFile struct {
	File *spec.File
	Err  error
}

// RepoStalled says that git is slow to provide what a snapshot needs, so requests should stop waiting for it.
type RepoStalled struct {
	Repo types.Repo
	// Sequence identifies the snapshot.
	Sequence int64
}

// GreenRefMoved says that a try to bring a repository's last_green ref up to date has ended.
type GreenRefMoved struct {
	Repo types.Repo
	// At is where the ref is as far as is known, if the service has put it there.
	At  types.CommitID
	Err error
}

// RequestRecordsRead delivers the stored records that an API request needs before it can run.
type RequestRecordsRead struct {
	Read    *persist.Read
	Records persist.Records
	Err     error
}

// FlakesReviewed delivers what the rule for flaky tests has concluded from the stored results.
type FlakesReviewed struct {
	Changes []MuteChange
	// Err is set if the history of some suite could not be read. Changes holds those of the others.
	Err error
}

// MuteChange asks for one test to be muted, or for its mute to be lifted.
type MuteChange struct {
	Key persist.MuteKey
	testhistory.Decision
}

// These events are about pools.

// PoolListed delivers a listing, with which a round can be planned.
type PoolListed struct {
	Pool    types.Pool
	Free    []types.Machine
	Pending []types.PendingTask
	Time    time.Time
}

// ListingFailed says that a pool could not be listed.
type ListingFailed struct {
	Pool types.Pool
	Err  error
}

// ListingPauseEnded says that a pool may be listed again, after its ListInterval or the back-off of a failure.
type ListingPauseEnded struct{ Pool types.Pool }

// PollDue says that a pool's PollInterval has passed.
type PollDue struct{ Pool types.Pool }

// PollEnded says that all calls of a pool's poll have returned.
type PollEnded struct{ Pool types.Pool }

// MachinesSurveyed delivers the list of all of a pool's machines, busy or not.
type MachinesSurveyed struct {
	Pool     types.Pool
	Machines []types.Machine
	// Absent are the machines that are out of service, and so are not among Machines.
	Absent []planner.AbsentMachine
	// Containers are the pool's rules for containers, which depend on its workers.
	Containers spec.Containers
	// Refunds are failed tasks for which the executor has since blamed their machine.
	Refunds []types.TaskID
	// Prompted is set if the survey was made because the executor announced a change.
	Prompted bool
	Err      error
}

// QuotaBackoffEnded says that a pool's quota may let more tasks through.
type QuotaBackoffEnded struct{ Pool types.Pool }

// HintReceived says that a task may have changed at its executor.
type HintReceived struct {
	// Pool is one of the executor's pools.
	Pool types.Pool
	Task types.TaskID
	// Handled is closed once the task's state, as of this hint, is stored. The executor then acknowledges the hint.
	Handled chan<- struct{}
}

// HintsStopped says that the executor of a pool has stopped delivering hints.
type HintsStopped struct {
	Pool types.Pool
	// Unsupported is set if the executor has no hints at all. Otherwise the connection failed and is retried.
	Unsupported bool
}

// These events are about running tasks.

// DispatchEnded says that a task has reached its executor, or has ended without reaching it.
type DispatchEnded struct {
	Order dispatch.Order
	dispatch.Outcome
}

// EqualTaskWait says that a task that is being dispatched has begun to wait for the result of an equal task, or
// that it has to run after all. It needs no machine while it waits.
type EqualTaskWait struct {
	Task  types.TaskID
	Waits bool
}

// TasksPolled delivers the statuses that a poll found. Statuses[i] belongs to Tasks[i].
type TasksPolled struct {
	Tasks    []types.TaskID
	Statuses []types.TaskStatus
}

// TaskRead delivers a task's state as its executor has it.
type TaskRead struct {
	Task   types.TaskID
	Result types.TaskResult
	// Source says whether a hint, a poll or a restart prompted the read.
	Source telemetry.Source
	Err    error
}

// ResultExamined delivers a result that could be recorded only after a look at the task's log, its inputs or its
// test reports.
type ResultExamined struct {
	Task   types.TaskID
	Report planner.Report
	Source telemetry.Source
	// LostOutputs names the task's dependencies whose outputs have gone from the content store.
	LostOutputs []types.TaskID
}

// RefusalLifted says that an executor would now accept a task definition that it had rejected.
type RefusalLifted struct {
	Definition *spec.Task
	// Checks is how often the executor has been asked about it.
	Checks int
}

// RetryDue says that the error which ended a task should have passed by now, so the task may be tried again.
type RetryDue struct{ Task types.TaskID }

// These events are raised with Queue.Emit, by one part of the loop for the others.

// WorkChanged says that there may be new work, or a newly free machine, so the pools should plan again.
type WorkChanged struct{}

// FindingsChanged says that the culprits or the obstacles may have changed.
type FindingsChanged struct{}

// TaskResubmitted says that a task from before the session is being sent to its executor again.
type TaskResubmitted struct{ Task types.TaskID }

// TaskEnded says that a task of a configured pool has ended. Its result may not be stored yet.
type TaskEnded struct {
	// Task is the planner's record, and must not be changed.
	Task *types.Task
	// Source is how the end was learned of.
	Source telemetry.Source
}

func (RepoLoaded) isEvent()         {}
func (RepoStalled) isEvent()        {}
func (GreenRefMoved) isEvent()      {}
func (RequestRecordsRead) isEvent() {}
func (FlakesReviewed) isEvent()     {}
func (PoolListed) isEvent()         {}
func (ListingFailed) isEvent()      {}
func (ListingPauseEnded) isEvent()  {}
func (PollDue) isEvent()            {}
func (PollEnded) isEvent()          {}
func (MachinesSurveyed) isEvent()   {}
func (QuotaBackoffEnded) isEvent()  {}
func (HintReceived) isEvent()       {}
func (HintsStopped) isEvent()       {}
func (DispatchEnded) isEvent()      {}
func (EqualTaskWait) isEvent()      {}
func (TasksPolled) isEvent()        {}
func (TaskRead) isEvent()           {}
func (ResultExamined) isEvent()     {}
func (RefusalLifted) isEvent()      {}
func (RetryDue) isEvent()           {}
func (WorkChanged) isEvent()        {}
func (FindingsChanged) isEvent()    {}
func (TaskResubmitted) isEvent()    {}
func (TaskEnded) isEvent()          {}
