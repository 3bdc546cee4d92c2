package types

import "time"

// TaskRequest is all that an executor needs to run a task.
type TaskRequest struct {
	// ID is the idempotency key: an executor runs each ID at most once.
	ID   TaskID
	Name TaskName
	// Command and ExtraArgs together are the exact argv.
	Command   []string
	ExtraArgs []string

	// Dimensions always include the pool.
	Dimensions Dimensions
	Resources  Resources
	// Image is the container image, for an executor that has such.
	Image string
	// OutOfMemoryKeys are texts that, in the standard error of a command that fails, show that it ran out of memory.
	OutOfMemoryKeys []string
	// MaxLogBytes is where its log is cut. Zero leaves that to the executor.
	MaxLogBytes int64
	// Machine is the one that the planner counted on. An executor may choose another.
	Machine MachineID
	// Failures are the earlier attempts that went wrong on some machine. An executor may prefer another.
	Failures []Failure

	Environment map[string]string
	// Secrets are more variables, whose values must not reach the log. Only the service's own workers get any.
	Secrets map[string]string
	// EnvPrefixes maps a variable to folders, relative to the task's own, that go in front of its value.
	EnvPrefixes map[string][]string

	// Checkout, if set, asks for a git checkout of that state, with Inputs laid over it.
	Checkout *RepoState
	Inputs   Digest
	// Outputs are files and folders to keep. Those that the task does not make are left out.
	Outputs      []string
	Caches       []Cache
	CIPDPackages []CIPDPackage

	// Timeout limits the run, IOTimeout a silence, and Expiration the wait for a machine. Zero sets no limit.
	Timeout    time.Duration
	IOTimeout  time.Duration
	Expiration time.Duration

	// Idempotent allows an earlier success of an equal request to stand in for this one.
	Idempotent     bool
	ServiceAccount string
	Tags           map[string]string
}

// Failure is an attempt that failed, or had a mishap, on a machine.
type Failure struct {
	Task    TaskID    `json:"task"`
	Machine MachineID `json:"machine"`
}

// Cache is a folder that a machine keeps between tasks, and lends to one at a time.
type Cache struct {
	Name string `json:"name"`
	// Path, if set, is where the cache appears in the task's folder.
	Path string `json:"path,omitempty"`
	// Env, if set, is a variable that gets the cache's absolute path.
	Env string `json:"env,omitempty"`
}

// CIPDPackage is a package to install in the task's folder.
type CIPDPackage struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Version string `json:"version,omitempty"`
}

// PendingTask is one of our tasks that an executor has accepted and not started.
type PendingTask struct {
	ID         TaskID
	Dimensions Dimensions
	Resources  Resources
}
