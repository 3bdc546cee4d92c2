package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

const (
	defaultMultiplier        = 2
	maxErrorKeys, longestKey = 100, 1000
)

// isOff reads a setting that is either a map, or true or false.
func (p *parser) isOff(n *document.Node, what string, fields document.Fields) bool {
	if n.Kind == document.Scalar {
		return !p.Bool(n, what+", unless it is a map,")
	}
	p.Fields(n, what, fields)
	return false
}

func (p *parser) memoryRetry(n *document.Node) spec.MemoryRetry {
	m := spec.MemoryRetry{Multiplier: defaultMultiplier}
	if p.isOff(n, "memory_retry", document.Fields{
		"multiplier": func(n *document.Node) {
			var isNumber bool
			if m.Multiplier, isNumber = p.Float(n, "multiplier"); isNumber && m.Multiplier < 1 {
				p.Errorf(n.Line, "multiplier must be at least 1")
			}
		},
		"max": func(n *document.Node) { m.Max = p.Memory(n, "max") },
		"error_keys": func(n *document.Node) {
			m.ErrorKeys = p.Texts(n, "error_keys")
			if len(m.ErrorKeys) > maxErrorKeys || slices.ContainsFunc(m.ErrorKeys, func(key string) bool { return key == "" || len(key) > longestKey }) {
				p.Errorf(n.Line, "error_keys has up to %d texts, each of 1 to %d bytes", maxErrorKeys, longestKey)
			}
		},
		"dimensions": func(n *document.Node) {
			for _, entry := range p.Entries(n, "dimensions") {
				size := p.Memory(&document.Node{Kind: document.Scalar, Line: entry.Line, Text: entry.Key}, "a size")
				m.Classes = append(m.Classes, spec.SizeClass{MemoryBytes: size, Dimensions: p.dimensions(entry.Value)})
			}
			slices.SortFunc(m.Classes, func(a, b spec.SizeClass) int { return cmp.Compare(a.MemoryBytes, b.MemoryBytes) })
		},
	}) {
		return spec.MemoryRetry{}
	}
	return m
}

func (p *parser) quotaBackoff(n *document.Node) *quota.Options {
	o := quota.Defaults()
	if p.isOff(n, "quota_backoff", document.Fields{
		"base":     func(n *document.Node) { o.Base = p.Duration(n, "base") },
		"max":      func(n *document.Node) { o.Max = p.Duration(n, "max") },
		"patience": func(n *document.Node) { o.Patience = p.Duration(n, "patience") },
	}) {
		return nil
	}
	if o.Base > 0 && o.Max > 0 && (o.Base < time.Second || o.Max < o.Base) {
		p.Errorf(n.Line, "quota_backoff needs a base of at least 1s, and a max of at least that")
	}
	return &o
}
