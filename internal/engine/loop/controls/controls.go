// Package controls holds the settings with which people steer the scheduler: skip rules and paused pools. It also
// keeps the audit log of their changes.
package controls

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/types"
)

const maxSkipRules = 1000

// Options holds the dependencies of Controls and an AuditLog.
type Options struct {
	Planner *planner.Planner
	Events  *event.Queue
	Writer  *persist.Writer
	// Pools names the configured pools.
	Pools []types.Pool
	Now   func() time.Time
	Log   *slog.Logger
}

// Controls holds the skip rules and the pauses. It is for the loop's goroutine only.
type Controls struct {
	options Options
	audit   *AuditLog
	// rules are by name. All have passed planner.CheckSkipRule.
	rules  map[string]*types.SkipRule
	pauses map[types.Pool]*types.Pause
}

// New restores the stored rules and pauses, and gives them to the planner.
func New(options Options, audit *AuditLog, stored db.State) *Controls {
	c := &Controls{options: options, audit: audit, rules: map[string]*types.SkipRule{}, pauses: map[types.Pool]*types.Pause{}}
	for name, pause := range stored.Pauses {
		if slices.Contains(options.Pools, name) {
			options.Log.Warn("a pool is paused", "pool", name, "by", pause.By, "reason", pause.Reason)
			c.setPause(name, pause)
		}
	}
	for name, rule := range stored.SkipRules {
		if err := planner.CheckSkipRule(*rule); err != nil {
			options.Log.Error("a stored skip rule is ignored", "error", err)
			continue
		}
		c.rules[name] = rule
	}
	c.applySkipRules()
	c.ExpireSkipRules()
	return c
}

// SkipRules returns the rules in order of name.
func (c *Controls) SkipRules() (rules []types.SkipRule) {
	for _, name := range slices.Sorted(maps.Keys(c.rules)) {
		rules = append(rules, *c.rules[name])
	}
	return rules
}

// AddSkipRule adds a rule that has passed planner.CheckSkipRule, and returns it as it is stored.
func (c *Controls) AddSkipRule(rule types.SkipRule) (types.SkipRule, error) {
	if c.rules[rule.Name] != nil {
		return rule, requesterror.Errorf(requesterror.ErrExists, "there is already a skip rule %q; delete it first, or choose another name", rule.Name)
	}
	if len(c.rules) >= maxSkipRules {
		return rule, requesterror.Errorf(requesterror.ErrLimit, "there are already %d skip rules, which is the limit", maxSkipRules)
	}
	rule.Added = c.options.Now()
	c.rules[rule.Name] = &rule
	c.options.Writer.SetSkipRule(rule.Name, &rule)
	c.applySkipRules()
	c.audit.Add(rule.AddedBy, types.ActionAddSkipRule, rule.Name)
	return rule, nil
}

// DeleteSkipRule removes a rule.
func (c *Controls) DeleteSkipRule(by types.Actor, name string) error {
	if c.rules[name] == nil {
		return requesterror.Errorf(requesterror.ErrNotFound, "there is no skip rule %q", name)
	}
	c.removeSkipRule(name)
	c.audit.Add(by, types.ActionDeleteSkipRule, name)
	return nil
}

// ExpireSkipRules removes the rules whose time is up.
func (c *Controls) ExpireSkipRules() {
	for name, rule := range c.rules {
		if !rule.Expires.IsZero() && !c.options.Now().Before(rule.Expires) {
			c.removeSkipRule(name)
			c.audit.Add(types.TheScheduler, types.ActionDeleteSkipRule, name+", which has expired")
		}
	}
}

func (c *Controls) removeSkipRule(name string) {
	delete(c.rules, name)
	c.options.Writer.SetSkipRule(name, nil)
	c.applySkipRules()
}

func (c *Controls) applySkipRules() {
	// The planner refuses only a rule that CheckSkipRule refuses too.
	_ = c.options.Planner.SetSkipRules(c.SkipRules())
}

// Pause returns who paused a pool and why, or nil if it is not paused.
func (c *Controls) Pause(name types.Pool) *types.Pause { return c.pauses[name] }

// Paused names the paused pools, in the order of the configuration.
func (c *Controls) Paused() []types.Pool {
	return slices.DeleteFunc(slices.Clone(c.options.Pools), func(name types.Pool) bool { return c.pauses[name] == nil })
}

// SetPaused pauses or resumes a pool. It changes nothing if the pool is in that state already.
func (c *Controls) SetPaused(by types.Actor, name types.Pool, paused bool, reason string) error {
	if !slices.Contains(c.options.Pools, name) {
		return requesterror.Errorf(requesterror.ErrNotFound, "there is no pool %q; the pools are %q", name, c.options.Pools)
	}
	if paused == (c.pauses[name] != nil) {
		return nil
	}
	var pause *types.Pause
	action := types.ActionResume
	if paused {
		pause = &types.Pause{By: by, Reason: reason, Since: c.options.Now()}
		action = types.ActionPause
	}
	c.setPause(name, pause)
	c.options.Writer.SetPause(name, pause)
	c.audit.Add(by, action, string(name))
	return nil
}

func (c *Controls) setPause(name types.Pool, pause *types.Pause) {
	c.pauses[name] = pause
	c.options.Planner.SetPaused(name, pause != nil)
}

// Explain adds who paused the pool, and why, to the planner's explanation of a task in a paused pool.
func (c *Controls) Explain(x *planner.Explanation) {
	name := x.Dimensions.Pool()
	pause := c.pauses[name]
	x.Summary = fmt.Sprintf("Pool %q was paused by %s.", name, pause.By)
	if pause.Reason != "" {
		x.Summary += " The reason: " + pause.Reason
	}
}
