package config

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/workers/container"
)

// ContainersOf returns a pool's rules for containers, as far as they follow from the configuration. A remote worker that
// joins may yet bring containers to a pool that has none.
func (c *Config) ContainersOf(p Pool) spec.Containers {
	rules := p.Limits.Containers
	switch {
	case p.Kubernetes != nil:
		rules.Support = spec.OnlyContainers
	case p.Executor != "":
		rules.Support = spec.NoContainers
	case c.Worker.Containers != "" && c.HasEmbeddedWorker(p):
		rules.Support = spec.SomeContainerWorkers
	default:
		rules.Support = spec.NoContainerWorkers
	}
	return rules
}

// HasEmbeddedWorker reports whether a pool runs tasks on the service's own machine.
func (c *Config) HasEmbeddedWorker(p Pool) bool {
	return p.Executor == "" && !p.RemoteOnly && (c.Worker.Slots == nil || *c.Worker.Slots > 0)
}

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
		p.requiredLine = n.Line
	default:
		p.optionalLine = n.Line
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
		p.requiredLine = n.Line
	}
}

// finishContainers settles whether the pool requires containers, and reports the keys that work against that.
func (p *poolDraft) finishContainers(r *document.Reader, repos []Repo) {
	p.Limits.Containers.Required = p.requiredLine > 0
	preparesTries := slices.ContainsFunc(repos, func(repo Repo) bool { return repo.Prepare.ForTryRefs })
	if p.Limits.Containers.Required && p.AllowTry && preparesTries {
		r.Warnf(p.requiredLine, "pool %q keeps strangers' code in containers, but prepare_try still runs it directly on the service's machine", p.Name)
	}
	if p.Limits.Containers.NoNetwork && p.optionalLine > 0 {
		r.Errorf(p.optionalLine, "pool %q turns the network off, which only a container can do; remove require_containers: false", p.Name)
	}
}
