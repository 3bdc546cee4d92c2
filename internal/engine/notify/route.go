package notify

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/types"
)

// Topic names the tasks and the tests that an event is about.
type Topic struct {
	Tasks []types.TaskName
	Tests []types.TestName
}

// Route says which events a receiver wants. The zero value wants all.
type Route struct {
	// Events are the kinds that it wants. If it is empty, it wants all kinds.
	Events []EventType
	// Tasks and Tests hold names, as people type them in commands, and patterns in which "*" stands for any text.
	// If there are any, the receiver wants only the events that are about at least one of these tasks or tests.
	Tasks, Tests []string
}

// matcher returns a function that reports whether a topic has one of the route's tasks or tests. It returns nil if the
// route names none.
func (r Route) matcher() func(Topic) bool {
	if len(r.Tasks)+len(r.Tests) == 0 {
		return nil
	}
	var ownsTask []func(string) bool
	var ownsTest []func(types.TestName) bool
	for _, text := range r.Tasks {
		matches := wildcards(text)
		ownsTask = append(ownsTask, spec.Selector(text), func(name string) bool {
			base, _ := spec.SplitVariant(name)
			return matches(name) || matches(base)
		})
	}
	for _, text := range r.Tests {
		matches := wildcards(text)
		ownsTest = append(ownsTest, func(name types.TestName) bool {
			return testresult.Selects(text, name) || slices.ContainsFunc(withoutGroups(name), matches)
		})
	}
	return func(topic Topic) bool {
		return slices.ContainsFunc(topic.Tasks, func(name types.TaskName) bool { return anyAccepts(ownsTask, string(name)) }) ||
			slices.ContainsFunc(topic.Tests, func(name types.TestName) bool { return anyAccepts(ownsTest, name) })
	}
}

// wildcards returns a function that reports whether a whole name matches a pattern. Only "*" is special, because the
// names of tasks and tests are full of brackets and slashes.
func wildcards(pattern string) func(string) bool {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD"))
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(quoted, `\*`, `.*`) + `$`).MatchString
}

// withoutGroups returns a test's name, and what is left of it as each of its leading groups is taken away.
func withoutGroups(name types.TestName) (forms []string) {
	for rest, more := string(name), true; more; _, rest, more = strings.Cut(rest, testresult.GroupSeparator) {
		forms = append(forms, rest)
	}
	return forms
}

func anyAccepts[T any](tests []func(T) bool, value T) bool {
	return slices.ContainsFunc(tests, func(accepts func(T) bool) bool { return accepts(value) })
}
