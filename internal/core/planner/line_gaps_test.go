package planner

import (
	"testing"

	"github.com/scheduler/scheduler/types"
)

// These tests have changes whose fate depends on the ones that they are tested together with.

func TestATrustedChangeIsJudgedOnlyWithItsSecrets(t *testing.T) {
	for _, order := range [][]string{{"stranger", "bad", "needy"}, {"bad", "needy", "stranger"}} {
		s := newLine(t, `tasks: {test: {command: x, secrets: [KEY]}}`, 20)
		// Without its secret the task skips the check that "bad" fails, and fails the one that "needy" adds.
		s.failWhere(func(t *types.Task) bool {
			return has(t, "bad") && !t.IsUntrusted() || has(t, "needy") && !has(t, "stranger") && t.IsUntrusted()
		})
		s.enqueue(order...)
		s.settle(4)
		expect(t, "the bad change", string(s.entry("bad").State), "rejected")
		expect(t, "the others", string(s.entry("needy").State+" "+s.entry("stranger").State), "landed landed")
	}
}

func TestAJobThatAChangeAddsIsRequiredOfItAndOfThoseBehindIt(t *testing.T) {
	const withLint = "tasks: {a: {command: x}, lint: {command: x}}"
	for _, edit := range []string{withLint, withLint + "\ncommit_queue: {a: {}, lint: {location_regexes: [^src/]}}"} {
		for breaker, landed := range map[string]string{"ugly": "add other", "add": "ugly other"} {
			s := newLine(t, "tasks: {a: {command: x}}", 20)
			s.paths = map[types.Ref][]string{"add": {"tasks.yaml", "src/a"}, "ugly": {"src/b"}}
			s.edit("add", edit)
			s.failWhere(func(t *types.Task) bool { return t.Name == "lint" && has(t, breaker) })
			s.enqueue("add", "ugly", "other")
			s.settle(4)
			s.expectQueue(landed, breaker)
		}
	}
}

func TestAChangeIsToldWhichOneAheadOfItCannotRun(t *testing.T) {
	s := newLine(t, "tasks: {a: {command: x}}", 1)
	s.SetMachines("q", nil)
	s.edit("odd", `tasks: {a: {command: x, dimensions: ["pool:q"]}}`)
	s.enqueue("odd", "good")
	s.settle(2)
	const reason = `blocked: the required task a cannot run: pool "q" has no machines`
	s.expectWaits("odd "+reason, "good "+reason+"; that begins with odd, ahead of it")
}
