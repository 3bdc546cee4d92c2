package config

import (
	"math"
	"time"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/storage/retention"
)

var retentionKeys = document.Keys[retention.Policy]{
	limitKey("records", "How long the records of tasks and jobs are kept.", taskCountKey, func(p *retention.Policy) *retention.Limit { return &p.Records }),
	limitKey("logs", "How long the logs of tasks are kept.", sizeKey, func(p *retention.Policy) *retention.Limit { return &p.Logs }),
	limitKey("blobs", "How long the inputs and outputs of tasks are kept.", sizeKey, func(p *retention.Policy) *retention.Limit { return &p.Blobs }),
	limitKey("caches", "How long named caches are kept.", sizeKey, func(p *retention.Policy) *retention.Limit { return &p.Caches }),
	document.NewKey("interval", "The time between two sweeps, which delete what is past its limit. The default is 15m.",
		intervalType, func(p *retention.Policy, interval time.Duration) { p.Interval = interval }),
}

// The keys of one limit. Records are limited by their count, and files by their size.
var (
	ageKey = document.NewKey("age", "What is older than this is deleted.",
		document.Duration, func(limit *retention.Limit, age time.Duration) { limit.Age = age })
	sizeKey = document.NewKey("size", "The oldest are deleted until the rest fit in this size.",
		document.Size, func(limit *retention.Limit, bytes int64) { limit.Size = bytes })
	taskCountKey = document.NewKey("tasks", "The oldest are deleted until this many tasks are left.",
		document.Int(1, math.MaxInt32), func(limit *retention.Limit, tasks int) { limit.Size = int64(tasks) })
)

// limitKey describes the limit of one kind of data, which is "forever" or a map with an age and an amount.
// A key that the map leaves out keeps its default.
func limitKey(name, description string, amountKey document.Key[retention.Limit], limitOf func(*retention.Policy) *retention.Limit) document.Key[retention.Policy] {
	keys := document.Keys[retention.Limit]{ageKey, amountKey}
	schema := document.AnyOf(keys.Schema(), document.EnumSchema("forever"))
	return document.CustomKey(name, description, schema, func(p *retention.Policy, r *document.Reader, n *document.Node) {
		if n.Kind != document.Scalar {
			keys.Read(r, n, "the retention of "+name, limitOf(p))
			return
		}
		*limitOf(p) = retention.None()
		if n.Text != "forever" {
			r.Errorf(n.Line, `the retention of %s must be "forever", or a map with age and %s`, name, amountKey.Name())
		}
	})
}
