package loop

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/types"
)

const (
	maxSkipRules = 1000
	maxChanges   = 1000
)

// put sets an entry of a map that may be nil.
func put[M ~map[K]V, K comparable, V any](entries *M, key K, value V) {
	if *entries == nil {
		*entries = M{}
	}
	(*entries)[key] = value
}

func (s *session) restoreControls(state db.State) error {
	s.changes = slices.Sorted(maps.Keys(state.Changes))
	for name, pause := range state.Pauses {
		if s.pools[name] != nil {
			s.Log.Warn("a pool is paused", "pool", name, "by", pause.By, "reason", pause.Reason)
			s.setPause(name, pause)
		}
	}
	for name, rule := range state.SkipRules {
		if err := planner.CheckSkipRule(*rule); err != nil {
			s.Log.Error("a stored skip rule is ignored", "error", err)
		} else {
			put(&s.rules, name, rule)
		}
	}
	s.expireSkipRules()
	return s.planner.SetSkipRules(s.skipRules())
}

// note records a change along with it.
func (s *session) note(by types.Actor, action types.Action, format string, args ...any) {
	// A subject is cut short, since a request may name thousands of jobs.
	key, c := db.NewKey(), &types.Change{Time: s.now(), By: by, Action: action, Subject: fmt.Sprintf("%.500s", fmt.Sprintf(format, args...))}
	put(&s.unsaved.Changes, key, c)
	for s.changes = append(s.changes, key); len(s.changes) > maxChanges; s.changes = s.changes[1:] {
		s.unsaved.Changes[s.changes[0]] = nil
	}
	s.afterSave = append(s.afterSave, func() { s.Log.Info("a change was made", "by", by, "action", action, "subject", c.Subject) })
	s.wakePools()
}

// Note records a change that was made elsewhere.
func (d *Requests) Note(ctx context.Context, by types.Actor, action types.Action, subject string) error {
	_, err := change(ctx, d, func(s *session) (none struct{}, _ error) {
		s.note(by, action, "%s", subject)
		return none, nil
	})
	return err
}

func (s *session) skipRules() (rules []types.SkipRule) {
	for _, name := range slices.Sorted(maps.Keys(s.rules)) {
		rules = append(rules, *s.rules[name])
	}
	return rules
}

// setSkipRule takes a rule that has been checked, or nil to delete one.
func (s *session) setSkipRule(name string, rule *types.SkipRule) {
	put(&s.unsaved.SkipRules, name, rule)
	if put(&s.rules, name, rule); rule == nil {
		delete(s.rules, name)
	}
	_ = s.planner.SetSkipRules(s.skipRules()) // each has been checked
}

func (s *session) expireSkipRules() {
	for name, rule := range s.rules {
		if !rule.Expires.IsZero() && !s.now().Before(rule.Expires) {
			s.setSkipRule(name, nil)
			s.note(types.TheScheduler, types.ActionDeleteSkipRule, "%s, which has expired", name)
		}
	}
}

// SkipRules returns them in order of name.
func (d *Requests) SkipRules(ctx context.Context) ([]types.SkipRule, error) {
	return ask(ctx, d, (*session).skipRules)
}

// AddSkipRule takes a rule that planner.CheckSkipRule passes.
func (d *Requests) AddSkipRule(ctx context.Context, rule types.SkipRule) (types.SkipRule, error) {
	return change(ctx, d, func(s *session) (types.SkipRule, error) {
		if s.rules[rule.Name] != nil {
			return rule, errorf(ErrExists, "there is already a skip rule %q; delete it first, or choose another name", rule.Name)
		} else if len(s.rules) >= maxSkipRules {
			return rule, errorf(ErrLimit, "there are already %d skip rules, which is the limit", maxSkipRules)
		}
		rule.Added = s.now()
		s.setSkipRule(rule.Name, &rule)
		s.note(rule.AddedBy, types.ActionAddSkipRule, "%s", rule.Name)
		return rule, nil
	})
}

// DeleteSkipRule removes a rule.
func (d *Requests) DeleteSkipRule(ctx context.Context, by types.Actor, name string) error {
	_, err := change(ctx, d, func(s *session) (none struct{}, _ error) {
		if s.rules[name] == nil {
			return none, errorf(ErrNotFound, "there is no skip rule %q", name)
		}
		s.setSkipRule(name, nil)
		s.note(by, types.ActionDeleteSkipRule, "%s", name)
		return none, nil
	})
	return err
}

func (s *session) setPause(name types.Pool, pause *types.Pause) {
	put(&s.pauses, name, pause)
	s.planner.SetPaused(name, pause != nil)
}

// Paused names the paused pools.
func (d *Requests) Paused(ctx context.Context) ([]types.Pool, error) {
	return ask(ctx, d, func(s *session) []types.Pool {
		return slices.DeleteFunc(slices.Clone(s.Planner.Pools), func(name types.Pool) bool { return s.pauses[name] == nil })
	})
}

// SetPaused pauses or resumes a pool. To ask for what is so already changes nothing.
func (d *Requests) SetPaused(ctx context.Context, by types.Actor, name types.Pool, paused bool, reason string) error {
	_, err := change(ctx, d, func(s *session) (none struct{}, _ error) {
		if s.pools[name] == nil {
			return none, errorf(ErrNotFound, "there is no pool %q; the pools are %q", name, s.Planner.Pools)
		} else if paused == (s.pauses[name] != nil) {
			return none, nil
		}
		var pause *types.Pause
		action := types.ActionResume
		if paused {
			pause, action = &types.Pause{By: by, Reason: reason, Since: s.now()}, types.ActionPause
		}
		s.setPause(name, pause)
		put(&s.unsaved.Pauses, name, pause)
		s.note(by, action, "%s", name)
		return none, nil
	})
	return err
}
