package spec

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestARerunGetsItsSelectorsAsText(t *testing.T) {
	selectors := []string{"plain", "a b", `it's "$HOME" $(echo run) ` + "`echo run`", `x[1]*\`, "<(TESTS_REGEX)", "-"}
	attempt := &types.Task{}
	for _, selector := range append(selectors, "plain") {
		attempt.OnlyTests = append(attempt.OnlyTests, types.SelectedTest{Name: "name", Selector: selector})
	}
	output := func(rerun Rerun) string {
		r := (&Task{Script: "false", Rerun: &rerun, Idempotent: true}).Request(attempt, Limits{})
		assert.Equal(t, "whether it may be reused", r.Idempotent, false)
		return string(assert.Must(exec.Command(r.Command[0], r.Command[1:]...).Output()))
	}
	lines := strings.Join(selectors, "\n") + "\n"
	assert.Equal(t, "a word each", output(Rerun{Script: `printf '%s\n' <(TESTS)`}), lines)
	assert.Equal(t, "in a substitution", output(Rerun{Script: `printf '%s' "$(printf '%s\n' <(TESTS))"; echo`}), lines)
	assert.Equal(t, "in quotes", output(Rerun{Script: `printf '%s' "<(TESTS)"`}), strings.Join(selectors, " "))
	assert.Equal(t, "an argument each", output(Rerun{Command: []string{"printf", `%s\n`, "=<(TESTS)"}}), "="+strings.Join(selectors, "\n=")+"\n")

	for _, rerun := range []Rerun{{Script: `printf %s <(TESTS_REGEX)`}, {Script: `printf %s '<(TESTS_REGEX)'`}, {Command: []string{"printf", "%s", "<(TESTS_REGEX)"}}} {
		pattern := regexp.MustCompile(output(rerun))
		for _, selector := range selectors {
			assert.Equal(t, pattern.String()+" and "+selector, []bool{pattern.MatchString(selector), pattern.MatchString(selector + "2")}, []bool{true, false})
		}
	}
}

func TestSuiteOf(t *testing.T) {
	for name, suite := range map[types.TaskName]types.TaskName{
		"test": "test", "test[shard=2]": "test", "test[a=1,a-b=2,shard=10,z=3]": "test[a=1,a-b=2,z=3]", "test[reshard=2]": "test[reshard=2]",
	} {
		assert.Equal(t, string(name), SuiteOf(name), suite)
	}
}
