package config

import (
	"math"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/storage/retention"
)

func (p *parser) retention(n *document.Node) {
	files := func(what string, limit *retention.Limit) func(*document.Node) {
		return func(n *document.Node) {
			p.limit(n, what, limit, "size", func(n *document.Node) { limit.Size = p.Memory(n, "size") })
		}
	}
	r := &p.Retention
	p.Fields(n, "retention", document.Fields{
		"records": func(n *document.Node) {
			p.limit(n, "records", &r.Records, "tasks", func(n *document.Node) { r.Records.Size = p.Int(n, "tasks", 1, math.MaxInt32) })
		},
		"logs":     files("logs", &r.Logs),
		"blobs":    files("blobs", &r.Blobs),
		"caches":   files("caches", &r.Caches),
		"interval": func(n *document.Node) { r.Interval = p.interval(n, "interval") },
	})
}

func (p *parser) limit(n *document.Node, what string, limit *retention.Limit, sizeKey string, readSize func(*document.Node)) {
	if n.Kind != document.Scalar {
		p.Fields(n, "the retention of "+what, document.Fields{"age": func(n *document.Node) { limit.Age = p.Duration(n, "age") }, sizeKey: readSize})
	} else if *limit = retention.None(); n.Text != "forever" {
		p.Errorf(n.Line, `the retention of %s must be "forever", or a map with age and %s`, what, sizeKey)
	}
}
