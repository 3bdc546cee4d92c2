package config

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestMuteFlaky(t *testing.T) {
	for value, want := range map[string]*testhistory.Rule{
		"false":                          nil,
		"true":                           {Above: 0.05, MinCommits: 20},
		"{above: 0.5%, min_commits: 50}": {Above: 0.005, MinCommits: 50},
	} {
		c, _, err := read(t, "repos: [{url: ., mute_flaky: "+value+"}]")
		assert.Equal(t, value, assert.Must(c, err).Repos[0].MuteFlaky, want)
	}
	for value, want := range map[string]string{
		"{above: 0.05}":    "above must be a percentage",
		"{above: 0%}":      "above must be a percentage",
		"{above: 100%}":    "above must be a percentage",
		"{min_commits: 1}": "min_commits",
		"{abov: 5%}":       `did you mean "above"`,
		"5%":               "unless it is a map",
	} {
		_, _, err := read(t, "repos: [{url: ., mute_flaky: "+value+"}]")
		assert.Error(t, value, err, want)
	}
}
