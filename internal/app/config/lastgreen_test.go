package config

import (
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestLastGreenNeedsARefOfItsOwn(t *testing.T) {
	for _, ref := range []types.Ref{"refs/heads/green", "refs/tags/main", "refs/ci/green"} {
		c, _, err := read(t, "repos: [{url: ., branches: [main], last_green: "+string(ref)+"}]")
		assert.Equal(t, "the ref", assert.Must(c, err).Repos[0].LastGreen, ref)
	}
	for keys, want := range map[string]string{
		"green":                                  "the full name of a ref",
		"true":                                   "the full name of a ref",
		"refs/green":                             "the full name of a ref",
		"refs/heads/*":                           "the full name of a ref",
		"refs/heads/a.lock":                      "the full name of a ref",
		"[refs/heads/a]":                         "last_green must be",
		"refs/heads/main":                        "not the branch to follow",
		"refs/for/main":                          "has a meaning",
		"refs/heads/r/1, branches: [main, r/*]":  "which branches matches",
		"refs/heads/r, queue: {branches: [r]}":   "the target of a queue",
		"refs/heads/r, try_refs: [refs/heads/*]": "which try_refs matches",
	} {
		_, _, err := read(t, "repos: [{url: ., last_green: "+keys+"}]")
		assert.Error(t, keys, err, want)
	}
}
