package tasksfile

import (
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestAnyEditOfATriggerCountsAsAChangeUnderPaths(t *testing.T) {
	triggers := []string{"{tags: a}", "{tags: b}", "{tags: a, pull_requests: true}", "{tags: a, pull_requests: b}", "{branches: a}", "nightly", "weekly"}
	rulesFor := func(trigger string) *spec.PathRules {
		return mustParse(t, "t.yaml", "tasks: {t: {command: x, paths: [s]}}\njobs: {j: {tasks: [t], trigger: "+trigger+"}}").File.PathRules()
	}
	for _, before := range triggers {
		for _, after := range triggers {
			untouched := rulesFor(after).Untouched(rulesFor(before), func(*spec.Task) bool { return false })
			assert.Equal(t, "the result stands from "+before+" to "+after, untouched != nil, before == after)
		}
	}
}
