package machines

import (
	"time"

	"github.com/scheduler/scheduler/types"
)

const (
	// flakyFor is how long a task counts as flaky after a flake.
	flakyFor = 7 * 24 * time.Hour
	// maxRememberedTasks bounds passes. When there are that many tasks, all are forgotten.
	maxRememberedTasks = 100_000
)

// taskName names a task of a tasks file, as opposed to one attempt. It is the zero value if the request is not known.
type taskName struct {
	repo types.Repo
	name types.TaskName
}

func nameOf(request *types.TaskRequest) taskName {
	if request == nil {
		return taskName{}
	}
	return taskName{repo: types.Repo(request.Tags["scheduler_repo"]), name: request.Name}
}

// passes remembers what each task's passes have shown. It is not stored.
type passes map[taskName]lastPass

type lastPass struct {
	machine types.MachineID
	// flaked is when the task last passed on a machine that had failed it for no fault of the commit.
	flaked time.Time
}

func (p passes) add(task taskName, machine types.MachineID, flaked bool) {
	last, known := p[task]
	if !known && len(p) >= maxRememberedTasks {
		clear(p)
	}
	last.machine = machine
	if flaked {
		last.flaked = time.Now()
	}
	p[task] = last
}

func (p passes) isFlaky(task taskName) bool { return time.Since(p[task].flaked) < flakyFor }

// LastPassOf returns the machine on which a request's task last passed, at any commit, or "" if none is known.
func (s *Set) LastPassOf(request *types.TaskRequest) types.MachineID {
	return s.passes[nameOf(request)].machine
}
