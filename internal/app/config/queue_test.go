package config

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestQueue(t *testing.T) {
	for value, want := range map[string]*Queue{
		"false": nil,
		"true":  {Branches: []string{"main"}, Method: mergequeue.Merge},
		"{}":    {Branches: []string{"main"}, Method: mergequeue.Merge},
		"{branches: [refs/heads/dev, release/2], method: rebase, jobs: [test, lint]}": {
			Branches: []string{"dev", "release/2"}, Method: mergequeue.Rebase, Jobs: []types.JobName{"test", "lint"},
		},
	} {
		c, _, err := read(t, "repos: [{url: ., queue: "+value+"}]")
		assert.Equal(t, value, assert.Must(c, err).Repos[0].Queue, want)
	}
	for value, want := range map[string]string{
		`{branches: ["release/*"]}`:           "a queue takes no patterns",
		"{branches: [refs/tags/v1]}":          "is not the name of a branch",
		"{branches: [main, refs/heads/main]}": `has "main" twice`,
		"{branches: []}":                      "is empty",
		"{jobs: []}":                          "is empty",
		"{method: ff}":                        "must be merge, squash or rebase",
		"{branch: main}":                      `did you mean "branches"`,
		"squash":                              "unless it is a map",
	} {
		_, _, err := read(t, "repos: [{url: ., queue: "+value+"}]")
		assert.Error(t, value, err, want)
	}
}
