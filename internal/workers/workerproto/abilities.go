package workerproto

import (
	"fmt"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/types"
)

// Revision says which fields of an assignment this program knows. Raise it with each new field that changes what a task
// does, and add the field to Abilities.UnknownFields. An older worker would silently drop the field.
const Revision = 1

// Abilities is what a worker has said about the tasks that it can run. The JSON names are part of the stored format.
type Abilities struct {
	// Revision is that of the worker's program. The first release has 0.
	Revision int32 `json:"revision,omitempty"`
	// Containers is set if the worker runs containers.
	Containers bool `json:"containers,omitempty"`
}

// AbilitiesOf returns the abilities that a handshake states.
func AbilitiesOf(r *pb.HandshakeRequest) Abilities {
	return Abilities{Revision: r.Revision, Containers: r.Containers != ""}
}

// Inability says why a worker cannot run a task as it is meant, in words that follow the worker's name. It is empty if
// the worker can.
func (a Abilities) Inability(r *types.TaskRequest) string {
	if unknown := a.UnknownFields(r); unknown != "" {
		return unknown
	}
	if needsContainers(r) && !a.Containers {
		return "was started without --containers"
	}
	return ""
}

// UnknownFields is like Inability, but asks only whether the worker's program knows all that the request holds.
func (a Abilities) UnknownFields(r *types.TaskRequest) string {
	var feature string
	switch {
	case a.Revision >= 1:
		return ""
	case needsContainers(r):
		feature = "containers"
	case r.WorkingDirectory != "":
		feature = "working_directory"
	case len(r.OutputPatterns)+len(r.OutputExcludes) > 0:
		feature = "patterns in outputs"
	default:
		return ""
	}
	return fmt.Sprintf("is too old for %s; update its program", feature)
}

func needsContainers(r *types.TaskRequest) bool {
	return r.NeedsContainer || r.NoNetwork || len(r.Services) > 0
}
