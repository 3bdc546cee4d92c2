// Package db defines the store, in which the scheduler keeps everything that must survive a restart.
//
// [DB] is the interface that every store implements. It holds attempts, jobs, and the small records of [State],
// and changes them in atomic batches. An attempt's record is a [types.Task], so "task" in the names of this
// package means one attempt. [CollectionStore] is an optional interface for all further kinds of record.
//
// The packages sqlite, postgres and firestore implement both, and package dbtest checks any implementation against
// the contract that these comments state.
package db

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/scheduler/scheduler/types"
)

var (
	// ErrConflict means that the Version of an attempt or job is not the stored one. Somebody else has changed
	// the record, or a record that was to be new already exists, or one that was to be updated is gone.
	ErrConflict = errors.New("the record was changed by somebody else")
	// ErrNewerFormat means that a later version of the program wrote the store, in a format that this one cannot
	// read.
	ErrNewerFormat = errors.New("the data was written by a newer version of scheduler")
)

// DB is a store. Its methods may be called concurrently.
type DB interface {
	// Write durably stores all of a batch, or none of it. On success it raises the Version of each attempt and job
	// in the batch, and on an error it leaves them unchanged. After ErrConflict nothing has been stored. After any
	// other error the outcome is unknown, and the caller has to read the store to learn it.
	Write(ctx context.Context, batch Batch) error
	// Tasks returns the attempts that match, in order of creation time and then ID, unless the query sets Newest.
	Tasks(ctx context.Context, query TaskQuery) ([]*types.Task, error)
	// Jobs returns the jobs that match, in order of creation time and then ID, unless the query sets Newest.
	Jobs(ctx context.Context, query JobQuery) ([]*types.Job, error)
	// CountTasks counts the attempts that were created before a time, including the discarded ones.
	CountTasks(ctx context.Context, before time.Time) (int64, error)
	// State returns the named parts of the state, or all of it if no part is named.
	State(ctx context.Context, only ...Part) (State, error)
	// Export calls visit with all attempts, jobs and state, as they were at one moment, in batches of any size and
	// order. The store may be written to meanwhile. Export stops at the first error from visit, and returns an error
	// that wraps it.
	Export(ctx context.Context, visit func(Batch) error) error
	// Close releases the store's files and connections. No method may be called after it.
	Close() error
}

// Batch is a set of changes that [DB.Write] stores together.
type Batch struct {
	// Tasks are created if their Version is zero. Otherwise they are updated, and must have the stored Version.
	Tasks []*types.Task
	// Jobs are created and updated by the same rule as Tasks.
	Jobs []*types.Job
	// DeleteTasks are removed if they exist, whatever their versions. None of them may also be in Tasks.
	DeleteTasks []types.TaskID
	// DeleteJobs are removed if they exist, whatever their versions. None of them may also be in Jobs.
	DeleteJobs []types.JobID
	// State replaces the stored entries that have the same keys. An entry with a zero value is deleted.
	State State
}

// Empty reports whether there is nothing to write.
func (b *Batch) Empty() bool {
	return len(b.Tasks)+len(b.Jobs)+len(b.DeleteTasks)+len(b.DeleteJobs)+b.State.Len() == 0
}

// Position is the place of an attempt or job in the order that queries use: by creation time, to the microsecond,
// and then by ID.
type Position struct {
	Created time.Time
	ID      string
}

// Before returns a position that precedes every attempt and job created at the given time, and follows all
// earlier ones. Its ID is a space, which is less than any real ID.
func Before(created time.Time) Position { return Position{Created: created, ID: " "} }

// Compare returns -1, 0 or 1 as p is before, equal to or after the other position.
func (p Position) Compare(other Position) int {
	if order := cmp.Compare(p.Created.UnixMicro(), other.Created.UnixMicro()); order != 0 {
		return order
	}
	return cmp.Compare(p.ID, other.ID)
}

// TaskQuery selects attempts. An attempt must meet every condition that is set, and a field with its zero
// value sets none.
type TaskQuery struct {
	ID   types.TaskID
	Repo types.Repo
	// Commits selects the attempts that ran at any of these commits, and requires Repo. If it is empty but not
	// nil, nothing matches.
	Commits []types.CommitID
	// Name selects the attempts of the task with this name, and requires Repo.
	Name types.TaskName
	// ReuseKey selects the attempts that have this fingerprint, and so can share a result.
	ReuseKey types.Fingerprint
	Status   types.TaskStatus
	// Unfinished selects the attempts that are pending or running.
	Unfinished bool
	// WithDiscarded includes the discarded attempts, which are otherwise left out.
	WithDiscarded bool
	// Newest, if above zero, returns only that many of the newest attempts, with the newest first.
	Newest int
	// Before selects the attempts before a position, and is used with Newest. To get the next page, set it to
	// the position of the last attempt of the page before.
	Before Position
}

// JobQuery selects jobs. A job must meet every condition that is set, and a field with its zero value sets none.
type JobQuery struct {
	ID   types.JobID
	Repo types.Repo
	// Commits selects the jobs at any of these commits, and requires Repo. If it is empty but not nil, nothing matches.
	Commits []types.CommitID
	// Requests selects the jobs of every kind but [types.JobRegular], such as forced jobs and try jobs.
	Requests bool
	// OpenRequests selects the unfinished forced, try and periodic jobs.
	OpenRequests bool
	// Newest, if above zero, returns only that many of the newest jobs, with the newest first.
	Newest int
	// Before selects the jobs before a position, for paging as in a [TaskQuery].
	Before Position
}
