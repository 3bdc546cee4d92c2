// Package report presents the outcome of "scheduler run": as text for people (text.go, grid.go and culprits.go), and as
// JSON for programs (json.go). Style and Clean, in style.go, are shared by every command that writes to a terminal.
package report

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Outcome is everything that is known when a run ends.
type Outcome struct {
	Repos []Repo
	// HeadJobs are the jobs at the heads of all repositories. They decide the verdict.
	HeadJobs  []types.Job
	Culprits  []planner.Culprit
	Flakes    []planner.Flake
	Obstacles []planner.Obstacle
	Outages   []planner.Outage
	Suspects  []planner.Suspect
	// Interrupted is true if the run was stopped before it had reached its goal.
	Interrupted bool
	// WorkingCopy is the commit that stands for the uncommitted changes, if those were tested.
	WorkingCopy types.CommitID
	// LogPath returns the path of an attempt's log file.
	LogPath func(*types.Task) string
	// CopyOutputs, if set, copies an attempt's outputs to a folder, and returns its path or "".
	CopyOutputs func(*types.Task) string
	// ServiceLogPaths, if set, returns the path of a log file for each of an attempt's services.
	ServiceLogPaths func(*types.Task) map[types.ServiceName]string
	// EvidenceOf returns the attempt that shows the failure of a culprit with tests.
	EvidenceOf func(planner.Culprit) types.TaskID
	// MessagesOf returns why some tests failed in an attempt that has test reports. Given no tests, it returns all failures.
	MessagesOf func(types.TaskID, []types.TestName) []testresult.Error
}

// Repo is one repository's part of an outcome.
type Repo struct {
	Name types.Repo
	// Snapshot has the commits of the window, and their tasks files.
	Snapshot *repowatch.Snapshot
	// Tasks are the attempts at those commits, oldest first.
	Tasks        []*types.Task
	Descriptions map[types.CommitID]repo.Description
	// Shallow is true if the repository is a shallow clone.
	Shallow bool
}

// Verdict sums up the state of all heads.
type Verdict string

const (
	// Passes means that every job passes.
	Passes Verdict = "pass"
	// Fails means that some job does not pass, or cannot run.
	Fails Verdict = "fail"
	// Unusable means that a head's tasks file is broken, or that no head has a job.
	Unusable Verdict = "unusable"
)

// Verdict returns the state of all heads.
func (o *Outcome) Verdict() Verdict {
	switch {
	case len(o.HeadJobs) == 0 || o.headIsBroken():
		return Unusable
	case len(o.failingJobs()) > 0:
		return Fails
	}
	return Passes
}

// HasTasks reports whether any task has run, in this run or in an earlier one.
func (o *Outcome) HasTasks() bool {
	return slices.ContainsFunc(o.Repos, func(r Repo) bool { return len(r.Tasks) > 0 })
}

func (o *Outcome) headIsBroken() bool {
	return slices.ContainsFunc(o.Repos, func(r Repo) bool {
		return slices.ContainsFunc(r.Snapshot.Uses(), func(use repowatch.Use) bool { return use.AtHead && use.Err != nil })
	})
}

// failingJobs returns the heads' jobs that have not passed. It leaves out canceled jobs: in a run, a job is
// canceled only if it has a head_only task that must not run at this commit.
func (o *Outcome) failingJobs() []types.Job {
	return slices.DeleteFunc(slices.Clone(o.HeadJobs), func(j types.Job) bool {
		return j.Status == types.JobSuccess || j.Status == types.JobCanceled
	})
}

// serviceLogsOf returns the paths of the logs of an attempt's services, unless the attempt has passed.
func (o *Outcome) serviceLogsOf(t *types.Task) map[types.ServiceName]string {
	if o.ServiceLogPaths == nil || t.Status == types.TaskSuccess || t.Outputs.IsEmpty() {
		return nil
	}
	return o.ServiceLogPaths(t)
}
