// Package types holds the words that every part of the scheduler shares: tasks,
// jobs, machines, and the TaskExecutor interface through which tasks run.
//
// The JSON names of the records here are part of the stored format.
package types

// Repo identifies a repository: its URL without credentials, or its absolute path.
type Repo string

// CommitID is a full commit hash.
type CommitID string

// Short returns the abbreviation that is shown to people.
func (c CommitID) Short() string {
	const length = 8
	if len(c) <= length {
		return string(c)
	}
	return string(c[:length])
}

// Ref is the full name of a git reference, such as refs/pull/12/head.
type Ref string

// TaskName is a key of "tasks" in a tasks file.
type TaskName string

// JobName is a key of "jobs" in a tasks file.
type JobName string

// TaskID is the scheduler's ID for one attempt, and its idempotency key at the executor.
type TaskID string

// ExecutorTaskID is the ID under which an executor knows a task.
type ExecutorTaskID string

// JobID identifies a job.
type JobID string

// Pool names a set of machines that share an executor and settings.
type Pool string

// MachineID identifies a machine within its executor.
type MachineID string

// Fingerprint is a hash that stands for a definition or a request. Equal
// fingerprints mean equal content.
type Fingerprint string

// Patch is a change under review. The zero value means none.
type Patch struct {
	// Ref is the ref of the repository that the commit was taken from.
	Ref Ref `json:"ref,omitempty"`
	// Untrusted is set if anyone may have written it: the ref is one of the repository's try_refs.
	Untrusted bool `json:"untrusted,omitempty"`

	// These are set for a Gerrit change.
	Server   string `json:"server,omitempty"`
	Repo     Repo   `json:"repo,omitempty"`
	Issue    string `json:"issue,omitempty"`
	Patchset string `json:"patchset,omitempty"`
}

// RepoState is the code that a task or a job is about.
type RepoState struct {
	Repo   Repo     `json:"repo"`
	Commit CommitID `json:"commit"`
	Patch  Patch    `json:"patch,omitzero"`
}

// IsTry reports whether the state has a patch, and so belongs to try jobs.
func (s RepoState) IsTry() bool { return s.Patch != Patch{} }
