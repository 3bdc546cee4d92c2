package config

import (
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/document"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/types"
)

const (
	// DefaultPool is the one pool of a configuration that names none.
	DefaultPool types.Pool = "default"
	// remoteListInterval is the default for a pool with an executor, where a listing costs calls.
	remoteListInterval = time.Second
)

var poolName = regexp.MustCompile(`^[^\s:|]{1,256}$`)

// Pool is the settings of a pool.
type Pool struct {
	Name           types.Pool
	Executor       ExecutorName
	TriggerTimeout time.Duration
	PollInterval   time.Duration
	ListInterval   time.Duration
	Limits         spec.Limits
	PassEnv        []string
	AllowTry       bool
	// These are for the service's own workers. RemoteOnly keeps the embedded one out.
	RemoteOnly, UpdateWorkers bool
	Dimensions                types.Dimensions
	// WorkerTimeout of zero is the fleet's default.
	WorkerTimeout time.Duration
	Secrets       map[string]Secret
}

// NewPool returns a pool of the service's own workers, with the default settings.
func NewPool(name types.Pool) Pool {
	return Pool{Name: name, TriggerTimeout: time.Minute, PollInterval: 5 * time.Second, Limits: spec.Limits{Timeout: time.Hour, Expiration: 4 * time.Hour}}
}

func (p *parser) pools(n *document.Node) {
	var pools []Pool
	for _, entry := range p.Entries(n, "pools") {
		if !poolName.MatchString(entry.Key) {
			p.Errorf(entry.Line, `a pool's name cannot be empty, or hold a space, ":" or "|"`)
		}
		pool := NewPool(types.Pool(entry.Key))
		p.Fields(entry.Value, fmt.Sprintf("pool %q", entry.Key), document.Fields{
			"executor": func(n *document.Node) {
				pool.Executor = ExecutorName(p.Text(n, "executor"))
				p.executorUses = append(p.executorUses, n)
			},
			"trigger_timeout": func(n *document.Node) { pool.TriggerTimeout = p.Duration(n, "trigger_timeout") },
			"timeout":         func(n *document.Node) { pool.Limits.Timeout = p.Duration(n, "timeout") },
			"io_timeout":      func(n *document.Node) { pool.Limits.IOTimeout = p.Duration(n, "io_timeout") },
			"expiration":      func(n *document.Node) { pool.Limits.Expiration = p.Duration(n, "expiration") },
			"poll_interval":   func(n *document.Node) { pool.PollInterval = p.interval(n, "poll_interval") },
			"list_interval":   func(n *document.Node) { pool.ListInterval = p.interval(n, "list_interval") },
			"embedded":        func(n *document.Node) { pool.RemoteOnly = !p.Bool(n, "embedded") },
			"update_workers":  func(n *document.Node) { pool.UpdateWorkers = p.Bool(n, "update_workers") },
			"dimensions":      func(n *document.Node) { pool.Dimensions = p.dimensions(n) },
			"worker_timeout": func(n *document.Node) {
				if pool.WorkerTimeout = p.Duration(n, "worker_timeout"); pool.WorkerTimeout > 0 && pool.WorkerTimeout < time.Second {
					p.Errorf(n.Line, "worker_timeout must be at least 1s")
				}
			},
			"allow_try": func(n *document.Node) { pool.AllowTry = p.Bool(n, "allow_try") },
			"secrets":   func(n *document.Node) { pool.Secrets = p.secrets(n) },
			"pass_env":  func(n *document.Node) { pool.PassEnv = p.Texts(n, "pass_env") },
		})
		if pool.Executor != "" && pool.ListInterval == 0 {
			pool.ListInterval = remoteListInterval
		}
		if pool.Executor != "" && pool.PassEnv != nil {
			p.Errorf(entry.Line, "pool %q has an executor, and pass_env is only for the service's own workers", entry.Key)
		}
		if pool.Executor != "" && (pool.UpdateWorkers || pool.Dimensions != nil || pool.WorkerTimeout > 0) {
			p.Errorf(entry.Line, "pool %q has an executor, and dimensions, update_workers and worker_timeout are only for the service's own workers", entry.Key)
		}
		if pool.Executor != "" && len(pool.Secrets) > 0 {
			p.Errorf(entry.Line, "pool %q cannot grant secrets: Swarming would show them with the task. Give the task a service_account", entry.Key)
		}
		pools = append(pools, pool)
	}
	if pools != nil {
		p.Pools = pools
	}
}

// checkExecutors comes last, since pools may be written before the executors.
func (p *parser) checkExecutors() {
	var names []string
	for name := range p.Executors {
		names = append(names, string(name))
	}
	for _, use := range p.executorUses {
		if _, known := p.Executors[ExecutorName(use.Text)]; !known && use.Kind == document.Scalar {
			p.Errorf(use.Line, `there is no executor %q under "executors"%s`, use.Text, p.Suggest(use.Text, slices.Values(names)))
		}
	}
}
