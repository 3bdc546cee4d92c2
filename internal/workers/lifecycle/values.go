package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"
)

// Limits of what a task and its clients can tell each other.
const (
	// MaxValues bounds the keys under which a task publishes.
	MaxValues = 100
	// MaxTextBytes bounds a value or a command, in bytes.
	MaxTextBytes = 4096
	// MaxCommands bounds the commands that one task is sent.
	MaxCommands = 1000
)

var keyPattern = regexp.MustCompile(`^[A-Za-z0-9][\w./-]{0,63}$`)

// Value is something that a running task has published.
type Value struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Version rises with each value that the task publishes, under any key.
	Version int64 `json:"version"`
}

// Values are a task's values, in order of key. A slice of them is never changed, so it can be shared.
type Values []Value

// Version returns the version of the newest value, or zero.
func (vs Values) Version() (version int64) {
	for _, v := range vs {
		version = max(version, v.Version)
	}
	return version
}

// With returns the values with v added, unless they already have it or a newer value under its key.
func (vs Values) With(v Value) (Values, error) {
	at, found := slices.BinarySearchFunc(vs, v.Key, func(v Value, key string) int { return cmp.Compare(v.Key, key) })
	switch {
	case !keyPattern.MatchString(v.Key):
		return vs, errors.New(`a key must be up to 64 letters, digits, "_", ".", "/" and "-"`)
	case len(v.Value) > MaxTextBytes || !utf8.ValidString(v.Value):
		return vs, fmt.Errorf("a value must be UTF-8, of at most %d bytes", MaxTextBytes)
	case !found && len(vs) == MaxValues:
		return vs, fmt.Errorf("a task can have at most %d keys", MaxValues)
	case !found:
		return slices.Insert(slices.Clone(vs), at, v), nil
	case vs[at].Version >= v.Version:
		return vs, nil
	}
	return slices.Replace(slices.Clone(vs), at, at+1, v), nil
}
