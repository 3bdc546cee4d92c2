// Package spec is the model of a tasks file: its tasks and jobs, linked into a
// graph, and the request that a task becomes. Package tasksfile reads one.
//
// Link makes a File, which never changes afterwards, so all commits with the same content share it.
// Task.Request turns a task into the request for one attempt, with its variables substituted and its
// pool's Limits applied.
package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/schedule"
	"github.com/scheduler/scheduler/types"
)

// Defaults for the keys that a tasks file leaves out.
const (
	DefaultMaxAttempts = 2
	DefaultPriority    = 0.5
)

// File is a valid tasks file.
type File struct {
	// Tasks and Jobs are in order of name.
	Tasks []*Task
	Jobs  []*Job

	tasks map[types.TaskName]*Task
	jobs  map[types.JobName]*Job
	// shards holds the tasks of each suite whose name is not theirs.
	shards map[types.TaskName][]*Task
}

// Task returns the task of that name, or nil.
func (f *File) Task(name types.TaskName) *Task { return f.tasks[name] }

// Job returns the job of that name, or nil.
func (f *File) Job(name types.JobName) *Job { return f.jobs[name] }

// HeadOnlyTasks returns the names of the tasks that run only at a branch's head.
func (f *File) HeadOnlyTasks() []types.TaskName {
	var names []types.TaskName
	for _, t := range f.Tasks {
		if t.HeadOnly {
			names = append(names, t.Name)
		}
	}
	return names
}

// Task defines a task.
//
// The fields with a JSON name are the ones that can change a result, and make up the
// stored Definition. A new one must be left out of the JSON when unset, or an upgrade
// would discard results.
type Task struct {
	Name types.TaskName `json:"name"`
	// Script is run by sh. If it is empty, Command is the argv.
	Script  string   `json:"script,omitempty"`
	Command []string `json:"command,omitempty"`
	// ExtraArgs are appended to the command, and no shell parses them.
	ExtraArgs []string `json:"extra_args,omitempty"`
	// Dependencies are the names as they were given. Needs holds the tasks themselves.
	Dependencies []types.TaskName `json:"dependencies,omitempty"`
	Dimensions   types.Dimensions `json:"dimensions,omitempty"`
	Resources    types.Resources  `json:"resources,omitzero"`
	Image        string           `json:"image,omitempty"`
	Inputs       Inputs           `json:"inputs,omitzero"`
	// GitCheckout gives the task a real checkout, with history, in place of Inputs.
	GitCheckout  bool                `json:"git_checkout,omitempty"`
	Outputs      []string            `json:"outputs,omitempty"`
	Caches       []types.Cache       `json:"caches,omitempty"`
	CIPDPackages []types.CIPDPackage `json:"cipd_packages,omitempty"`
	Environment  map[string]string   `json:"environment,omitempty"`
	// EnvPrefixes lists, by variable, the folders to put in front of its value.
	EnvPrefixes map[string][]string `json:"env_prefixes,omitempty"`
	// Secrets names the secrets that the task asks its pool for.
	Secrets        []string          `json:"secrets,omitempty"`
	ServiceAccount string            `json:"service_account,omitempty"`
	Tags           map[string]string `json:"tags,omitempty"`
	// Timeout limits the run, IOTimeout the time without output, and Expiration the wait for a machine.
	// Zero means the pool's limit.
	Timeout    time.Duration `json:"timeout,omitempty"`
	IOTimeout  time.Duration `json:"io_timeout,omitempty"`
	Expiration time.Duration `json:"expiration,omitempty"`
	// MaxAttempts is the number of failures after which the task's job fails.
	MaxAttempts int `json:"max_attempts,omitempty"`
	// SkipExitCodes are the exit codes which mean that the commit cannot be tested.
	SkipExitCodes []int `json:"skip_exit_codes,omitempty"`
	// Idempotent lets an earlier success with the same ReuseKey stand in for a run.
	Idempotent bool `json:"idempotent,omitempty"`
	// FallbackIOTimeout applies if neither the task nor its pool sets an IOTimeout.
	FallbackIOTimeout time.Duration `json:"fallback_io_timeout,omitempty"`
	// HeadOnly makes the task run only at a branch's head. Every task that depends on this one inherits it.
	HeadOnly bool `json:"head_only,omitempty"`
	// Reports are patterns for the files in which the command reports its tests.
	Reports []string `json:"reports,omitempty"`
	// ReportOnStdout is set if the command prints a report, which is then read from its log.
	ReportOnStdout bool `json:"report_on_stdout,omitempty"`
	// Rerun, if set, runs only some of the tests, in place of the task's own command.
	Rerun *Rerun `json:"rerun,omitempty"`
	// Measures are the numbers that the task reports, in order of name.
	Measures []Measure `json:"measures,omitempty"`
	// Shard counts from 1 to Shards. Both are zero for a task that is not one of several shards.
	Shard  int `json:"shard,omitempty"`
	Shards int `json:"shards,omitempty"`

	// Index is the task's place in File.Tasks.
	Index int `json:"-"`
	// Needs are the direct dependencies, and NeededBy the direct dependants.
	Needs    []*Task `json:"-"`
	NeededBy []*Task `json:"-"`
	// Jobs are all the jobs that need the task, directly or not.
	Jobs []*Job `json:"-"`
	// Definition is a hash of the task and its dependencies. It is empty unless File.MarkExternal or
	// File.MarkOverlaid was called.
	Definition types.Fingerprint `json:"-"`
}

