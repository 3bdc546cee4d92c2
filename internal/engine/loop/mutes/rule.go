package mutes

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testhistory"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/testreader"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxRuleMutes is how many tests of one repository the rule mutes. More than that have a common cause.
	maxRuleMutes = 100
	// restFactor is how many times its own duration the rule rests after a review.
	restFactor = 9
	// restAfterError is how long it rests after a review that could not read the store.
	restAfterError = time.Minute
	reviewTimeout  = 5 * time.Minute
)

// Rules applies each repository's rule for flaky tests. After a suite has had new results, it reviews the suite's
// history in the background. It is for the loop's goroutine only.
type Rules struct {
	mutes  *Mutes
	reader testreader.Reader
	rules  map[types.Repo]testhistory.Rule
	// snapshots has the repositories with a rule that have been loaded.
	snapshots map[types.Repo]*repowatch.Snapshot
	// unstored has the suites with a result that waits for the next write, and due those that wait for a review.
	unstored, due map[suiteKey]bool
	// current is the review that is under way, or nil.
	current *review
	// nextReview is when the rest after the last review ends. It is by the monotonic clock.
	nextReview time.Time
}

type suiteKey struct {
	repo types.Repo
	name types.TaskName
}

// review holds copies of all that the background work needs.
type review struct {
	began     time.Time
	suites    []suiteKey
	snapshots map[types.Repo]*repowatch.Snapshot
	mutes     testresult.Mutes
	countFrom map[persist.MuteKey]time.Time
	// changes is Mutes.changes when the review began.
	changes int
}

// NewRules returns a part that applies the rules of some repositories.
func NewRules(mutes *Mutes, reader testreader.Reader, rules map[types.Repo]testhistory.Rule) *Rules {
	if !mutes.supported {
		rules = nil
	}
	return &Rules{
		mutes: mutes, reader: reader, rules: rules,
		snapshots: map[types.Repo]*repowatch.Snapshot{}, unstored: map[suiteKey]bool{}, due: map[suiteKey]bool{},
	}
}

// LiftOrphans lifts the rule's mutes in the repositories that have no rule any more.
func (r *Rules) LiftOrphans() {
	for _, mute := range r.mutes.All() {
		if _, isOn := r.rules[mute.Repo]; mute.ByRule() && !isOn {
			r.mutes.remove(types.TheScheduler, persist.KeyOf(mute), "mute_flaky was turned off")
		}
	}
	r.mutes.Apply()
}

// SnapshotApplied notes a repository's new commits. With the first snapshot all its suites are reviewed, because the
// rule may have changed. Later ones may have removed a suite that has mutes.
func (r *Rules) SnapshotApplied(repo types.Repo, snapshot *repowatch.Snapshot) {
	if _, isOn := r.rules[repo]; !isOn {
		return
	}
	for _, c := range snapshot.Commits {
		if r.snapshots[repo] != nil || !c.Head || c.File == nil {
			continue
		}
		for _, t := range c.File.Tasks {
			if t.HasReports() {
				r.due[suiteKey{repo, spec.SuiteOf(t.Name)}] = true
			}
		}
	}
	for _, mute := range r.mutes.mutes {
		if mute.ByRule() && mute.Repo == repo {
			r.due[suiteKey{repo, mute.Task}] = true
		}
	}
	r.snapshots[repo] = snapshot
}

// TaskEnded notes a result, which is reviewed once it is stored.
func (r *Rules) TaskEnded(t *types.Task) {
	if r.snapshots[t.Repo] != nil && testhistory.Counts(t) {
		r.unstored[suiteKey{t.Repo, spec.SuiteOf(t.Name)}] = true
	}
}

// Stored is called after each write.
func (r *Rules) Stored() {
	maps.Copy(r.due, r.unstored)
	clear(r.unstored)
}

// StartReview reviews the suites that are due, unless a review is under way or the rule is resting.
func (r *Rules) StartReview() {
	if len(r.due) == 0 || r.current != nil || time.Now().Before(r.nextReview) {
		return
	}
	current := &review{
		began: time.Now(), suites: slices.Collect(maps.Keys(r.due)), snapshots: maps.Clone(r.snapshots),
		mutes: r.mutes.All(), countFrom: maps.Clone(r.mutes.countFrom), changes: r.mutes.changes,
	}
	r.current = current
	clear(r.due)
	events, reader, rules := r.mutes.options.Events, r.reader, r.rules
	events.Go(func() {
		ctx, cancel := context.WithTimeout(events.Context(), reviewTimeout)
		defer cancel()
		events.Post(current.run(ctx, reader, rules))
	})
}

// run goes on after a suite that cannot be read, so that one damaged history does not stop the rule for all others.
func (v *review) run(ctx context.Context, reader testreader.Reader, rules map[types.Repo]testhistory.Rule) (e event.FlakesReviewed) {
	for _, key := range v.suites {
		suite, err := reader.Suite(ctx, key.repo, key.name, v.snapshots[key.repo])
		if err != nil {
			e.Err = err
			continue
		}
		e.Changes = append(e.Changes, v.decide(rules[key.repo], suite)...)
	}
	return e
}

// decide returns the changes that a rule asks for in one suite. It leaves a test alone that a person has muted.
func (v *review) decide(rule testhistory.Rule, suite *testreader.Suite) (changes []event.MuteChange) {
	mutes := v.mutes.ForTask(suite.Repo, suite.Name)
	consider := func(name types.TestName, muted bool) {
		key := persist.MuteKey{Repo: suite.Repo, Task: suite.Name, Test: string(name)}
		decision := testhistory.Decision{Reason: "no head has the task any more"}
		if !suite.Retired {
			decision = rule.Decide(suite.Suite, name, testhistory.Standing{Muted: muted, CountFrom: v.countFrom[key]})
		}
		if decision.Muted != muted {
			changes = append(changes, event.MuteChange{Key: key, Decision: decision})
		}
	}
	for _, mute := range mutes {
		if mute.ByRule() {
			consider(types.TestName(mute.Test), true)
		}
	}
	for _, name := range suite.Unsteady() {
		if !mutes.Cover(name) {
			consider(name, false)
		}
	}
	return changes
}

// Reviewed applies the outcome of a review. If a mute has changed meanwhile, the review is made again instead.
func (r *Rules) Reviewed(e event.FlakesReviewed) {
	m, ended := r.mutes, r.current
	r.current = nil
	r.nextReview = time.Now().Add(restFactor * time.Since(ended.began))
	if e.Err != nil {
		m.options.Log.Warn("cannot read the history of tests for mute_flaky", "error", e.Err, "retry_in", restAfterError)
		r.nextReview = time.Now().Add(restAfterError)
	}
	outdated := m.changes != ended.changes
	if outdated || e.Err != nil {
		for _, key := range ended.suites {
			r.due[key] = true
		}
	}
	if outdated || len(e.Changes) == 0 {
		return
	}
	for _, change := range e.Changes {
		r.apply(change)
	}
	m.Apply()
}

func (r *Rules) apply(change event.MuteChange) {
	m, key := r.mutes, change.Key
	if !change.Muted {
		m.remove(types.TheScheduler, key, change.Reason)
		m.setLift(key, m.options.Now())
		return
	}
	ofRule := 0
	for _, mute := range m.mutes {
		if mute.ByRule() && mute.Repo == key.Repo {
			ofRule++
		}
	}
	if ofRule < maxRuleMutes && len(m.mutes) < maxMutes {
		m.put(testresult.Mute{Repo: key.Repo, Task: key.Task, Test: key.Test, Reason: change.Reason, AddedBy: types.TheScheduler, Added: m.options.Now()})
	}
}
