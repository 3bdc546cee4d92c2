package types

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// JobKind says how a job came to be.
type JobKind string

const (
	// JobRegular follows from a commit and its tasks file.
	JobRegular JobKind = "regular"
	// JobForced was asked for, and runs all of its tasks anew.
	JobForced JobKind = "forced"
	// JobTry tests a patch. Its results enter no blamelist.
	JobTry JobKind = "try"
	// JobPeriodic was due by its schedule, and runs all of its tasks anew.
	JobPeriodic JobKind = "periodic"
)

// Job is some tasks and their dependencies, at one repo state.
type Job struct {
	ID JobID `json:"id"`
	// Version counts the record's writes. Only the store changes it.
	Version int64 `json:"-"`

	RepoState
	Name JobName `json:"name"`
	Kind JobKind `json:"kind"`
	// Isolated is set if the job shares no task with those outside its batch: a
	// forced or periodic job, or a repeated try job.
	Isolated bool `json:"isolated,omitempty"`
	// Batch, if set, is the first of the isolated jobs that were made together.
	Batch JobID `json:"batch,omitempty"`

	Status JobStatus `json:"status"`
	// Detail says why the job was canceled, or could not start.
	Detail      string    `json:"detail,omitempty"`
	RequestedBy Actor     `json:"requested_by,omitempty"`
	CanceledBy  Actor     `json:"canceled_by,omitempty"`
	Created     time.Time `json:"created"`
	Finished    time.Time `json:"finished,omitzero"`
}

// TaskKey returns the key of one of the job's tasks.
func (j *Job) TaskKey(name TaskName) TaskKey {
	key := TaskKey{RepoState: j.RepoState, Name: name}
	if j.Isolated {
		key.ForcedJob = cmp.Or(j.Batch, j.ID)
	}
	return key
}

// RegularJobID derives the ID of a commit's job, which has one before it is
// stored. It starts with the short hash, by which the commit is found again.
func RegularJobID(repo Repo, commit CommitID, name JobName) JobID {
	sum := sha256.Sum256([]byte(string(repo) + "\x00" + string(commit) + "\x00" + string(name)))
	return JobID(commit.Short() + "-" + hex.EncodeToString(sum[:8]))
}

// MachineKind stands for all machines with the same dimensions, apart from "id".
type MachineKind string

// Streaks counts, for each kind of machine, the try and forced tasks that
// started there since the last regular one.
type Streaks map[MachineKind]int
