package planner

import (
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

func TestAPassWithMoreMemoryDoesNotCountAgainstTheMachine(t *testing.T) {
	const gibibyte = 1 << 30
	settings := serveRules
	settings.NewID = counter()
	startWith := func(maxMemory int64) *fixture {
		settings.Memory = map[types.Pool]spec.MemoryRetry{"p": {Multiplier: 2, Max: maxMemory}}
		s := newFixture(t, settings, `tasks: {test: {command: x, resources: {memory: 1Gi}}}`)
		s.outcome = func(*types.Task) types.TaskResult {
			return types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory, Machine: "m", Started: s.now}
		}
		s.push(1, time.Minute)
		return s
	}
	for maxMemory, suspects := range map[int64]int{gibibyte: 1, 2 * gibibyte: 0} {
		first := startWith(gibibyte)
		expect(t, "running out at the maximum is a failure", first.round(1)[0].Failed(), true)

		second := startWith(maxMemory)
		second.Restore(second.now, first.TakeChanges())
		if maxMemory > gibibyte {
			second.round(1) // The task grows only when it runs out again.
		}
		retry := second.Plan(second.now, machines(1), nil)[0]
		expect(t, "the retry's memory", retry.Task.Resources.MemoryBytes, maxMemory)
		expect(t, "failures that its pass would blame on their machine", len(retry.Failures), suspects)
	}
}
