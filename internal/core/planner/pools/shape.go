package planner

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/scheduler/scheduler/types"
)

type shapeKey struct {
	dimensions string
	resources  types.Resources
}

// shape is what some tasks ask of a machine. Their candidates wait in its queues.
type shape struct {
	key        shapeKey
	dimensions types.Dimensions
	// alternatives holds, for each dimension, those of which a machine needs one.
	alternatives []types.Dimensions
	pool         *pool
	// obstacle says why no machine can ever run such a task, if that is known.
	obstacle string
	// nearest is then the machine that lacks the fewest of its dimensions, if there is one.
	nearest types.MachineID
	lacks   types.Dimensions
	queues  [classes]queue
}

type pool struct {
	name types.Pool
	// machines are all of the pool's, if listed is set.
	machines []types.Machine
	listed   bool
	// refusal says why the executor will not tell of them, if so.
	refusal string
	paused  bool
	gate    *Gate
	// maxMemory is the most that its executor takes for one task, if that is known.
	maxMemory   int64
	cappedUntil time.Time
	// active counts the unfinished tasks, and searching those of them that serve the culprit search.
	active, searching int
}

func (p *Planner) pool(name types.Pool) *pool {
	if p.pools[name] == nil {
		p.pools[name] = &pool{name: name}
	}
	return p.pools[name]
}

func keyOf(dimensions types.Dimensions, resources types.Resources) shapeKey {
	var key strings.Builder
	for _, d := range slices.Sorted(slices.Values(dimensions)) {
		key.WriteString(string(d))
		key.WriteByte(0)
	}
	return shapeKey{key.String(), resources}
}

func newShape(dimensions types.Dimensions, resources types.Resources) *shape {
	s := &shape{key: keyOf(dimensions, resources), dimensions: dimensions}
	for _, d := range dimensions {
		s.alternatives = append(s.alternatives, d.Alternatives())
	}
	return s
}

func (p *Planner) shapeOf(dimensions types.Dimensions, resources types.Resources) *shape {
	s := p.shapes[keyOf(dimensions, resources)]
	if s == nil {
		s = newShape(dimensions, resources)
		s.pool = p.pool(dimensions.Pool())
		s.obstacle = p.obstacleTo(s)
		p.shapes[s.key] = s
	}
	return s
}

// SetMachines gives all machines of a pool, busy or not. Work that fits none of
// them is then reported, and the culprit search steps around it.
func (p *Planner) SetMachines(name types.Pool, machines []types.Machine) {
	p.setPool(name, machines, "")
}

// SetPoolRefusal has a pool count as empty until the next SetMachines, and its work reported with the cause.
func (p *Planner) SetPoolRefusal(name types.Pool, cause string) { p.setPool(name, nil, cause) }

// SetPaused keeps a pool's tasks from starting, or lets them again. They stay in their queues.
func (p *Planner) SetPaused(name types.Pool, paused bool) { p.pool(name).paused = paused }

func (s *shape) fits(m *types.Machine) bool {
	return m.CanEverHold(s.key.resources) && !slices.ContainsFunc(s.alternatives, func(one types.Dimensions) bool {
		return !slices.ContainsFunc(one, func(d types.Dimension) bool { return slices.Contains(m.Dimensions, d) })
	})
}

func (p *Planner) setPool(name types.Pool, machines []types.Machine, refusal string) {
	pool := p.pool(name)
	same := pool.listed && pool.refusal == refusal && slices.EqualFunc(pool.machines, machines, func(a, b types.Machine) bool {
		return a.ID == b.ID && a.Capacity == b.Capacity && slices.Equal(a.Dimensions, b.Dimensions)
	})
	if pool.machines, pool.listed, pool.refusal = machines, true, refusal; same {
		return
	}
	changed := false
	for _, s := range p.shapes {
		if s.pool == pool {
			before := s.obstacle
			s.obstacle = p.obstacleTo(s)
			changed = changed || (before == "") != (s.obstacle == "")
		}
	}
	if p.reshape(); changed {
		p.markAllStale()
	}
}

func (p *Planner) obstacleTo(s *shape) string {
	s.nearest, s.lacks = "", nil
	if known := p.settings.Pools; known != nil && !slices.Contains(known, s.pool.name) {
		return fmt.Sprintf("no machine has pool:%s: there is no such pool (the pools are %q)", s.pool.name, known)
	}
	if !s.pool.listed || s.pool.refusal != "" {
		return s.pool.refusal
	}
	for i := range s.pool.machines {
		if s.fits(&s.pool.machines[i]) {
			return ""
		}
	}
	cause, fewest := fmt.Sprintf("pool %q has no machines", s.pool.name), len(s.dimensions)+1
	for _, m := range s.pool.machines {
		lacking := m.Dimensions.Lacks(s.dimensions)
		switch {
		case len(lacking) >= fewest:
			continue
		case len(lacking) == 0:
			cause = fmt.Sprintf("no machine is large enough: the task asks for %s, and %s has %s",
				DescribeResources(s.key.resources), m.ID, DescribeResources(m.Capacity.Resources))
		default:
			cause = fmt.Sprintf("no machine has its dimensions: the nearest, %s, lacks %s", m.ID, lacking)
		}
		fewest, s.nearest, s.lacks = len(lacking), m.ID, lacking
	}
	return cause
}

// DescribeResources puts an amount into words. It is empty if none is stated.
func DescribeResources(r types.Resources) string {
	var parts []string
	if r.MilliCPU > 0 {
		parts = append(parts, strconv.FormatFloat(float64(r.MilliCPU)/1000, 'f', -1, 64)+" cpu")
	}
	if r.MemoryBytes > 0 {
		parts = append(parts, humanize.IBytes(uint64(r.MemoryBytes))+" of memory")
	}
	return strings.Join(parts, " and ")
}
