package mergeline

import (
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/types"
)

const (
	// clashFailures is how often the suspect must fail with another change before that one is named.
	clashFailures = 2
	// maxChanceAlone is the highest probability that a suspect's failures on the target alone may have as mere flakes.
	maxChanceAlone = 0.01
)

// clash is how far the trials of a suspect have come.
type clash struct {
	// with holds the changes of which one makes the suspect fail. It counts only once toRun is empty.
	with []types.Ref
	// toRun holds the trials whose results are still needed, the most telling first.
	toRun []*Site
}

func (l *line) trialSites() []*Site {
	return slices.DeleteFunc(slices.Clone(l.trials), func(site *Site) bool { return site == nil })
}

// findClash reads the trials of the suspect.
//
// Most failing changes fail by themselves, so the trial without any other change runs first, and one failure there ends
// the matter. After a pass, the trials are halved until the last that passes is next to one that fails.
func (n *inquiry) findClash() (c clash) {
	l := n.line
	if n.suspect == 0 || l.step(n.suspect).Entry != l.Suspect {
		return c
	}
	lastPass, firstFailure := -1, len(l.trials)
	var open []*Site
	for i, site := range l.trials {
		if site == nil || site.Task(n.name) == nil {
			continue
		}
		runs := site.Runs(site.Task(n.name))
		// A trial that has had a mishap is given up, because the rejection must not wait for it.
		canRun := l.routeTo(site, site.Task(n.name)).BlockedBy == nil && !slices.ContainsFunc(runs.Attempts(), gaveNothing)
		switch {
		case runs.Passes() > 0:
			lastPass, firstFailure, open = i, len(l.trials), nil
		case firstFailure < i:
		case runs.Failures() >= clashFailures || runs.Failures() > 0 && (lastPass < 0 || !canRun):
			firstFailure = i
		case runs.Failures() > 0:
			firstFailure = i
			if len(open) == 0 {
				open = []*Site{site}
			}
		case canRun:
			open = append(open, site)
		}
	}
	switch {
	case len(open) > 0 && lastPass < 0:
		c.toRun = open[:1]
	case len(open) > 0:
		c.toRun = slices.Concat(open[len(open)/2:], open[:len(open)/2])
	case lastPass >= 0:
		for _, trial := range l.Trials[lastPass:firstFailure] {
			c.with = append(c.with, trial.Lacks)
		}
	}
	return c
}

func gaveNothing(a *scope.Attempt) bool { return a.Status.Done() && !a.IsEvidence() }

// trialOnTarget returns the trial of the suspect that has none of the steps ahead of it, or nil. There is none unless the
// task has passed on the target, since a failure would then say nothing.
func (n *inquiry) trialOnTarget() *Site {
	l := n.line
	i := len(l.Trials) - (n.suspect - 1)
	if n.suspect < 2 || l.step(n.suspect).Entry != l.Suspect || i < 0 || !n.spots[0].accepted {
		return nil
	}
	if site := l.trials[i]; site != nil && site.Task(n.name) != nil && site.Runs(site.Task(n.name)).Passes() == 0 {
		return site
	}
	return nil
}

// failsAlone reports whether the suspect also fails without the steps ahead of it, so that it need not wait for their fate.
func (n *inquiry) failsAlone() bool {
	site := n.trialOnTarget()
	if site == nil {
		return false
	}
	usual := n.belief.At(n.suspect).Before
	return changepoint.Break.ChanceOfFailures(usual, int32(site.Runs(site.Task(n.name)).Failures())) <= maxChanceAlone
}

// addTrials offers whole runs at the trials that are still needed.
func (o *offers) addTrials(n *inquiry) {
	if site := n.trialOnTarget(); site != nil && n.suspect > o.passed+1 && !n.failsAlone() {
		o.add(site, site.Task(n.name), nil, maxRunsAtOnce)
	}
	for _, site := range n.findClash().toRun {
		o.add(site, site.Task(n.name), nil, maxRunsAtOnce)
	}
}
