package config

import (
	"regexp"
	"time"

	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// This file has the types of values that several parts of the configuration share.

// minInterval prevents a poll from becoming a busy loop.
const minInterval = 10 * time.Millisecond

// intervalType is the time between two polls.
var intervalType = durationAtLeast(minInterval)

func durationAtLeast(shortest time.Duration) document.Type[time.Duration] {
	return document.Duration.Checked(func(r *document.Reader, n *document.Node, what string, d time.Duration) {
		if d > 0 && d < shortest {
			r.Errorf(n.Line, "%s must be at least %v", what, shortest)
		}
	})
}

// dimensionsType is a list of the dimensions that machines are given.
var dimensionsType = document.ListOf(document.NewType(document.DimensionSchema, func(r *document.Reader, n *document.Node, _ string) types.Dimension {
	d := types.Dimension(n.Text)
	checkDimension(r, n.Line, d)
	return d
}))

func checkDimension(r *document.Reader, line int, d types.Dimension) {
	if err := spec.CheckMachineDimension(d); err != nil {
		r.Errorf(line, "%v", err)
	} else if d.Key() == "pool" {
		r.Errorf(line, "a pool is not given as a dimension; list %q under pools", d.Value())
	}
}

// textMatching is a text that must match a pattern. form describes the pattern in error messages, and example appears
// in the schema.
func textMatching(pattern *regexp.Regexp, form, example string) document.Type[string] {
	return document.Text.WithSchema(document.StringSchema("", example)).Checked(func(r *document.Reader, n *document.Node, what, text string) {
		if n.Kind == document.Scalar && !pattern.MatchString(text) {
			r.Errorf(n.Line, "%s must be %s, not %q", what, form, text)
		}
	})
}

// endpointType is the address of a gRPC or HTTP server, as google.ParseEndpoint reads it.
var endpointType = document.Text.WithSchema(document.StringSchema("", "127.0.0.1:8081")).Checked(func(r *document.Reader, n *document.Node, what, text string) {
	if _, err := google.ParseEndpoint(text); err != nil && n.Kind == document.Scalar {
		r.Errorf(n.Line, "%s: %v", what, err)
	}
})

// readKind reads a map whose one key names a kind, such as a kind of store, and holds its settings. It
// reports whether the map had anything in it.
//
// A kind without settings is an error. Elsewhere a null value counts as not given, but here that would
// silently choose the default kind.
func readKind[T any](r *document.Reader, n *document.Node, what string, kinds document.Keys[T], into *T) bool {
	kinds.Read(r, n, what, into)
	if n.Kind != document.Map {
		return n.Kind != document.Null
	}
	entries := r.Entries(n, what)
	for _, entry := range entries {
		if kinds.Has(entry.Key) && entry.Value.Kind == document.Null {
			r.Errorf(entry.Line, "%s has no settings; indent them under it", entry.Key)
		}
	}
	return len(entries) > 0
}
