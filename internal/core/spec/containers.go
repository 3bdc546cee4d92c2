package spec

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// ContainerDimension selects the service's own workers that run containers, whichever program they use.
const ContainerDimension types.Dimension = "containers:podman|docker"

// ContainerSupport says which of a pool's machines run containers.
type ContainerSupport int

const (
	// NoContainers is for an executor that ignores a task's image, such as Swarming.
	NoContainers ContainerSupport = iota
	// OnlyContainers is for an executor that runs every task in a container, such as Kubernetes.
	OnlyContainers
	// NoContainerWorkers is for a pool of the service's own workers, of which none runs containers.
	NoContainerWorkers
	// SomeContainerWorkers is for a pool of the service's own workers, of which at least one runs containers. That
	// worker may be offline.
	SomeContainerWorkers
)

// Containers are a pool's rules for containers.
type Containers struct {
	Support ContainerSupport
	// Image applies to the tasks that name none.
	Image string
	// Required is set if no task may run outside a container.
	Required bool
	// NoNetwork is set if tasks may reach nothing but their services. It comes only with Required.
	NoNetwork bool
}

// ImageOf returns the image that a task has in the pool, or "".
func (c Containers) ImageOf(t *Task) string { return cmp.Or(t.Image, c.Image) }

// Concern reports whether containers can make any difference to a task in the pool.
func (c Containers) Concern(t *Task) bool {
	return c.Required || len(t.Services) > 0 || c.ImageOf(t) != ""
}

// AreNeededBy reports whether a task must not run outside a container.
//
// Once one of a pool's workers runs containers, every task with an image waits for such a worker. Otherwise the task
// would run in its image at one commit and on a bare machine at the next, and a commit would be blamed for the difference.
func (c Containers) AreNeededBy(t *Task) bool {
	return c.Required || len(t.Services) > 0 || c.Support == SomeContainerWorkers && c.ImageOf(t) != ""
}

// IgnoreImages reports whether a task that names an image runs directly on a machine all the same.
func (c Containers) IgnoreImages() bool {
	return c.Support == NoContainers || c.Support == NoContainerWorkers && !c.Required
}

// AddDimension returns a task's dimensions, with ContainerDimension if only some workers can run the task.
func (c Containers) AddDimension(t *Task, dimensions types.Dimensions) types.Dimensions {
	hasOwnWorkers := c.Support == NoContainerWorkers || c.Support == SomeContainerWorkers
	if !hasOwnWorkers || !c.AreNeededBy(t) {
		return dimensions
	}
	return append(slices.Clip(dimensions), ContainerDimension)
}

// MarkContained makes its container part of the Definition of each task that needs one, so that results from outside
// that container do not count. Head-only tasks are left alone, because they must not run again. Call it before the
// file is shared.
func (f *File) MarkContained(pools map[types.Pool]Containers) {
	for _, t := range f.Tasks {
		c := pools[t.Dimensions.Pool()]
		if t.HeadOnly || !c.AreNeededBy(t) {
			continue
		}
		t.Definition = fingerprint(struct {
			Definition types.Fingerprint `json:"definition"`
			Image      string            `json:"image"`
			NoNetwork  bool              `json:"no_network,omitempty"`
		}{t.Definition, c.ImageOf(t), c.NoNetwork})
	}
}
