// Package types defines the records and interfaces that every part of the scheduler shares.
//
// A [Job] is a set of tasks at one commit. A [Task] is the record of one attempt to run one of them. The
// scheduler turns it into a [TaskRequest], and hands that to a [TaskExecutor], which runs it on a
// [Machine] of a [Pool] and reports a [TaskResult].
//
// To run tasks somewhere new, implement [TaskExecutor], and check it with package executortest.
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

// LockName is the value of a task's "lock". Only one attempt with that value runs at a time.
type LockName string

// TaskID is the scheduler's ID for one attempt. It is also the attempt's idempotency key at the executor.
type TaskID string

// ExecutorTaskID is the ID under which an executor knows an attempt.
type ExecutorTaskID string

// JobID identifies a job.
type JobID string

// Pool names a set of machines that share an executor and settings.
type Pool string

// MachineID identifies a machine within its executor.
type MachineID string

// Fingerprint is a hash of some content, such as a task's definition or a secret. Equal fingerprints
// mean equal content.
type Fingerprint string

// Patch is a change under review. The zero value means none.
type Patch struct {
	// Ref is the git reference that the patch's commit was taken from.
	Ref Ref `json:"ref,omitempty"`
	// Untrusted is set if anyone may have written the patch, because Ref is one of the repository's
	// try_refs.
	Untrusted bool `json:"untrusted,omitempty"`

	// Server is the Gerrit server's URL. It and the fields below are set only for a Gerrit change.
	Server string `json:"server,omitempty"`
	// Repo is the repository that the change belongs to.
	Repo Repo `json:"repo,omitempty"`
	// Issue is the change's number.
	Issue string `json:"issue,omitempty"`
	// Patchset is the number of the change's revision.
	Patchset string `json:"patchset,omitempty"`

	// Merge is set if the change is tested merged into its target, rather than alone.
	Merge Merge `json:"merge,omitzero"`
}

// Merge is a change merged into its target. Only the service's mirror has that commit.
type Merge struct {
	// Into is the target branch, and Onto the commit at which it was.
	Into Ref      `json:"into,omitempty"`
	Onto CommitID `json:"onto,omitempty"`
	// Commit is the merge. It is Onto if the change adds nothing to that, and empty if it could not be merged.
	Commit CommitID `json:"commit,omitempty"`
}

// RepoState is the code that a task or a job runs on: a commit of a repository, and for a try job a patch.
type RepoState struct {
	Repo   Repo     `json:"repo"`
	Commit CommitID `json:"commit"`
	Patch  Patch    `json:"patch,omitzero"`
}

// IsTry reports whether the state has a patch, and so belongs to try jobs.
func (s RepoState) IsTry() bool { return s.Patch != Patch{} }

// TestedCommit returns the commit whose files the tasks get. That is Commit, unless the patch has been merged.
func (s RepoState) TestedCommit() CommitID {
	if s.Patch.Merge.Commit != "" {
		return s.Patch.Merge.Commit
	}
	return s.Commit
}

// Unmerged returns the state without its patch's Merge, and so names one version of a change.
func (s RepoState) Unmerged() RepoState {
	s.Patch.Merge = Merge{}
	return s
}
