package planner

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

type skipRule struct {
	name     string
	patterns []func(name string) bool
	commits  map[types.CommitID]bool
}

// CheckSkipRule says what is wrong with a rule, if anything.
func CheckSkipRule(rule types.SkipRule) error {
	_, err := compileSkipRule(rule)
	return err
}

func compileSkipRule(rule types.SkipRule) (*skipRule, error) {
	if len(rule.TaskPatterns) == 0 && len(rule.Commits) == 0 {
		return nil, fmt.Errorf("skip rule %q would match everything: give it task patterns or commits", rule.Name)
	}
	r := &skipRule{name: rule.Name, commits: map[types.CommitID]bool{}}
	for _, pattern := range rule.TaskPatterns {
		if _, values := spec.SplitVariant(pattern); values != nil && !strings.ContainsAny(pattern, `\^*|(`) {
			r.patterns = append(r.patterns, spec.Selector(pattern))
			continue
		}
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, fmt.Errorf("skip rule %q: %w", rule.Name, err)
		}
		r.patterns = append(r.patterns, re.MatchString)
	}
	for _, id := range rule.Commits {
		r.commits[id] = true
	}
	return r, nil
}

// SetSkipRules replaces the skip rules. If one is wrong, the old ones stay.
func (p *Planner) SetSkipRules(rules []types.SkipRule) error {
	compiled := make([]*skipRule, len(rules))
	for i, rule := range rules {
		var err error
		if compiled[i], err = compileSkipRule(rule); err != nil {
			return err
		}
	}
	p.rules = compiled
	for s := range p.allSeries {
		s.rules = p.rulesFor(s.name)
	}
	p.markAllStale()
	return nil
}

func (r *skipRule) matches(name types.TaskName) bool {
	return len(r.patterns) == 0 || slices.ContainsFunc(r.patterns, func(match func(string) bool) bool { return match(string(name)) })
}

// NameMatcher returns what tells the task names that a rule applies to. The rule must pass CheckSkipRule.
func NameMatcher(rule types.SkipRule) func(types.TaskName) bool {
	r, _ := compileSkipRule(rule)
	return r.matches
}

func (p *Planner) rulesFor(name types.TaskName) []*skipRule {
	var rules []*skipRule
	for _, r := range p.rules {
		if r.matches(name) {
			rules = append(rules, r)
		}
	}
	return rules
}

// skippedBy returns the first rule that keeps the task from running in the scope, or nil.
func (s *scope) skippedBy(t *spec.Task) *skipRule {
	for _, r := range s.graph.series[t.Index].rules {
		if len(r.commits) == 0 || r.commits[s.state.Commit] {
			return r
		}
	}
	return nil
}
