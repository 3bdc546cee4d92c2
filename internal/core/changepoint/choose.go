package changepoint

import (
	"math"
	"slices"
)

// scenarios is how many ways in which the runs under way may end are played through.
const scenarios = 8

// Gains returns, for each commit, how much one more run there is expected to tell about where the change is, in
// bits. It is zero for a commit without a Cost.
//
// With runs under way, it is the mean over some ways in which those may end. A run that would only repeat what they
// are about to tell thus gains little. For a clean break, spare machines come to divide the range
// further, and for a rare failure they repeat the same commits.
func (b *Belief) Gains() []float64 {
	gains := make([]float64, len(b.Weights))
	if !slices.ContainsFunc(b.question.Commits, func(c Commit) bool { return c.UnderWay > 0 }) {
		b.addGains(gains, 1)
		return gains
	}
	for _, outcome := range b.likelyOutcomes() {
		q := b.question.Clone()
		for _, run := range outcome.runs {
			q.Commits[run.commit].Counts = q.Commits[run.commit].Plus(run.Counts)
		}
		Weigh(q).addGains(gains, outcome.share)
	}
	return gains
}

// Choose returns the commit with the highest gain for its cost, and that gain. It considers the commits for which
// allowed is true, and returns -1 if none of them can run. Of equal commits it takes the newest.
func (b *Belief) Choose(allowed func(commit int) bool) (commit int, gain float64) {
	// Rounding errors must not decide between commits that are equally good.
	const tolerance = 1e-9
	commit, best := -1, 0.0
	for i, g := range slices.Backward(b.Gains()) {
		cost := b.question.Commits[i].Cost
		if cost > 0 && (commit < 0 || g/cost > best*(1+tolerance)+tolerance*tolerance) && allowed(i) {
			commit, gain, best = i, g, g/cost
		}
	}
	return commit, gain
}

// addGains adds a share of the mutual information between each commit's next result and the place of the change.
//
// That is the entropy of the result, less its mean entropy if the place were known. Both need only a sum over the
// commit's ancestors, since those are the hypotheses under which it has the later rate.
func (b *Belief) addGains(gains []float64, share float64) {
	type entropies struct{ before, after float64 }
	ofSplit := make([]entropies, len(b.splits))
	for i, s := range b.splits {
		ofSplit[i] = entropies{entropy(s.rateBefore), entropy(s.rateAfter)}
	}
	// These two are for a commit that comes before every change. The slices say what each hypothesis adds for the commits after it.
	rate, noise := b.Unchanged*b.steadyRate, b.Unchanged*entropy(b.steadyRate)
	moreRate, moreNoise := make([]float64, len(gains)), make([]float64, len(gains))
	for i, weight := range b.Weights {
		if weight == 0 {
			continue
		}
		s, e := &b.splits[b.splitOf[i]], ofSplit[b.splitOf[i]]
		rate += weight * s.rateBefore
		noise += weight * e.before
		moreRate[i], moreNoise[i] = weight*(s.rateAfter-s.rateBefore), weight*(e.after-e.before)
	}
	moreRate, moreNoise = SumAncestors(b.question.Graph, moreRate), SumAncestors(b.question.Graph, moreNoise)
	towardLeader := b.gainTowardLeader()
	for i, c := range b.question.Commits {
		if c.Cost > 0 {
			expected := rate + moreRate[i]
			gains[i] += share * (max(0, entropy(expected)-noise-moreNoise[i]) + towardLeader(i, expected))
		}
	}
}

// gainTowardLeader returns what a run at a commit, with its expected failure rate, gains on top of its mutual information.
//
// Once one commit holds most of the weight, what is left is to prove it. Mutual information undervalues the runs that do,
// because it compares the leader with all hypotheses, and those are mostly the leader itself. This compares it with the
// others instead, as the extrinsic Jensen-Shannon divergence does. It saves up to one run in twenty.
func (b *Belief) gainTowardLeader() func(commit int, expected float64) float64 {
	// Beyond settled, the other hypotheses' rate is lost in rounding errors.
	const leads, settled = 0.5, 1 - 1e-9
	leader := slices.IndexFunc(b.Weights, func(weight float64) bool { return weight > leads && weight < settled })
	if leader < 0 {
		return func(int, float64) float64 { return 0 }
	}
	weight, rateAt := b.Weights[leader], b.ratesIf(leader)
	return func(commit int, expected float64) float64 {
		own := rateAt(commit)
		others := min(max((expected-weight*own)/(1-weight), grid[never]), grid[always])
		return weight * max(0, divergence(own, others)-divergence(own, expected))
	}
}

// divergence returns how many bits a run with one failure rate is expected to give against another rate.
func divergence(rate, other float64) float64 {
	return (rate*math.Log(rate/other) + (1-rate)*math.Log((1-rate)/(1-other))) / math.Ln2
}

// entropy returns the uncertainty of one run with a failure rate, in bits.
func entropy(rate float64) float64 {
	return -(rate*math.Log(rate) + (1-rate)*math.Log(1-rate)) / math.Ln2
}

// outcome is one way in which all runs under way may end, with its share of the probability.
type outcome struct {
	runs  []ended
	share float64
}

type ended struct {
	commit int
	Counts
}

// likelyOutcomes plays the runs under way through under hypotheses that are evenly spaced along the weights. The
// results are drawn by a fixed rule, so that the same question always gets the same answer.
func (b *Belief) likelyOutcomes() (outcomes []outcome) {
	// Steps of the golden ratio spread numbers evenly between 0 and 1, however many are taken.
	draw := 0.5
	change, passed := -1, b.Unchanged
	for scenario := range scenarios {
		for passed < (float64(scenario)+0.5)/scenarios && change+1 < len(b.Weights) {
			change++
			passed += b.Weights[change]
		}
		rateAt := b.ratesIf(change)
		var runs []ended
		for i, c := range b.question.Commits {
			for range c.UnderWay {
				_, draw = math.Modf(draw + math.Phi)
				if draw < rateAt(i) {
					runs = append(runs, ended{i, Counts{Failures: 1}})
				} else {
					runs = append(runs, ended{i, Counts{Passes: 1}})
				}
			}
		}
		same := slices.IndexFunc(outcomes, func(o outcome) bool { return slices.Equal(o.runs, runs) })
		if same < 0 {
			same, outcomes = len(outcomes), append(outcomes, outcome{runs: runs})
		}
		outcomes[same].share += 1.0 / scenarios
	}
	return outcomes
}

// ratesIf returns each commit's expected rate if the change is at one commit or, for -1, if nothing changed.
func (b *Belief) ratesIf(change int) func(commit int) float64 {
	if change < 0 {
		return func(int) float64 { return b.steadyRate }
	}
	marker := make([]int32, len(b.Weights))
	marker[change] = 1
	hasChange, s := SumAncestors(b.question.Graph, marker), b.splits[b.splitOf[change]]
	return func(commit int) float64 {
		if hasChange[commit] > 0 {
			return s.rateAfter
		}
		return s.rateBefore
	}
}
