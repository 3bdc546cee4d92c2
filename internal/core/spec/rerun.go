package spec

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/types"
)

// These files are added to an attempt's inputs, and these variables hold their absolute paths.
const (
	// TestsFile lists the names of a partial run's tests, one a line.
	TestsFile     = ".scheduler-tests"
	testsVariable = "SCHEDULER_TESTS_FILE"
	// TimingsFile holds the timings by which "scheduler split" divides a suite.
	TimingsFile     = ".scheduler-timings"
	TimingsVariable = "SCHEDULER_TIMINGS_FILE"
)

// These variables tell a shard its number, from 1, and how many shards there are.
const (
	ShardVariable  = "SCHEDULER_SHARD"
	ShardsVariable = "SCHEDULER_SHARDS"
)

// These are the names of the substitutions that only a partial run has.
const (
	testsName      = "TESTS"
	testsRegexName = "TESTS_REGEX"
)

// HasTimings reports whether a whole run of the task gets a TimingsFile.
func (t *Task) HasTimings() bool { return t.Shards > 1 && t.HasReports() }

// addTests tells a request about its tests. For a partial run, that replaces its command.
func (t *Task) addTests(r *types.TaskRequest, attempt *types.Task, vars variables) {
	r.Reports = t.Reports
	if t.Shards > 0 {
		r.Environment[ShardVariable] = strconv.Itoa(t.Shard)
		r.Environment[ShardsVariable] = strconv.Itoa(t.Shards)
	}
	switch {
	case attempt.IsPartial() && t.Rerun != nil:
		r.Command = t.rerunCommand(vars, attempt.OnlyTests)
		r.Idempotent = false
		setToPath(r, testsVariable, TestsFile)
	case t.HasTimings():
		setToPath(r, TimingsVariable, TimingsFile)
	}
}

// setToPath sets a variable to the absolute path of a file in the task's folder. Only the executor knows where that
// folder is, but it makes every prefix absolute, and a prefix of an empty variable is its whole value.
func setToPath(r *types.TaskRequest, variable, file string) {
	prefixes := map[string][]string{}
	maps.Copy(prefixes, r.EnvPrefixes)
	prefixes[variable] = []string{file}
	r.Environment[variable], r.EnvPrefixes = "", prefixes
}

// rerunCommand returns the argv that runs some tests. In a script, <(TESTS) becomes one word for each selector.
// In a list, an argument with <(TESTS) in it is repeated for each.
func (t *Task) rerunCommand(vars variables, tests []types.SelectedTest) (argv []string) {
	var selectors, quoted []string
	for _, test := range tests {
		if !slices.Contains(selectors, test.Selector) {
			selectors = append(selectors, test.Selector)
			quoted = append(quoted, regexp.QuoteMeta(test.Selector))
		}
	}
	vars[testsRegexName] = "^(" + strings.Join(quoted, "|") + ")$"
	vars[testsName] = ""

	if t.Rerun.Script != "" {
		return t.shellCommand(spread(vars.template(t.Rerun.Script), testsName, selectors))
	}
	for _, argument := range t.Rerun.Command {
		if !strings.Contains(argument, "<("+testsName+")") {
			argv = append(argv, vars.expand(argument))
			continue
		}
		for _, selector := range selectors {
			vars[testsName] = selector
			argv = append(argv, vars.expand(argument))
		}
	}
	return argv
}

// spread replaces each substitution of a name by several values, with spaces between them.
func spread(template shell.Template, name string, values []string) shell.Template {
	var all []shell.Substitution
	for _, s := range template.Substitutions {
		if s.Name != name {
			all = append(all, s)
			continue
		}
		for i, value := range values {
			all = append(all, shell.Substitution{Before: s.Before, Name: name + "_" + strconv.Itoa(i), Value: value})
			s.Before = " "
		}
	}
	return shell.Template{Substitutions: all, Tail: template.Tail}
}
