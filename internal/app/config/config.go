// Package config is the service's configuration, and reads it from a file.
package config

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/workers/prepare"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// leastInterval keeps a poll from becoming a busy loop.
const leastInterval = 10 * time.Millisecond

// Config is a whole configuration, with defaults filled in.
type Config struct {
	Repos []Repo
	// Pools are in the order written. Tasks that name none go to the first.
	Pools     []Pool
	Executors map[ExecutorName]Executor
	// Firestore is nil if the store is SQLite, in the data folder.
	Firestore *firestore.Options
	// SharedData, if set, is the folder for the blobs and logs of all instances.
	SharedData    string
	Window        repowatch.Window
	Decay         float64
	CulpritSearch bool
	Worker        Worker
	Retention     retention.Policy

	// PublicURL is where people reach the service. It has no path.
	PublicURL string
	TraceURL  string
	TLS       TLS
	Access    Access
	Webhooks  []Webhook
	// SecretVariables are those of the service that hold a secret.
	SecretVariables []string
}

// Repo is a repository to watch.
type Repo struct {
	// URL may also be a path.
	URL          string
	Branches     []string
	TryRefs      repo.RefPatterns
	GitHub       *GitHub
	CheckoutName string
	// PollInterval of zero depends on the kind of URL.
	PollInterval time.Duration
	Prepare      prepare.Command
}

// Worker is the embedded worker.
type Worker struct {
	// Slots is nil if tasks share the cores, and zero if the worker is off.
	Slots      *int
	NoCgroups  bool
	Dimensions types.Dimensions
}

// Default returns the configuration that holds without a file.
func Default() *Config {
	return &Config{
		Repos: []Repo{{URL: "."}}, Pools: []Pool{NewPool(DefaultPool)},
		Window: repowatch.Window{Period: 4 * 24 * time.Hour, Commits: 10}, Decay: planner.DefaultDecay, CulpritSearch: true,
		Retention: retention.Defaults(),
	}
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
	p := &parser{Reader: reader, Config: Default(), file: file, dir: filepath.Dir(file)}
	pools, sharedLine := &document.Node{}, 0
	p.Fields(root, "the configuration", document.Fields{
		"repos":          p.repos,
		"pools":          func(n *document.Node) { pools = n },
		"executors":      p.executors,
		"store":          p.store,
		"shared_data":    func(n *document.Node) { p.SharedData, sharedLine = p.path(p.Text(n, "shared_data")), n.Line },
		"window":         p.window,
		"worker":         p.worker,
		"retention":      p.retention,
		"public_url":     p.publicURL,
		"trace_url":      p.traceURL,
		"tls":            p.tls,
		"access":         p.access,
		"webhooks":       p.webhooks,
		"culprit_search": func(n *document.Node) { p.CulpritSearch = p.Bool(n, "culprit_search") },
		"time_decay_24h": func(n *document.Node) { p.Decay = p.Fraction(n, "time_decay_24h") },
	})
	if p.pools(pools); p.SharedData != "" && p.Firestore == nil {
		p.Errorf(sharedLine, "shared_data is for instances that share a store, and so needs firestore")
	}
	for _, user := range p.needsPublicURL {
		if !p.hasPublicURL {
			p.Errorf(user.Line, "%s needs public_url, the address at which people reach the service", user.Key)
		}
	}
	for _, named := range p.tokenPools {
		if !slices.ContainsFunc(p.Pools, func(pool Pool) bool { return string(pool.Name) == named.Key && pool.Executor == "" }) {
			p.Errorf(named.Line, "there is no pool %q of the service's own workers", named.Key)
		}
	}
	return p.Config, reader.Err()
}

type parser struct {
	*document.Reader
	*Config
	file, dir string
	// needsPublicURL are the keys that do, with their lines.
	needsPublicURL []document.Entry
	hasPublicURL   bool
	// tokenPools are those that tokens are bound to, with their lines.
	tokenPools []document.Entry
}

