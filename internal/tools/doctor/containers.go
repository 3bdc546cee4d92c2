package doctor

import (
	"context"
	"fmt"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/workers/container"
)

// containerChecks returns the check of the embedded worker's container program, if it has one. It adds a warning for
// each pool whose settings that worker cannot honour.
func containerChecks(o service.Options) (checks []check) {
	if program := o.Worker.Containers; program != "" {
		return []check{{"containers", "", func(ctx context.Context) Finding {
			if _, err := container.Open(ctx, program); err != nil {
				return failed(err, fmt.Sprintf(`make "%s info" work for the service's user, or leave out worker.containers`, program))
			}
			return ok(string(program) + " works")
		}}}
	}
	for _, p := range o.Pools {
		rules := p.Limits.Containers
		if !o.HasEmbeddedWorker(p) || !rules.Required && rules.Image == "" {
			continue
		}
		found := "the embedded worker has none, so the pool's image applies only once a remote worker with containers has joined"
		if rules.Required {
			found = "the embedded worker has none, so the pool's tasks wait for a remote worker with containers"
		}
		checks = append(checks, check{"containers", string(p.Name), func(context.Context) Finding {
			return warning(found, "set worker.containers to podman or docker, or give the pool embedded: false")
		}})
	}
	return checks
}