// Inputs selects files from a commit's tree. The zero value selects none.
type Inputs struct {
	// Root is the folder that becomes the task's own, relative to the checkout.
	Root string `json:"root,omitempty"`
	// Paths are files, folders or patterns under Root.
	Paths []string `json:"paths,omitempty"`
	// Excludes are regular expressions for paths, relative to Root, to leave out.
	Excludes []string `json:"excludes,omitempty"`
	// Digest, if set, names a tree in the content store, which is used in place of the other fields.
	Digest types.Digest `json:"digest,omitzero"`
}

// WholeTree selects every file of a commit.
func WholeTree() Inputs { return Inputs{Root: ".", Paths: []string{"."}} }

// Trigger says for which commits a job is made without anyone asking.
type Trigger int

// The triggers of a job.
const (
	OnEveryCommit Trigger = iota
	OnMainBranch
	OnSchedule
	OnDemand
)

// Job defines a job.
type Job struct {
	Name types.JobName
	// TaskNames names the job's tasks as they were given, without their dependencies.
	TaskNames []types.TaskName
	// Priority is above 0 and at most 1. The scores of the job's tasks are multiplied by it.
	Priority float64
	Trigger  Trigger
	// Schedule is set if the trigger is OnSchedule.
	Schedule *schedule.Schedule
	// InQueue is set if the file's commit_queue names the job.
	InQueue *QueueRule

	// Index is the job's place in File.Jobs.
	Index int
	// Tasks are the wanted tasks and every task that they depend on, dependencies first.
	Tasks []*Task
}

// QueueRule says how a merge queue uses a job.
type QueueRule struct {
	// Locations, if there are any, limits the job to the changes in which the path of some changed file matches one.
	Locations []*regexp.Regexp
	// Experimental is set if the job runs, but a change lands whatever its result.
	Experimental bool
}

// Applies reports whether a commit gets the job without anyone asking. onMain says whether the commit is
// on the main branch.
func (j *Job) Applies(onMain bool) bool {
	return j.Trigger == OnEveryCommit || j.Trigger == OnMainBranch && onMain
}

// TriedByDefault reports whether a try run that names no jobs includes this one.
func (j *Job) TriedByDefault() bool {
	return j.Trigger == OnEveryCommit && !slices.ContainsFunc(j.Tasks, func(t *Task) bool { return t.HeadOnly })
}

// CheckMachineDimension returns an error unless a machine can have the dimension. Unlike a task, a machine
// cannot have alternatives such as "os:Linux|Mac".
func CheckMachineDimension(d types.Dimension) error {
	if !IsWellFormedDimension(d) || strings.Contains(string(d), "|") {
		return fmt.Errorf(`the dimension %q must read key:value, such as "gpu:none"`, d)
	}
	return nil
}

// IsWellFormedDimension reports whether a dimension has a key and a value, with no space around either.
func IsWellFormedDimension(d types.Dimension) bool {
	key, value := d.Key(), d.Value()
	return key != "" && value != "" && strings.TrimSpace(key) == key && strings.TrimSpace(value) == value
}
