package types

import (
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
)

// Job is some tasks and their dependencies, at one repo state.
type Job struct {
	ID JobID `json:"id"`
	// Version counts the record's writes. Only the store changes it.
	Version int64 `json:"-"`

	RepoState
	Name JobName `json:"name"`
	Kind JobKind `json:"kind"`
	// Isolated is set if the job shares no task with another: a forced job, or a repeated try job.
	Isolated bool `json:"isolated,omitempty"`

	Status   JobStatus `json:"status"`
	Created  time.Time `json:"created"`
	Finished time.Time `json:"finished,omitzero"`
}

// RegularJobID derives the ID of a commit's job, which has one before it is stored.
func RegularJobID(repo Repo, commit CommitID, name JobName) JobID {
	sum := sha256.Sum256([]byte(string(repo) + "\x00" + string(commit) + "\x00" + string(name)))
	return JobID(hex.EncodeToString(sum[:16]))
}

// SkipRule keeps tasks from running. It matches a task if one of its patterns
// matches the name and it lists the commit; an empty list matches everything.
type SkipRule struct {
	Name        string `json:"name"`
	AddedBy     string `json:"added_by,omitempty"`
	Description string `json:"description,omitempty"`
	// TaskPatterns are unanchored RE2 expressions.
	TaskPatterns []string   `json:"task_patterns,omitempty"`
	Commits      []CommitID `json:"commits,omitempty"`
}

// MachineKind stands for all machines with the same dimensions, apart from "id".
type MachineKind string

// Streaks counts, for each kind of machine, the try and forced tasks that
// started there since the last regular one.
type Streaks map[MachineKind]int
