package config

import (
	"slices"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/workers/container"
)

var containerProgramType = document.NewType(&document.Schema{Enum: []any{container.Podman, container.Docker}}, readContainerProgram)

func readContainerProgram(r *document.Reader, n *document.Node, what string) container.Program {
	program := container.Program(r.Text(n, what))
	if n.Kind == document.Scalar && program != container.Podman && program != container.Docker {
		r.Errorf(n.Line, "%s must be podman or docker, not %q", what, program)
	}
	return program
}

// poolContainerKeys are the keys of a pool that concern containers.
var poolContainerKeys = slices.Concat(
	onlyIf((*poolDraft).notOnSwarming, "Swarming runs no containers", document.Keys[poolDraft]{
		document.NewKey("image", "The container image of the tasks that name none.",
			document.Image, (*poolDraft).setImage),
		document.CustomKey("require_containers", "Whether the pool's tasks may run only in containers, and never directly on a machine.",
			document.Bool.Schema, (*poolDraft).readRequireContainers),
	}),
	document.Keys[poolDraft]{
		document.CustomKey("network", "Whether the pool's tasks may use the network. With false, they run in containers that reach only their services. The default is true.",
			document.Bool.Schema, (*poolDraft).readNetwork),
	},
)

// podKeysWithoutImage leaves out the one key of a pod that pools of other kinds have too.
func podKeysWithoutImage() document.Keys[Kubernetes] {
	return slices.DeleteFunc(slices.Clone(podKeys), func(key document.Key[Kubernetes]) bool { return key.Name() == "image" })
}

func (p *poolDraft) setImage(image string) {
	p.Limits.Containers.Image = image
	if p.onKubernetes() {
		p.Kubernetes.Image = image
	}
}

func (p *poolDraft) readRequireContainers(r *document.Reader, n *document.Node) {
	required := r.Bool(n, "require_containers")
	switch {
	case p.onKubernetes():
		r.Warnf(n.Line, "require_containers has no effect in pool %q: on Kubernetes, every task runs in a container", p.Name)
	case required:
		p.Limits.Containers.Required = true
	default:
		p.optionalContainersLine = n.Line
	}
}

func (p *poolDraft) readNetwork(r *document.Reader, n *document.Node) {
	allowed := r.Bool(n, "network")
	switch {
	case allowed:
	case p.onSwarming:
		r.Errorf(n.Line, "pool %q cannot turn the network off: Swarming runs no containers", p.Name)
	case p.onKubernetes():
		r.Errorf(n.Line, "pool %q cannot turn the network off: a pod has to reach the service. Limit its network with a NetworkPolicy", p.Name)
	default:
		p.Limits.Containers.NoNetwork = true
		p.Limits.Containers.Required = true
	}
}

// checkContainers reports keys that contradict each other, once all are read.
func (p *poolDraft) checkContainers(r *document.Reader) {
	if p.Limits.Containers.NoNetwork && p.optionalContainersLine > 0 {
		r.Errorf(p.optionalContainersLine, "pool %q turns the network off, which only a container can do; remove require_containers: false", p.Name)
	}
}
