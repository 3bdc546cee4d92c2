package outage

import (
	"cmp"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/search"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

const (
	// minControls is the fewest control failures that show an outage, however steady the task has been.
	minControls = 3
	// maxControls is enough however flaky the task is. The search rechecks no more often, so without
	// this limit it would be left waiting for a pass that nothing asks for.
	maxControls = search.MaxFailedRechecks
	// maxChance is the highest probability that the control failures may have as mere flakes.
	maxChance = 0.001
	// recentResults is how many of the newest results are also weighed by themselves. A task that has only
	// just become flaky would otherwise be judged by its long and steady past.
	recentResults = 30
)

// detect returns the amendments that begin an outage, if a control failure that has just ended proves one.
func (s series) detect(newest control) (amendments []Amendment) {
	controls := s.unrefutedControls()
	if len(controls) < minControls || !slices.ContainsFunc(controls, func(c control) bool { return c.alike }) {
		return nil
	}
	lastPass := s.lastPass(newest.subject)
	if newest.Order.Began < lastPass || len(controls) < maxControls && s.chanceOf(len(controls), newest.subject, lastPass) > maxChance {
		return nil
	}
	first := slices.MinFunc(controls, func(a, b control) int { return cmp.Compare(a.Order.Began, b.Order.Began) })
	since := first.Created
	for c, a := range s.all() {
		// A failure that was still running when the last pass began may have met the outage near its end.
		if !canSpoil(a) || a.Order.Ended <= lastPass {
			continue
		}
		amendment := Amendment{Attempt: a}
		if i := slices.IndexFunc(controls, func(c control) bool { return c.Attempt == a }); i >= 0 {
			amendment.Proof = &types.OutageProof{Declared: newest.Order.Ended, Tests: controls[i].subject}
		} else if newest.subject.spares(a) || s.wasFailing(c, newest.subject, lastPass) {
			continue
		}
		if a.Created.Before(since) {
			since = a.Created
		}
		amendments = append(amendments, amendment)
	}
	for _, amendment := range amendments {
		if amendment.Proof != nil {
			amendment.Proof.Since = since
		}
	}
	return amendments
}

// unrefutedControls returns the control failures whose subject has not passed since, at any commit.
func (s series) unrefutedControls() (controls []control) {
	lastWholePass := s.lastPass(nil)
	for c, a := range s.all() {
		if a.Order.Began < lastWholePass {
			continue
		}
		if found, is := asControl(a, s.at(c)); is && a.Order.Began > s.lastPass(found.subject) {
			controls = append(controls, found)
		}
	}
	return controls
}

// wasFailing reports whether a subject has never passed at a commit, and had failed there before its last pass elsewhere.
func (s series) wasFailing(c *window.Commit, what subject, lastPass int64) bool {
	failedBefore := func(a *scope.Attempt) bool { return what.failedIn(a) && a.Order.Ended <= lastPass }
	return slices.ContainsFunc(s.at(c), failedBefore) && !slices.ContainsFunc(s.at(c), what.passedIn)
}

// chanceOf returns the probability that a subject fails so many times in a row, given how often it
// had failed until its last pass, at the commits where it can pass.
//
// An outage that was over at its first probe may have been bad luck. It therefore counts as one
// flake here. Each false alarm would otherwise make the task look steadier, and so bring on the next one.
func (s series) chanceOf(failures int, what subject, lastPass int64) float64 {
	lasted := map[int64]bool{}
	for _, a := range s.all() {
		if a.Outage != nil && a.Order.Began > a.Outage.Declared {
			lasted[a.Outage.Declared] = true
		}
	}
	var results []*scope.Attempt
	for _, c := range s.repo.Commits() {
		if !slices.ContainsFunc(s.at(c), what.passedIn) {
			continue
		}
		for _, a := range s.at(c) {
			flaked := what.failedIn(a) || a.Outage != nil && a.Order.Ended == a.Outage.Declared && !lasted[a.Outage.Declared]
			if a.Order.Began <= lastPass && (flaked || what.worksIn(a)) {
				results = append(results, a)
			}
		}
	}
	slices.SortFunc(results, func(a, b *scope.Attempt) int {
		return cmp.Or(cmp.Compare(b.Order.Began, a.Order.Began), scope.CompareAge(b, a))
	})
	after := func(results []*scope.Attempt) float64 {
		var counts changepoint.Counts
		for _, a := range results {
			if what.passedIn(a) {
				counts.Passes++
			} else {
				counts.Failures++
			}
		}
		// A control commit has passed, even if its result was reused.
		counts.Passes = max(counts.Passes, 1)
		return changepoint.Break.ChanceOfFailures(counts, int32(failures))
	}
	return max(after(results), after(results[:min(len(results), recentResults)]))
}
