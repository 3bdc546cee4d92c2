package types

import "time"

// TaskRequest holds everything that an executor needs to run one attempt.
type TaskRequest struct {
	// ID is the idempotency key: an executor runs each ID at most once.
	ID   TaskID
	Name TaskName
	// Command is the program and its first arguments. No shell interprets them.
	Command []string
	// ExtraArgs are appended to Command.
	ExtraArgs []string
	// WorkingDirectory is the folder in which the command starts, relative to the task's folder. All other paths of the
	// request stay relative to the task's folder.
	WorkingDirectory string

	// Dimensions are the labels that the machine must have. They always include the pool.
	Dimensions Dimensions
	// Resources is the CPU and memory that the task needs.
	Resources Resources
	// Image is the container image, for an executor that runs tasks in containers.
	Image string
	// NeedsContainer is set if the command must not run outside a container of Image. An executor that cannot see to
	// that must not run the task.
	NeedsContainer bool
	// NoNetwork is set if the task may reach nothing but its services. It comes only with NeedsContainer.
	NoNetwork bool
	// Services run beside the command. An executor that cannot provide them must not run the task.
	Services []Service
	// OutOfMemoryKeys are texts that show that a failed command ran out of memory, if its standard error
	// has one of them.
	OutOfMemoryKeys []string
	// MaxLogBytes is the size at which the task's log is cut. Zero leaves that to the executor.
	MaxLogBytes int64
	// Machine is the machine that the planner counted on. An executor may choose another.
	Machine MachineID
	// KeepMachine asks the executor not to choose another, because the attempt is to be compared with others on Machine.
	KeepMachine bool
	// Failures are the earlier attempts that went wrong, with their machines. An executor may prefer other
	// machines.
	Failures []Failure

	// Environment holds the task's environment variables.
	Environment map[string]string
	// Secrets are more environment variables, whose values must not reach the log. Only the service's own
	// workers get any.
	Secrets map[string]string
	// EnvPrefixes maps a variable, such as PATH, to folders that go in front of its value. They are
	// relative to the task's folder.
	EnvPrefixes map[string][]string

	// Checkout, if set, asks for a git checkout of that state, with Inputs laid over it.
	Checkout *RepoState
	// Inputs is the tree of files with which the task's folder starts.
	Inputs Digest
	// Outputs are the files and folders to keep, relative to the task's folder. Any that the task does
	// not make are left out.
	Outputs []string
	// OutputPatterns select more files and folders to keep. In them, "**" matches any number of folders.
	OutputPatterns []string
	// OutputExcludes are patterns for what is not kept, although Outputs or OutputPatterns select it.
	OutputExcludes []string
	// Reports are patterns, in which "**" matches any number of folders, for the task's test reports. However the
	// command ends, the executor returns the matching files that the command has written as outputs under
	// [ReportsFolder]. A file that was there before the command started, and that it did not write, is left out.
	Reports      []string
	Caches       []Cache
	CIPDPackages []CIPDPackage

	// Timeout limits how long the command may run. Zero sets no limit.
	Timeout time.Duration
	// IOTimeout limits how long the command may print nothing. Zero sets no limit.
	IOTimeout time.Duration
	// Expiration limits how long the attempt may wait for a machine. Zero sets no limit.
	Expiration time.Duration

	// Idempotent allows an earlier success of an equal request to stand in for this one.
	Idempotent bool
	// ServiceAccount is the identity that the task runs as, for an executor that has such identities.
	ServiceAccount string
	// Tags describe the task. An executor may attach them to its own record of it.
	Tags map[string]string
}

// Failure is an attempt that failed, or had a mishap, on a machine.
type Failure struct {
	Task    TaskID    `json:"task"`
	Machine MachineID `json:"machine"`
	// OtherCommand is set if that attempt ran other tests than the new one does. The two can then differ on any machine.
	OtherCommand bool `json:"other_command,omitempty"`
}

// Cache is a folder that a machine keeps between tasks, and lends to one at a time.
type Cache struct {
	Name string `json:"name"`
	// Path, if set, is where the cache appears in the task's folder.
	Path string `json:"path,omitempty"`
	// Env, if set, names an environment variable that gets the cache's absolute path.
	Env string `json:"env,omitempty"`
}

// CIPDPackage is a package from CIPD, Chromium's package service, to install in the task's folder.
type CIPDPackage struct {
	Name    string `json:"name"`
	Path    string `json:"path"`
	Version string `json:"version,omitempty"`
}

// PendingTask is one of the scheduler's attempts that an executor has accepted and not yet started.
type PendingTask struct {
	ID         TaskID
	Dimensions Dimensions
	Resources  Resources
}
