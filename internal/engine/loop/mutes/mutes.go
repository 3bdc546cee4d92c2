// Package mutes holds the mutes, which keep the failures of some tests from failing their tasks. People add and delete
// them (this file), and so does the rule for flaky tests (rule.go).
//
// A change reaches the planner, the pending write and the audit log in one step. So a mute is stored together with its
// entry in Changes, and with the failures at the heads that it has turned into passes.
package mutes

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop/controls"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/types"
)

// The manual states these limits.
const (
	maxMutes = 1000
	// restAfterDelete is how long the rule leaves a test alone after a person has deleted the rule's mute.
	restAfterDelete = 7 * 24 * time.Hour
	// liftLife is how long a lift is remembered.
	liftLife = 90 * 24 * time.Hour
)

// Options holds the dependencies of Mutes.
type Options struct {
	Planner *planner.Planner
	Events  *event.Queue
	Writer  *persist.Writer
	Audit   *controls.AuditLog
	Now     func() time.Time
	Log     *slog.Logger
}

// Mutes holds the mutes that are in force. It is for the loop's goroutine only.
type Mutes struct {
	options   Options
	supported bool
	mutes     map[persist.MuteKey]testresult.Mute
	// countFrom has the CountFrom of each lift.
	countFrom map[persist.MuteKey]time.Time
	// changes counts the changes to mutes, so that a review by the rule can tell that it is out of date.
	changes int
}

// New restores the stored mutes, and gives the planner those that have not expired.
func New(options Options, stored persist.StoredMutes) *Mutes {
	m := &Mutes{options: options, supported: stored.Supported, mutes: map[persist.MuteKey]testresult.Mute{}, countFrom: map[persist.MuteKey]time.Time{}}
	for _, mute := range stored.Mutes {
		m.mutes[persist.KeyOf(mute)] = mute
	}
	for _, lift := range stored.Lifts {
		m.countFrom[lift.MuteKey] = lift.CountFrom
	}
	m.Expire()
	m.Apply()
	return m
}

// All returns the mutes in order of repository, test and task.
func (m *Mutes) All() testresult.Mutes {
	return slices.SortedFunc(maps.Values(m.mutes), func(a, b testresult.Mute) int {
		return cmp.Or(cmp.Compare(a.Repo, b.Repo), cmp.Compare(a.Test, b.Test), cmp.Compare(a.Task, b.Task))
	})
}

// Apply gives the planner the mutes. Call it when a repository has been loaded, since a mute that was added
// before that has not been applied to the repository's heads.
func (m *Mutes) Apply() { m.options.Planner.SetMutes(m.options.Now(), m.All()) }

// Add adds a person's mute, or replaces the one with the same key. It returns the mute as it is stored.
func (m *Mutes) Add(mute testresult.Mute, lifetime time.Duration) (testresult.Mute, error) {
	_, replaces := m.mutes[persist.KeyOf(mute)]
	switch {
	case !m.supported:
		return mute, requesterror.Errorf(requesterror.ErrNotNow, "this kind of store cannot keep mutes")
	case !replaces && len(m.mutes) >= maxMutes:
		return mute, requesterror.Errorf(requesterror.ErrLimit, "there are already %d mutes, which is the limit", maxMutes)
	}
	mute.Added = m.options.Now()
	mute.Expires = mute.Added.Add(lifetime)
	m.put(mute)
	m.Apply()
	return mute, nil
}

// Delete removes a mute for a person, and returns it.
func (m *Mutes) Delete(by types.Actor, key persist.MuteKey) (testresult.Mute, error) {
	mute, found := m.mutes[key]
	if !found {
		return mute, requesterror.Errorf(requesterror.ErrNotFound, "there is no mute of %s", describe(key))
	}
	m.remove(by, key, "")
	if mute.ByRule() {
		m.setLift(key, m.options.Now().Add(restAfterDelete))
	}
	m.Apply()
	return mute, nil
}

// Expire removes the mutes whose time is up, and forgets old lifts.
func (m *Mutes) Expire() {
	now, before := m.options.Now(), m.changes
	for key, mute := range m.mutes {
		if !mute.Expires.IsZero() && !now.Before(mute.Expires) {
			m.remove(types.TheScheduler, key, "the mute has expired")
		}
	}
	for key, countFrom := range m.countFrom {
		if now.Sub(countFrom) > liftLife {
			delete(m.countFrom, key)
			m.options.Writer.SetLift(key, nil)
		}
	}
	if m.changes != before {
		m.Apply()
	}
}

func (m *Mutes) put(mute testresult.Mute) {
	key := persist.KeyOf(mute)
	m.mutes[key] = mute
	m.changes++
	m.options.Writer.SetMute(key, &mute)
	m.options.Audit.Add(mute.AddedBy, types.ActionMute, describe(key)+": "+mute.Reason)
}

// remove takes a reason that may be empty.
func (m *Mutes) remove(by types.Actor, key persist.MuteKey, reason string) {
	delete(m.mutes, key)
	m.changes++
	m.options.Writer.SetMute(key, nil)
	subject := describe(key)
	if reason != "" {
		subject += ": " + reason
	}
	m.options.Audit.Add(by, types.ActionUnmute, subject)
}

func (m *Mutes) setLift(key persist.MuteKey, countFrom time.Time) {
	m.countFrom[key] = countFrom
	m.options.Writer.SetLift(key, &persist.Lift{MuteKey: key, CountFrom: countFrom})
}

// describe cuts a long name short, so that the reason after it fits into an entry of the audit log.
func describe(key persist.MuteKey) string {
	return fmt.Sprintf("%.200s in %.100s", key.Test, cmp.Or(key.Task, "every task"))
}
