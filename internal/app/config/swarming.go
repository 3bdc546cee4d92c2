package config

import (
	"regexp"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/internal/parse/document"
)

var (
	realmType       = textMatching(regexp.MustCompile(`^[a-z0-9_-]+:[a-z0-9_./@-]+$`), "PROJECT:NAME, in lower case", "app:ci")
	casInstanceType = textMatching(regexp.MustCompile(`^projects/[a-z0-9-]+/instances/[a-z0-9_-]+$`),
		"projects/PROJECT/instances/NAME, in lower case", "projects/p/instances/i")
	topicType        = textMatching(regexp.MustCompile(`^projects/[^/\s]+/topics/[^/\s]+$`), "projects/PROJECT/topics/NAME", "projects/p/topics/t")
	subscriptionType = textMatching(regexp.MustCompile(`^projects/[^/\s]+/subscriptions/[^/\s]+$`),
		"projects/PROJECT/subscriptions/NAME", "projects/p/subscriptions/s")
)

var swarmingKeys = document.Keys[swarming.Options]{
	document.NewKey("host", "The Swarming server.",
		endpointType.WithSchema(document.StringSchema("", "swarming.example.com")), func(o *swarming.Options, host string) { o.Host = host }).Required(),
	document.NewKey("realm", "The realm in which tasks are created.",
		realmType, func(o *swarming.Options, realm string) { o.Realm = realm }),
	document.NewKey("cas_instance", "The content store that the bots use.",
		casInstanceType, func(o *swarming.Options, instance string) { o.CASInstance = instance }),
	document.NewKey("cas_endpoint", "A content store server to use in place of Google's.",
		endpointType, func(o *swarming.Options, address string) { o.CASEndpoint = address }),
	document.NewKey("topic", "The Pub/Sub topic on which Swarming announces that a task has ended.",
		topicType, func(o *swarming.Options, topic string) { o.Topic = topic }),
	document.NewKey("subscription", "A pull subscription of that topic.",
		subscriptionType, func(o *swarming.Options, subscription string) { o.Subscription = subscription }),
	document.NewKey("pubsub_endpoint", "A Pub/Sub server to use in place of Google's, such as an emulator.",
		endpointType, func(o *swarming.Options, address string) { o.PubSubEndpoint = address }),
	document.NewKey("key_file", "The file with a service account's JSON key.",
		document.Path, func(o *swarming.Options, path string) { o.KeyFile = path }),
	document.NewKey("priority", "The tasks' priority on Swarming, where 1 is the most urgent. The default is 90.",
		document.Int(1, 255), func(o *swarming.Options, priority int) { o.Priority = priority }),
	document.NewKey("skip_pool_template", "Whether tasks go without the task template of their Swarming pool.",
		document.Bool, func(o *swarming.Options, skip bool) { o.SkipPoolTemplate = skip }),
}

func readSwarming(r *document.Reader, n *document.Node, what string) *swarming.Options {
	options := &swarming.Options{}
	swarmingKeys.Read(r, n, what, options)
	if options.Host == "" && n.Kind == document.Map {
		r.Errorf(n.Line, "swarming needs a host")
	}
	if options.Subscription != "" && options.Topic == "" {
		r.Errorf(n.Line, "a subscription needs the topic that Swarming is to publish to")
	}
	return options
}
