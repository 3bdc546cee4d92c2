package config

import (
	"fmt"
	"regexp"

	"github.com/scheduler/scheduler/db/firestore"
	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// defaultInstance is the Firestore instance of a configuration that names none.
const defaultInstance = "default"

// ExecutorName is a key of "executors". The service's own workers have the empty one.
type ExecutorName string

// Executor is the settings of an executor, of which one kind is set.
type Executor struct {
	Swarming   *swarming.Options
	Kubernetes *Kubernetes
}

// form is what a name must look like, with an example for the error.
type form struct {
	pattern *regexp.Regexp
	example string
}

var (
	// FirestoreName matches the name of a project, a database or an instance.
	FirestoreName = regexp.MustCompile(`^([A-Za-z0-9][A-Za-z0-9_.:-]{0,127}|\(default\))$`)

	firestoreForm    = form{FirestoreName, `a name of letters, digits, "_", "." and "-"`}
	realmForm        = form{regexp.MustCompile(`^[a-z0-9_-]+:[a-z0-9_./@-]+$`), "PROJECT:NAME, in lower case"}
	instanceForm     = form{regexp.MustCompile(`^projects/[a-z0-9-]+/instances/[a-z0-9_-]+$`), "projects/PROJECT/instances/NAME, in lower case"}
	topicForm        = form{regexp.MustCompile(`^projects/[^/\s]+/topics/[^/\s]+$`), "projects/PROJECT/topics/NAME"}
	subscriptionForm = form{regexp.MustCompile(`^projects/[^/\s]+/subscriptions/[^/\s]+$`), "projects/PROJECT/subscriptions/NAME"}
)

func (p *parser) formed(to *string, key string, f form) func(*document.Node) {
	return func(n *document.Node) {
		if *to = p.Text(n, key); n.Kind == document.Scalar && !f.pattern.MatchString(*to) {
			p.Errorf(n.Line, "%s must be %s, not %q", key, f.example, *to)
		}
	}
}

func (p *parser) endpoint(to *string, key string) func(*document.Node) {
	return func(n *document.Node) {
		*to = p.Text(n, key)
		if _, err := google.ParseEndpoint(*to); err != nil && n.Kind == document.Scalar {
			p.Errorf(n.Line, "%s: %v", key, err)
		}
	}
}

// kind reads a map whose one key is a kind, and reports whether there was anything to read.
// Unlike with other keys, a null value is an error: it must not choose the default in silence.
func (p *parser) kind(n *document.Node, what string, kinds document.Fields) bool {
	p.Fields(n, what, kinds)
	if n.Kind != document.Map {
		return n.Kind != document.Null
	}
	entries := p.Entries(n, what)
	for _, entry := range entries {
		if kinds[entry.Key] != nil && entry.Value.Kind == document.Null {
			p.Errorf(entry.Line, "%s has no settings; indent them under it", entry.Key)
		}
	}
	return len(entries) > 0
}

func (p *parser) store(n *document.Node) {
	p.kind(n, "store", document.Fields{"firestore": func(n *document.Node) {
		o := &firestore.Options{Instance: defaultInstance}
		p.Fields(n, "firestore", document.Fields{
			"project":  p.formed(&o.Project, "project", firestoreForm),
			"database": p.formed(&o.Database, "database", firestoreForm),
			"instance": p.formed(&o.Instance, "instance", firestoreForm),
			"endpoint": p.endpoint(&o.Endpoint, "endpoint"),
			"key_file": func(n *document.Node) { o.KeyFile = p.path(p.Text(n, "key_file")) },
		})
		if p.Firestore = o; o.Project == "" && n.Kind == document.Map {
			p.Errorf(n.Line, "firestore needs a project")
		}
	}})
}

func (p *parser) executors(n *document.Node) {
	p.Executors = map[ExecutorName]Executor{}
	for _, entry := range p.Entries(n, "executors") {
		var e Executor
		what := fmt.Sprintf("executor %q", entry.Key)
		if entry.Key == "" {
			p.Errorf(entry.Line, "an executor needs a name")
		}
		if !p.kind(entry.Value, what, document.Fields{
			"swarming":   func(n *document.Node) { e.Swarming = p.swarming(n) },
			"kubernetes": func(n *document.Node) { e.Kubernetes = p.kubernetes(n) },
		}) {
			p.Errorf(entry.Line, `%s needs a kind, as in "swarming: {host: ...}" or "kubernetes: {image: ...}"`, what)
		} else if e.Swarming != nil && e.Kubernetes != nil {
			p.Errorf(entry.Line, "%s can have only one kind", what)
		}
		p.Executors[ExecutorName(entry.Key)] = e
	}
}

func (p *parser) swarming(n *document.Node) *swarming.Options {
	o := &swarming.Options{}
	p.Fields(n, "swarming", document.Fields{
		"host":               p.endpoint(&o.Host, "host"),
		"realm":              p.formed(&o.Realm, "realm", realmForm),
		"cas_instance":       p.formed(&o.CASInstance, "cas_instance", instanceForm),
		"cas_endpoint":       p.endpoint(&o.CASEndpoint, "cas_endpoint"),
		"topic":              p.formed(&o.Topic, "topic", topicForm),
		"subscription":       p.formed(&o.Subscription, "subscription", subscriptionForm),
		"pubsub_endpoint":    p.endpoint(&o.PubSubEndpoint, "pubsub_endpoint"),
		"key_file":           func(n *document.Node) { o.KeyFile = p.path(p.Text(n, "key_file")) },
		"priority":           func(n *document.Node) { o.Priority = int(p.Int(n, "priority", 1, 255)) },
		"skip_pool_template": func(n *document.Node) { o.SkipPoolTemplate = p.Bool(n, "skip_pool_template") },
	})
	if o.Host == "" && n.Kind == document.Map {
		p.Errorf(n.Line, "swarming needs a host")
	}
	if o.Subscription != "" && o.Topic == "" {
		p.Errorf(n.Line, "a subscription needs the topic that Swarming is to publish to")
	}
	return o
}
