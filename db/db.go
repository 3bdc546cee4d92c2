// Package db is the interface of the store that keeps tasks and jobs. Package
// dbtest checks an implementation against it.
package db

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/scheduler/scheduler/types"
)

var (
	// ErrConflict means that a record's Version is not the stored one: somebody
	// else changed it, a new record already exists, or an old one is gone.
	ErrConflict = errors.New("the record was changed by somebody else")
	// ErrNewerFormat means that a later version of the program wrote the store.
	ErrNewerFormat = errors.New("the data was written by a newer version of scheduler")
)

// DB is a store. Its methods may be called concurrently.
type DB interface {
	// Write stores all of a batch or none of it, durably. On success it raises the
	// Version of each task and job. On an error it leaves them alone, and unless
	// that is ErrConflict the batch may or may not have been stored.
	Write(ctx context.Context, batch Batch) error
	// Tasks returns the tasks that match, in order of creation time and ID.
	Tasks(ctx context.Context, query TaskQuery) ([]*types.Task, error)
	// Jobs returns the jobs that match, in order of creation time and ID.
	Jobs(ctx context.Context, query JobQuery) ([]*types.Job, error)
	// CountTasks counts those that were created before a time.
	CountTasks(ctx context.Context, before time.Time) (int64, error)
	// State returns all that is neither a task nor a job, or only some parts of it.
	State(ctx context.Context, only ...Part) (State, error)
	// Export hands over all that the store held at one moment, in batches of any order.
	Export(ctx context.Context, visit func(Batch) error) error
	Close() error
}

// Batch is a set of changes.
type Batch struct {
	// Tasks and Jobs with a zero Version are new. Others must have the stored Version.
	Tasks []*types.Task
	Jobs  []*types.Job
	// DeleteTasks and DeleteJobs are removed if they are there, whatever their versions. None may also be written.
	DeleteTasks []types.TaskID
	DeleteJobs  []types.JobID
	// State replaces the entries with the same keys. A zero value deletes its entry.
	State State
}

// Empty reports whether there is nothing to write.
func (b *Batch) Empty() bool {
	return len(b.Tasks)+len(b.Jobs)+len(b.DeleteTasks)+len(b.DeleteJobs)+b.State.Len() == 0
}

// Position is a record's place in the order of creation time, to the microsecond, and ID.
type Position struct {
	Created time.Time
	ID      string
}

// Before returns the position ahead of all records that were created at a time, since no ID is less.
func Before(created time.Time) Position { return Position{Created: created, ID: " "} }

// Compare returns -1, 0 or 1 as p is before, at or after another position.
func (p Position) Compare(other Position) int {
	if order := cmp.Compare(p.Created.UnixMicro(), other.Created.UnixMicro()); order != 0 {
		return order
	}
	return cmp.Compare(p.ID, other.ID)
}

// TaskQuery selects tasks. A field with its zero value matches all.
type TaskQuery struct {
	ID   types.TaskID
	Repo types.Repo
	// Commits needs Repo. If it is empty but not nil, nothing matches.
	Commits []types.CommitID
	// Name needs Repo.
	Name       types.TaskName
	ReuseKey   types.Fingerprint
	Status     types.TaskStatus
	Unfinished bool
	// WithDiscarded adds the discarded tasks, which are otherwise left out.
	WithDiscarded bool
	// Newest, if above zero, returns only that many, newest first.
	Newest int
	// Before, with Newest, selects the records before a position: the next page.
	Before Position
}

// JobQuery selects jobs. A field with its zero value matches all.
type JobQuery struct {
	ID   types.JobID
	Repo types.Repo
	// Commits needs Repo. If it is empty but not nil, nothing matches.
	Commits []types.CommitID
	// Requests selects the jobs that are not regular, and OpenRequests the unfinished ones of those.
	Requests, OpenRequests bool
	// Newest and Before are as in a TaskQuery.
	Newest int
	Before Position
}
