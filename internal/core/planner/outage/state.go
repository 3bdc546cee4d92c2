package outage

import (
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/types"
)

// maxLimitedProbes is how many probes fall due by the clock where the work must end.
const maxLimitedProbes = 8

// state is an outage that lasts, as it follows from the records.
type state struct {
	series
	// proof is from the control failure at the newest commit.
	proof *types.OutageProof
	// controls are the commits with a control failure where a probe can run, parents first.
	controls []*window.Commit
	// cured holds, by position, whether the commit or an ancestor has passed since the outage was declared.
	cured []bool
	// firstCure is when the first such pass ended, or 0.
	firstCure int64
}

// current returns the series' newest outage that lasts, or nil. An older one lasts as well if a commit has cured it,
// and it comes back once the newer one is over.
func (s series) current() *state {
	o, graph := state{series: s}, s.repo.GraphOf(s.name)
	for c, a := range s.all() {
		switch {
		case a.Outage == nil || a.Outage.Ended != 0 || graph.At(c.Position()).Role == history.Past:
		case o.proof == nil || a.Outage.Declared > o.proof.Declared:
			o.proof, o.controls = a.Outage, []*window.Commit{c}
		case a.Outage.Declared == o.proof.Declared && !slices.Contains(o.controls, c):
			o.controls = append(o.controls, c)
		}
	}
	if o.proof == nil {
		return nil
	}
	o.proof = s.proofAt(o.controls[len(o.controls)-1], o.proof.Declared)
	o.findCures()
	return &o
}

// proofAt returns the proof of an outage's first control failure at a commit, or nil.
func (s series) proofAt(c *window.Commit, declared int64) *types.OutageProof {
	var first *scope.Attempt
	for _, a := range s.at(c) {
		if a.Outage != nil && a.Outage.Declared == declared && (first == nil || a.Order.Began < first.Order.Began) {
			first = a
		}
	}
	if first == nil {
		return nil
	}
	return first.Outage
}

func (o *state) findCures() {
	o.cured = make([]bool, len(o.repo.Commits()))
	for i, c := range o.repo.Commits() {
		o.cured[i] = slices.ContainsFunc(o.repo.Graph().Parents(i), func(parent int) bool { return o.cured[parent] })
		for _, a := range o.at(c) {
			if a.Order.Began > o.proof.Declared && subject(o.proof.Tests).isCuredIn(a) {
				o.cured[i] = true
				if o.firstCure == 0 || a.Order.Ended < o.firstCure {
					o.firstCure = a.Order.Ended
				}
			}
		}
	}
}

// holds reports whether the outage holds the task back at a commit. A new head gets one attempt, since it may be the cure.
func (o *state) holds(c *window.Commit) bool {
	hasRun := func(a *scope.Attempt) bool { return a.IsEvidence() || a.Reason == types.ReasonOutage }
	return !o.cured[c.Position()] && (!c.Head || slices.ContainsFunc(o.at(c.Origin(o.name)), hasRun))
}

// probeTime returns when the next probe is due, and reports whether there is to be one. The time is zero if it is due
// at once. That is so after a restart, and after the first pass elsewhere, since the cause may be gone in both cases.
func (o *state) probeTime(endless bool) (due time.Time, wanted bool) {
	var last *scope.Attempt
	probes := 0
	for _, c := range o.controls {
		for _, a := range o.at(c) {
			if a.ForcedJob != "" {
				continue
			}
			if !a.Status.Done() {
				return time.Time{}, false
			}
			if a.Order.Began > o.proof.Declared {
				probes++
			}
			if last == nil || a.Order.Began > last.Order.Began {
				last = a
			}
		}
	}
	if last.Forgiven || last.Order.Began < o.firstCure {
		return time.Time{}, true
	}
	return last.RetryTime(probes), endless || probes < maxLimitedProbes
}

// end returns the amendments that end an outage, at the moment that an attempt has ended.
func (s series) end(declared int64, by *scope.Attempt) (amendments []Amendment) {
	for _, a := range s.all() {
		if a.Outage != nil && a.Outage.Declared == declared {
			proof := *a.Outage
			proof.Ended = by.Order.Ended
			amendments = append(amendments, Amendment{Attempt: a, Proof: &proof})
		}
	}
	return amendments
}

// follow returns the amendments that follow from the end of an attempt, given the outages that have been declared.
func (s series) follow(c *window.Commit, ended *scope.Attempt) []Amendment {
	for _, a := range s.at(c) {
		if a.Outage == nil || a.Outage.Ended != 0 || ended.Order.Began < a.Outage.Declared {
			continue
		}
		if proof := s.proofAt(c, a.Outage.Declared); subject(proof.Tests).worksIn(ended) {
			return s.end(proof.Declared, ended)
		}
	}
	if !canSpoil(ended) {
		return nil
	}
	if o := s.current(); o != nil && !subject(o.proof.Tests).spares(ended) {
		if proof := s.proofAt(c, o.proof.Declared); proof != nil {
			return []Amendment{{Attempt: ended, Proof: proof}}
		}
		if !o.cured[c.Position()] || ended.Order.Began < o.firstCure {
			return []Amendment{{Attempt: ended}}
		}
	}
	// An attempt that began during an outage can fail because of it, and end after it.
	for _, a := range s.all() {
		if a.Outage != nil && ended.Order.Began < a.Outage.Ended {
			return []Amendment{{Attempt: ended}}
		}
	}
	return nil
}
