// Package config is the service's configuration, and reads it from a file.
package config

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/document"
	"github.com/scheduler/scheduler/internal/history"
	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/internal/spec"
	"github.com/scheduler/scheduler/internal/watch"
	"github.com/scheduler/scheduler/types"
)

const (
	// DefaultPool is the one pool of a configuration that names none.
	DefaultPool types.Pool = "default"
	// MostSlots bounds the tasks that the embedded worker runs at once.
	MostSlots = 4096
	// leastInterval keeps a poll from becoming a busy loop.
	leastInterval = 10 * time.Millisecond
)

var poolName = regexp.MustCompile(`^[^\s:|]{1,256}$`)

// Config is a whole configuration, with defaults filled in.
type Config struct {
	Repos []Repo
	// Pools are in the order written. Tasks that name none go to the first.
	Pools         []Pool
	Window        watch.Window
	Decay         float64
	CulpritSearch bool
	Worker        Worker
}

// Repo is a repository to watch.
type Repo struct {
	// URL may also be a path.
	URL          string
	Branches     []string
	CheckoutName string
	// PollInterval of zero depends on the kind of URL.
	PollInterval time.Duration
}

// Pool is the settings of a pool.
type Pool struct {
	Name           types.Pool
	TriggerTimeout time.Duration
	PollInterval   time.Duration
	Expiration     time.Duration
	PassEnv        []string
}

// Worker is the embedded worker.
type Worker struct {
	// Slots is nil if tasks share the cores, and zero if the worker is off.
	Slots      *int
	Dimensions types.Dimensions
}

// Default returns the configuration that holds without a file.
func Default() *Config {
	return &Config{
		Repos: []Repo{{URL: "."}}, Pools: []Pool{NewPool(DefaultPool)},
		Window: watch.Window{Period: 4 * 24 * time.Hour, Commits: 10}, Decay: planner.DefaultDecay, CulpritSearch: true,
	}
}

// NewPool returns a pool with the default settings.
func NewPool(name types.Pool) Pool {
	return Pool{Name: name, TriggerTimeout: time.Minute, PollInterval: 5 * time.Second, Expiration: 4 * time.Hour}
}

// CheckDimension says what is wrong with a dimension that a machine is given, if anything.
func CheckDimension(d types.Dimension) error {
	if !spec.WellFormed(d) || strings.Contains(string(d), "|") {
		return fmt.Errorf(`the dimension %q must read key:value, such as "gpu:none"`, d)
	}
	return nil
}

// Read reads a configuration file. Paths in it are relative to its folder.
func Read(file string) (*Config, error) {
	data, err := document.ReadFile(file)
	if err != nil {
		return nil, err
	}
	// JSON is YAML too, and here an unknown key is always an error.
	root, reader := document.Parse(file, document.YAML, data)
	if root == nil {
		return nil, reader.Err()
	}
	p := &parser{Reader: reader, Config: Default(), dir: filepath.Dir(file)}
	p.Fields(root, "the configuration", document.Fields{
		"repos":          p.repos,
		"pools":          p.pools,
		"window":         p.window,
		"worker":         p.worker,
		"culprit_search": func(n *document.Node) { p.CulpritSearch = p.Bool(n, "culprit_search") },
		"time_decay_24h": func(n *document.Node) { p.Decay = p.Fraction(n, "time_decay_24h") },
	})
	return p.Config, reader.Err()
}

type parser struct {
	*document.Reader
	*Config
	dir string
}

func (p *parser) repos(n *document.Node) {
	p.Repos = nil
	for _, item := range p.Items(n, "repos") {
		var r Repo
		p.Fields(item, "a repository", document.Fields{
			"url":           func(n *document.Node) { r.URL = p.url(n) },
			"branches":      func(n *document.Node) { r.Branches = p.branches(n) },
			"poll_interval": func(n *document.Node) { r.PollInterval = p.interval(n) },
			"checkout_name": func(n *document.Node) {
				if r.CheckoutName = p.Text(n, "checkout_name"); strings.Contains(r.CheckoutName, "/") || strings.Trim(r.CheckoutName, ".") == "" {
					p.Errorf(n.Line, "checkout_name must be the name of one folder")
				}
			},
		})
		if r.URL == "" {
			p.Errorf(item.Line, "a repository needs a url, which may be a path")
		} else if slices.ContainsFunc(p.Repos, func(other Repo) bool { return other.URL == r.URL }) {
			p.Errorf(item.Line, "this repository is already listed; give it several branches instead")
		}
		p.Repos = append(p.Repos, r)
	}
	if n.Kind == document.List && len(n.Items) == 0 {
		p.Errorf(n.Line, "repos is empty")
	}
}

func (p *parser) url(n *document.Node) string {
	url := p.Text(n, "url")
	if rest, inHome := strings.CutPrefix(url, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if url == "" || repo.IsURL(url) || filepath.IsAbs(url) {
		return url
	}
	return filepath.Join(p.dir, url)
}

func (p *parser) branches(n *document.Node) []string {
	var patterns []string
	for _, item := range p.Items(n, "branches") {
		pattern := strings.TrimPrefix(p.Text(item, "each of branches"), "refs/heads/")
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			p.Errorf(item.Line, `%q is neither a branch nor a pattern such as "release/*"`, pattern)
		}
		patterns = append(patterns, pattern)
	}
	return patterns
}

func (p *parser) interval(n *document.Node) time.Duration {
	interval := p.Duration(n, "poll_interval")
	if interval > 0 && interval < leastInterval {
		p.Errorf(n.Line, "poll_interval must be at least %v", leastInterval)
	}
	return interval
}

func (p *parser) pools(n *document.Node) {
	var pools []Pool
	for _, entry := range p.Entries(n, "pools") {
		if !poolName.MatchString(entry.Key) {
			p.Errorf(entry.Line, `a pool's name cannot be empty, or hold a space, ":" or "|"`)
		}
		pool := NewPool(types.Pool(entry.Key))
		p.Fields(entry.Value, fmt.Sprintf("pool %q", entry.Key), document.Fields{
			"trigger_timeout": func(n *document.Node) { pool.TriggerTimeout = p.Duration(n, "trigger_timeout") },
			"expiration":      func(n *document.Node) { pool.Expiration = p.Duration(n, "expiration") },
			"poll_interval":   func(n *document.Node) { pool.PollInterval = p.interval(n) },
			"pass_env":        func(n *document.Node) { pool.PassEnv = p.Texts(n, "pass_env") },
		})
		pools = append(pools, pool)
	}
	if pools != nil {
		p.Pools = pools
	}
}

func (p *parser) window(n *document.Node) {
	p.Fields(n, "window", document.Fields{
		"period":  func(n *document.Node) { p.Window.Period = p.Duration(n, "period") },
		"commits": func(n *document.Node) { p.Window.Commits = int(p.Int(n, "commits", 1, history.MaxCommits)) },
	})
}

func (p *parser) worker(n *document.Node) {
	p.Fields(n, "worker", document.Fields{
		"slots": func(n *document.Node) { p.Worker.Slots = new(int(p.Int(n, "slots", 0, MostSlots))) },
		"dimensions": func(n *document.Node) {
			for _, item := range p.Items(n, "dimensions") {
				d := types.Dimension(item.Text)
				if err := CheckDimension(d); err != nil {
					p.Errorf(item.Line, "%v", err)
				} else if d.Key() == "pool" {
					p.Errorf(item.Line, "the worker is in every pool; list %q under pools", d.Value())
				}
				p.Worker.Dimensions = append(p.Worker.Dimensions, d)
			}
		},
	})
}
