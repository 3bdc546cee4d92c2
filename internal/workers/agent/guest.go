package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/types"
)

// The variables in which a pod's runner is told of its task.
const (
	ServerVariable = "SCHEDULER_RUNNER_SERVER"
	TokenVariable  = "SCHEDULER_RUNNER_TOKEN"
	CAVariable     = "SCHEDULER_RUNNER_CA"
	NodeVariable   = "SCHEDULER_RUNNER_NODE"
)

// GuestOptions returns those of a runner, from its variables. It keeps all files, since its folder goes with it.
func GuestOptions(getenv func(string) string) (Options, error) {
	if getenv(ServerVariable) == "" || getenv(TokenVariable) == "" {
		return Options{}, errors.New(`this is for the pods of a Kubernetes pool, which set ` + TokenVariable + `; on a machine, use "scheduler worker"`)
	}
	return Options{
		Options: client.Options{Server: getenv(ServerVariable), Token: getenv(TokenVariable), CA: getenv(CAVariable)},
		Name:    types.MachineID(fmt.Sprintf("%.128s", cmp.Or(getenv(NodeVariable), "pod"))), Slots: 1, Guest: true,
		CacheBytes: math.MaxInt64, NamedCacheBytes: math.MaxInt64,
	}, nil
}
