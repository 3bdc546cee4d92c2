package machines

import (
	"slices"

	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

// In a pool that has a worker with containers, every task with an image needs such a worker. If the pool forgot that
// worker when it stopped, those tasks would run on the bare machines meanwhile, and their commits would be blamed
// for the difference. So a pool's last such machine stays on the list, offline, until it joins again without
// containers, another takes its place, or somebody terminates it.

// HasContainers reports whether one of a pool's workers runs containers. That worker may be out of service.
func (s *Set) HasContainers(pool types.Pool) bool {
	return s.hasContainersBesides(dimensionOf(pool), nil)
}

func (s *Set) hasContainersBesides(inPool types.Dimension, except *Machine) bool {
	for m := range s.withContainers {
		if m != except && slices.Contains(m.spec.Dimensions, inPool) {
			return true
		}
	}
	return false
}

// isLastWithContainers reports whether some pool would have no containers without the machine.
func (s *Set) isLastWithContainers(m *Machine) bool {
	return m.abilities.Containers && slices.ContainsFunc(m.spec.Dimensions, func(d types.Dimension) bool {
		return d.Key() == "pool" && !s.hasContainersBesides(d, m)
	})
}

// mustStayListed reports whether a machine is kept although its worker is gone. A quarantined machine is, so that it
// does not come back as a new one.
func (s *Set) mustStayListed(m *Machine) bool {
	return m.membership.Quarantine != nil || s.isLastWithContainers(m)
}

// forgetReplaced looks again at the offline machines that may have been kept only until one like m joined.
func (s *Set) forgetReplaced(m *Machine) {
	if !m.abilities.Containers {
		return
	}
	for other := range s.withContainers {
		if other.IsOffline() {
			s.forgetLater(other)
		}
	}
}

func (s *Set) setAbilities(m *Machine, abilities workerproto.Abilities) {
	m.abilities = abilities
	if abilities.Containers {
		s.withContainers[m] = true
	} else {
		delete(s.withContainers, m)
	}
}
