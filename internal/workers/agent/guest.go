package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/scheduler/scheduler/internal/protocol/client"
	"github.com/scheduler/scheduler/types"
)

// The variables through which the Kubernetes executor tells a pod's runner where to get its task. The runner is the
// guest worker that "scheduler runner" starts in the pod.
const (
	ServerVariable = "SCHEDULER_RUNNER_SERVER"
	TokenVariable  = "SCHEDULER_RUNNER_TOKEN"
	CAVariable     = "SCHEDULER_RUNNER_CA"
	NodeVariable   = "SCHEDULER_RUNNER_NODE"
)

// GuestOptions returns the options of a pod's runner, from its variables. The runner trims no
// cache, since its folder is deleted with the pod.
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
