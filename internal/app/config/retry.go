package config

import (
	"cmp"
	"slices"
	"time"

	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// This file has the settings of a pool for trying a task again: with more memory, or once a quota has room.

const (
	defaultMultiplier = 2
	maxErrorKeys      = 100
	maxErrorKeyBytes  = 1000
)

var (
	memoryRetryType  = document.NewType(document.AnyOf(memoryRetryKeys.Schema(), document.Bool.Schema), readMemoryRetry)
	quotaBackoffType = document.NewType(document.AnyOf(quotaBackoffKeys.Schema(), document.Bool.Schema), readQuotaBackoff)
)

// readMapOrBool reads a feature that is given as a map of its settings, or as true or false. It reports
// whether the feature is on.
func readMapOrBool[T any](r *document.Reader, n *document.Node, what string, keys document.Keys[T], into *T) bool {
	if n.Kind == document.Scalar {
		return r.Bool(n, what+", unless it is a map,")
	}
	keys.Read(r, n, what, into)
	return true
}

var memoryRetryKeys = document.Keys[spec.MemoryRetry]{
	document.NewKey("multiplier", "The factor by which the memory grows each time. The default is 2.",
		document.NewType(&document.Schema{Type: []string{"number"}, Minimum: new(int64(1))}, readMultiplier),
		func(m *spec.MemoryRetry, multiplier float64) { m.Multiplier = multiplier }),
	document.NewKey("max", "The most memory that a task is given.",
		document.Size, func(m *spec.MemoryRetry, bytes int64) { m.Max = bytes }),
	document.NewKey("error_keys", "Texts in a task's error output which show that it ran out of memory.",
		document.Texts.Checked(checkErrorKeys), func(m *spec.MemoryRetry, keys []string) { m.ErrorKeys = keys }),
	document.NewKey("dimensions", "For Swarming: a map from each memory size to the dimensions of the machines that have it.",
		document.NewType(document.MapSchema(dimensionsType.Schema.Described("The dimensions of the machines with that much memory.")), readSizeClasses),
		func(m *spec.MemoryRetry, classes []spec.SizeClass) { m.Classes = classes }),
}

func readMemoryRetry(r *document.Reader, n *document.Node, what string) spec.MemoryRetry {
	retry := spec.MemoryRetry{Multiplier: defaultMultiplier}
	on := readMapOrBool(r, n, what, memoryRetryKeys, &retry)
	if !on {
		return spec.MemoryRetry{}
	}
	return retry
}

func readMultiplier(r *document.Reader, n *document.Node, what string) float64 {
	multiplier, isNumber := r.Float(n, what)
	if isNumber && multiplier < 1 {
		r.Errorf(n.Line, "multiplier must be at least 1")
	}
	return multiplier
}

func checkErrorKeys(r *document.Reader, n *document.Node, _ string, keys []string) {
	if len(keys) > maxErrorKeys || slices.ContainsFunc(keys, func(key string) bool { return key == "" || len(key) > maxErrorKeyBytes }) {
		r.Errorf(n.Line, "error_keys has up to %d texts, each of 1 to %d bytes", maxErrorKeys, maxErrorKeyBytes)
	}
}

func readSizeClasses(r *document.Reader, n *document.Node, what string) []spec.SizeClass {
	var classes []spec.SizeClass
	for _, entry := range r.Entries(n, what) {
		size := document.Size.Read(r, &document.Node{Kind: document.Scalar, Line: entry.Line, Text: entry.Key}, "a size")
		classes = append(classes, spec.SizeClass{MemoryBytes: size, Dimensions: dimensionsType.Read(r, entry.Value, what)})
	}
	slices.SortFunc(classes, func(a, b spec.SizeClass) int { return cmp.Compare(a.MemoryBytes, b.MemoryBytes) })
	return classes
}

var quotaBackoffKeys = document.Keys[quota.Options]{
	document.NewKey("base", "The first wait after the quota refuses a task.",
		document.Duration.WithSchema(document.Duration.Schema.With(func(s *document.Schema) { s.Examples = []any{"2s"} })),
		func(o *quota.Options, wait time.Duration) { o.Base = wait }),
	document.NewKey("max", "The longest wait.",
		document.Duration, func(o *quota.Options, wait time.Duration) { o.Max = wait }),
	document.NewKey("patience", "How long smaller tasks may overtake one that does not fit.",
		document.Duration, func(o *quota.Options, patience time.Duration) { o.Patience = patience }),
}

// readQuotaBackoff returns nil if the back-off is turned off.
func readQuotaBackoff(r *document.Reader, n *document.Node, what string) *quota.Options {
	options := quota.Defaults()
	on := readMapOrBool(r, n, what, quotaBackoffKeys, &options)
	if !on {
		return nil
	}
	// A time of zero was wrong in itself, and has been reported.
	if options.Base > 0 && options.Max > 0 && (options.Base < time.Second || options.Max < options.Base) {
		r.Errorf(n.Line, "quota_backoff needs a base of at least 1s, and a max of at least that")
	}
	return &options
}
