package service

import (
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// containerRules returns each pool's rules for containers, as they are with the workers that have joined so far.
func (b *setupBuilder) containerRules(c *config.Config) map[types.Pool]spec.Containers {
	all := map[types.Pool]spec.Containers{}
	for _, p := range c.Pools {
		rules := c.ContainersOf(p)
		if rules.Support == spec.NoContainerWorkers && b.workers.Fleet().HasContainers(p.Name) {
			rules.Support = spec.SomeContainerWorkers
		}
		all[p.Name] = rules
	}
	return all
}
