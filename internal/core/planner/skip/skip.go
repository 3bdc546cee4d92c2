// Package skip compiles the skip rules, with which people prevent tasks from running.
//
// A rule holds a task back if it matches both the task's name and its commit.
// A rule without patterns matches every name, and one without commits every
// commit. Compile refuses a rule that has neither, because it would stop all work.
//
// The two halves are separate calls because their costs differ. Names are
// matched once for each task, with ForTask. The ranking then needs only a map
// look-up for each commit, with At.
package skip

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Rule is a compiled skip rule. It never changes.
type Rule struct {
	name     string
	patterns []func(taskName string) bool
	commits  map[types.CommitID]bool
}

// Compile returns a rule in its compiled form, or an error if it is invalid.
func Compile(rule types.SkipRule) (*Rule, error) {
	if len(rule.TaskPatterns) == 0 && len(rule.Commits) == 0 {
		return nil, fmt.Errorf("skip rule %q would match everything: give it task patterns or commits", rule.Name)
	}
	r := &Rule{name: rule.Name, commits: map[types.CommitID]bool{}}
	for _, pattern := range rule.TaskPatterns {
		matches, err := compilePattern(pattern)
		if err != nil {
			return nil, fmt.Errorf("skip rule %q: %w", rule.Name, err)
		}
		r.patterns = append(r.patterns, matches)
	}
	for _, id := range rule.Commits {
		r.commits[id] = true
	}
	return r, nil
}

// compilePattern reads a regular expression, or a selector of matrix variants
// such as test[os=Linux]. As a regular expression, the selector's brackets
// would be a character class, which is not what its author means.
func compilePattern(pattern string) (func(string) bool, error) {
	_, values := spec.SplitVariant(pattern)
	if values != nil && !strings.ContainsAny(pattern, `\^*|(`) {
		return spec.Selector(pattern), nil
	}
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	return re.MatchString, nil
}

// Name returns the name that the rule's author gave it.
func (r *Rule) Name() string { return r.name }

// MatchesTask reports whether the rule applies to a task name, at the commits that it matches.
func (r *Rule) MatchesTask(name types.TaskName) bool {
	return len(r.patterns) == 0 || slices.ContainsFunc(r.patterns, func(matches func(string) bool) bool { return matches(string(name)) })
}

// Rules is a list of rules, in the order in which they were given.
type Rules []*Rule

// CompileAll compiles a list of rules. It fails if any of them is wrong.
func CompileAll(rules []types.SkipRule) (Rules, error) {
	var all Rules
	for _, rule := range rules {
		compiled, err := Compile(rule)
		if err != nil {
			return nil, err
		}
		all = append(all, compiled)
	}
	return all, nil
}

// ForTask returns the rules that match a task name.
func (rules Rules) ForTask(name types.TaskName) (matching Rules) {
	for _, r := range rules {
		if r.MatchesTask(name) {
			matching = append(matching, r)
		}
	}
	return matching
}

// At returns the first of the rules that matches a commit, or nil.
func (rules Rules) At(commit types.CommitID) *Rule {
	for _, r := range rules {
		if len(r.commits) == 0 || r.commits[commit] {
			return r
		}
	}
	return nil
}
