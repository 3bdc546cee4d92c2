package doctor

import (
	"context"
	"slices"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/workers/process"
)

// workerChecks returns the check of the embedded worker, if there is one. It looks for cgroups right away rather than
// inside the check, because that must be done before another check starts a child process.
func workerChecks(o service.Options) []check {
	if !slices.ContainsFunc(o.Pools, o.HasEmbeddedWorker) {
		return nil
	}
	kind := process.FindMemory(!o.Worker.NoCgroups).Kind
	return []check{{"cgroups", "", func(context.Context) Finding {
		switch {
		case kind == process.CgroupV1 || kind == process.CgroupV2:
			return ok("tasks are kept to their memory by " + string(kind))
		case o.Worker.NoCgroups:
			return ok("turned off")
		case kind == process.Watching:
			return warning("this process has none to itself, so its tasks' memory would only be watched",
				"run the service from deploy/systemd/scheduler.service, which gives it one (then this is no concern), or set worker.cgroups to false")
		}
		return warning("this system has none, so tasks are not kept to their memory", "use Linux, or set worker.cgroups to false")
	}}}
}
