package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

const (
	// DefaultPool is the one pool of a configuration that names none.
	DefaultPool types.Pool = "default"
	// remoteListInterval is the default for a pool on Swarming, where a listing costs calls.
	remoteListInterval = time.Second
)

const maxPods = 10_000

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
	// These are set for a pool on Kubernetes, though Quota may be turned off.
	Kubernetes *Kubernetes
	Quota      *quota.Options
	Secrets    map[string]document.Secret
}

// NewPool returns a pool of the service's own workers, with the default settings.
func NewPool(name types.Pool) Pool {
	return Pool{
		Name: name, TriggerTimeout: time.Minute, PollInterval: 5 * time.Second,
		Limits: spec.Limits{Timeout: time.Hour, Expiration: 4 * time.Hour, Memory: spec.MemoryRetry{Multiplier: defaultMultiplier}},
	}
}

// pools comes after the executors, wherever those are written.
func (p *parser) pools(n *document.Node) {
	var pools []Pool
	for _, entry := range p.Entries(n, "pools") {
		if !poolName.MatchString(entry.Key) {
			p.Errorf(entry.Line, `a pool's name cannot be empty, or hold a space, ":" or "|"`)
		}
		pools = append(pools, p.pool(entry))
	}
	if pools != nil {
		p.Pools = pools
	}
}

func (p *parser) pool(entry document.Entry) Pool {
	pool, pods := NewPool(types.Pool(entry.Key)), &Kubernetes{}
	if i := slices.IndexFunc(entry.Value.Entries, func(e document.Entry) bool { return e.Key == "executor" && e.Value.Kind != document.Null }); i >= 0 {
		pool.Executor = p.executorName(entry.Value.Entries[i].Value)
	}
	executor := p.Executors[pool.Executor]
	if executor.Kubernetes != nil {
		*pods, pool.Kubernetes, pool.Quota = *executor.Kubernetes, pods, new(quota.Defaults())
	} else if executor.Swarming != nil {
		pool.ListInterval = remoteListInterval
	}
	fields := document.Fields{
		"executor":        func(*document.Node) {},
		"trigger_timeout": func(n *document.Node) { pool.TriggerTimeout = p.Duration(n, "trigger_timeout") },
		"timeout":         func(n *document.Node) { pool.Limits.Timeout = p.Duration(n, "timeout") },
		"io_timeout":      func(n *document.Node) { pool.Limits.IOTimeout = p.Duration(n, "io_timeout") },
		"expiration":      func(n *document.Node) { pool.Limits.Expiration = p.Duration(n, "expiration") },
		"poll_interval":   func(n *document.Node) { pool.PollInterval = p.interval(n, "poll_interval") },
		"list_interval":   func(n *document.Node) { pool.ListInterval = p.interval(n, "list_interval") },
		"allow_try":       func(n *document.Node) { pool.AllowTry = p.Bool(n, "allow_try") },
		"memory_retry":    func(n *document.Node) { pool.Limits.Memory = p.memoryRetry(n) },
	}
	only := func(applies bool, objection string, some document.Fields) {
		for key, read := range some {
			if fields[key] = read; !applies {
				fields[key] = func(n *document.Node) { p.Errorf(n.Line, "pool %q cannot have %s: %s", entry.Key, key, objection) }
			}
		}
	}
	only(pool.Executor == "", "that is only for the service's own workers", document.Fields{
		"embedded":       func(n *document.Node) { pool.RemoteOnly = !p.Bool(n, "embedded") },
		"update_workers": func(n *document.Node) { pool.UpdateWorkers = p.Bool(n, "update_workers") },
		"dimensions":     func(n *document.Node) { pool.Dimensions = p.dimensions(n) },
		"pass_env":       func(n *document.Node) { pool.PassEnv = p.Texts(n, "pass_env") },
	})
	only(executor.Swarming == nil, "Swarming would show them with the task. Give the task a service_account", document.Fields{
		"secrets": func(n *document.Node) { pool.Secrets = p.secrets(n) },
	})
	only(executor.Swarming == nil, "that is up to Swarming", document.Fields{
		"max_log": func(n *document.Node) { pool.Limits.MaxLogBytes = p.Memory(n, "max_log") },
		"worker_timeout": func(n *document.Node) {
			if pool.WorkerTimeout = p.Duration(n, "worker_timeout"); pool.WorkerTimeout > 0 && pool.WorkerTimeout < time.Second {
				p.Errorf(n.Line, "worker_timeout must be at least 1s")
			}
		},
	})
	podFields := p.podFields(pods)
	podFields["max_running"] = func(n *document.Node) { pods.MaxRunning = int(p.Int(n, "max_running", 1, maxPods)) }
	podFields["quota_backoff"] = func(n *document.Node) { pool.Quota = p.quotaBackoff(n) }
	only(pool.Kubernetes != nil, "that is only for a pool on Kubernetes", podFields)
	p.Fields(entry.Value, fmt.Sprintf("pool %q", entry.Key), fields)
	if pods.ServerURL, pool.Limits.Image = cmp.Or(pods.ServerURL, p.PublicURL), pods.Image; pool.Kubernetes == nil {
		return pool
	}
	if pods.Image == "" {
		p.Errorf(entry.Line, "pool %q needs an image, of its own or from its executor", entry.Key)
	}
	if pods.ServerURL == "" {
		p.Errorf(entry.Line, "the executor of pool %q needs server_url, the address at which pods reach the service", entry.Key)
	}
	return pool
}

func (p *parser) executorName(n *document.Node) ExecutorName {
	name := ExecutorName(p.Text(n, "executor"))
	var names []string
	for other := range p.Executors {
		names = append(names, string(other))
	}
	if _, known := p.Executors[name]; !known && n.Kind == document.Scalar {
		p.Errorf(n.Line, `there is no executor %q under "executors"%s`, name, p.Suggest(n.Text, slices.Values(names)))
	}
	return name
}
