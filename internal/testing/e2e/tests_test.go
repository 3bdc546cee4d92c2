package e2e

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestEachTestGetsItsCulpritOnSwarming(t *testing.T) {
	s := newSite(t, 2)
	s.Commit("good", files{"a": "ok", "b": "ok", "tasks.yaml": `tasks:
  test:
    command: sh tap.sh a b >report.tap
    rerun: sh tap.sh $(cat "$SCHEDULER_TESTS_FILE") >report.tap
    reports: ["*.tap"]
  logged:
    command: sh tap.sh a
    reports: stdout`,
		"tap.sh": `n=0; for test; do n=$((n+1)); echo "$(cat $test) $n - $test"; done; echo 1..$n; ! grep -q not "$@"`,
	})
	first := s.Commit("break a", files{"a": "not ok"})
	s.Commit("other", files{"other": "change"})
	second := s.Commit("break b", files{"b": "not ok"})
	var got []string
	for _, c := range s.run(1).Culprits {
		got = append(got, fmt.Sprint(c.Tests, c.Commits))
	}
	line := func(test string, commit types.CommitID) string { return fmt.Sprintf("[%s] [%s]", test, commit) }
	assert.Equal(t, "culprits", got, []string{line("a", first), line("a", first), line("b", second)})
}