func (p *parser) repos(n *document.Node) {
	p.Repos = nil
	for _, item := range p.Items(n, "repos") {
		var r Repo
		var gitHub *document.Node
		p.Fields(item, "a repository", document.Fields{
			"url":             func(n *document.Node) { r.URL = p.url(n) },
			"branches":        func(n *document.Node) { r.Branches = p.branches(n) },
			"try_refs":        func(n *document.Node) { r.TryRefs = p.tryRefs(n) },
			"github":          func(n *document.Node) { gitHub = n },
			"prepare_try":     func(n *document.Node) { r.Prepare.ForTryRefs = p.Bool(n, "prepare_try") },
			"poll_interval":   func(n *document.Node) { r.PollInterval = p.interval(n, "poll_interval") },
			"prepare":         func(n *document.Node) { r.Prepare.Script = p.Text(n, "prepare") },
			"prepare_timeout": func(n *document.Node) { r.Prepare.Timeout = p.Duration(n, "prepare_timeout") },
			"prepare_env":     func(n *document.Node) { r.Prepare.PassEnv = p.Texts(n, "prepare_env") },
			"checkout_name": func(n *document.Node) {
				if r.CheckoutName = p.Text(n, "checkout_name"); strings.Contains(r.CheckoutName, "/") || strings.Trim(r.CheckoutName, ".") == "" {
					p.Errorf(n.Line, "checkout_name must be the name of one folder")
				}
			},
		})
		if gitHub != nil {
			r.GitHub = p.gitHub(gitHub, r.URL)
		}
		if r.URL == "" {
			p.Errorf(item.Line, "a repository needs a url, which may be a path")
		} else if slices.ContainsFunc(p.Repos, func(other Repo) bool { return other.URL == r.URL }) {
			p.Errorf(item.Line, "this repository is already listed; give it several branches instead")
		}
		if r.Prepare.Script == "" && (r.Prepare.Timeout > 0 || r.Prepare.PassEnv != nil) {
			p.Errorf(item.Line, "prepare_timeout and prepare_env need a prepare command")
		}
		p.Repos = append(p.Repos, r)
	}
	if n.Kind == document.List && len(n.Items) == 0 {
		p.Errorf(n.Line, "repos is empty")
	}
}

func (p *parser) url(n *document.Node) string {
	url := p.Text(n, "url")
	if repo.IsURL(url) {
		return url
	}
	return p.path(url)
}

func (p *parser) path(text string) string {
	if rest, inHome := strings.CutPrefix(text, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if text == "" || filepath.IsAbs(text) {
		return text
	}
	return filepath.Join(p.dir, text)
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

func (p *parser) tryRefs(n *document.Node) []string {
	patterns := p.Texts(n, "try_refs")
	for _, item := range n.Items {
		if item.Kind == document.Scalar && (!strings.HasPrefix(item.Text, "refs/") || !repo.ValidRef(strings.ReplaceAll(item.Text, "*", "x"))) {
			p.Errorf(item.Line, `%q is neither a full ref nor a pattern such as "refs/pull/*/head"`, item.Text)
		}
	}
	return patterns
}

func (p *parser) interval(n *document.Node, key string) time.Duration {
	interval := p.Duration(n, key)
	if interval > 0 && interval < leastInterval {
		p.Errorf(n.Line, "%s must be at least %v", key, leastInterval)
	}
	return interval
}

func (p *parser) window(n *document.Node) {
	p.Fields(n, "window", document.Fields{
		"period":  func(n *document.Node) { p.Window.Period = p.Duration(n, "period") },
		"commits": func(n *document.Node) { p.Window.Commits = int(p.Int(n, "commits", 1, history.MaxCommits)) },
	})
}

func (p *parser) worker(n *document.Node) {
	p.Fields(n, "worker", document.Fields{
		"cgroups":    func(n *document.Node) { p.Worker.NoCgroups = !p.Bool(n, "cgroups") },
		"slots":      func(n *document.Node) { p.Worker.Slots = new(int(p.Int(n, "slots", 0, worker.MaxSlots))) },
		"dimensions": func(n *document.Node) { p.Worker.Dimensions = p.dimensions(n) },
	})
}

func (p *parser) dimensions(n *document.Node) (all types.Dimensions) {
	for _, item := range p.Items(n, "dimensions") {
		d := types.Dimension(item.Text)
		p.checkDimension(d, item.Line)
		all = append(all, d)
	}
	return all
}

func (p *parser) checkDimension(d types.Dimension, line int) {
	if err := spec.CheckMachineDimension(d); err != nil {
		p.Errorf(line, "%v", err)
	} else if d.Key() == "pool" {
		p.Errorf(line, "a pool is not given as a dimension; list %q under pools", d.Value())
	}
}
