// Package level weighs the evidence for the commit at which a number, such as a duration or a file's size, stepped
// from one level to another. It is to numbers what package changepoint is to failure rates, and docs/search.md
// explains it for users.
//
// # The model
//
// A hypothesis is either "the number stepped at commit c by at least the smallest change that matters", or "nothing
// changed", which includes the smaller steps. The noise has an unknown size and heavy tails, so one freak run moves
// nothing. Each machine has a level of its own, which may be steady or may wander with time (fit.go).
//
// The model only says where to look. A step is confirmed by pairs of runs, of the commit and of its parent, that
// follow each other on one machine (pairs.go). Whatever the machine does meanwhile then affects both alike.
//
// Nothing is kept from one call to the next, so the runs are the only truth.
package level

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/types"
)

const (
	// UnchangedShare is the prior probability that nothing changed, for a question that a person has asked.
	UnchangedShare = 0.3
	// smallStepShare is the part of "nothing changed" that goes to steps which are too small to matter.
	smallStepShare = 0.2
)

// Run is one number that was measured.
type Run struct {
	Commit int
	// Value must be finite.
	Value   float64
	Machine types.MachineID
	// Casual is set if the run was made for another reason, and so may have shared its machine. Such runs are
	// compared only with each other, and confirm nothing.
	Casual bool
}

// Commit is what is known of one commit, apart from its runs.
type Commit struct {
	// Parent is the first of its parents that is in the graph, or -1.
	Parent int
	// Prior is the weight of "it stepped here" before any run. It is zero for a commit that cannot be the step.
	Prior float64
	// CanRun is set if another run here can be expected to give a number.
	CanRun bool
}

// Question asks where a number stepped.
type Question struct {
	Graph *changepoint.Graph
	// Commits is in the order of Graph.
	Commits []Commit
	// Runs is in the order in which they were made.
	Runs []Run
	// Unchanged is the weight of "nothing changed" before any run, on the scale of the commits' priors. It is above zero.
	Unchanged float64
	// MinChange is the smallest change that matters, as a share of the level. It is above zero.
	MinChange float64
	// Confidence is the probability that a step needs to be confirmed.
	Confidence float64
}

// Belief is how the weight is spread over the hypotheses, given the runs.
type Belief struct {
	// Weights holds the probability that the step is at each commit. With Unchanged, they add up to 1.
	Weights   []float64
	Unchanged float64

	question *Question
	// values holds each run's value on the scale of the model, where minStep is the smallest step that matters.
	values  []float64
	minStep float64
	// hasRun is set for the commits that have a run.
	hasRun []bool
	// stretches is equal for the commits that no settled commit divides. Each stretch has its own levels.
	stretches []uint64
	// fits holds the fit of each commit that can be the step.
	fits []*fit
	// wandering is the probability that the machines' levels change with time.
	wandering float64
}

// Weigh returns the belief that follows from a question's runs. It keeps the question.
func Weigh(q *Question) *Belief { return weigh(q, nil) }

// weigh looks for a step apart from some that are known.
func weigh(q *Question, known []Step) *Belief {
	n := len(q.Commits)
	b := &Belief{question: q, Weights: make([]float64, n), fits: make([]*fit, n), hasRun: make([]bool, n)}
	b.values, b.minStep = rescale(q.Runs), math.Log1p(q.MinChange)
	runTokens := make([]uint64, n)
	for _, run := range q.Runs {
		b.hasRun[run.Commit], runTokens[run.Commit] = true, token(run.Commit)
	}
	settled := b.settle(known)
	data := b.arrange()

	// The commits that have the same runs after them share one fit. The sum of those runs' tokens identifies them.
	flat := data.fit(make([]bool, len(q.Runs)))
	highest, bySplit := flat.logSmall, map[uint64]*fit{}
	for i, split := range changepoint.SumDescendants(q.Graph, runTokens) {
		if q.Commits[i].Prior == 0 || settled[i] {
			continue
		}
		if bySplit[split] == nil {
			descends, isAfter := b.descendants(i), make([]bool, len(q.Runs))
			for j, run := range q.Runs {
				isAfter[j] = descends[run.Commit] > 0
			}
			f := data.fit(isAfter)
			bySplit[split], highest = f, max(highest, f.logSmall, f.logLarge)
		}
		b.fits[i] = bySplit[split]
	}
	b.normalize(flat, highest)
	return b
}

// settle divides the graph at the known steps, and at the commits that pairs of runs have cleared. It returns the
// commits that can thus be left out. Without the second kind, a number that creeps up with every commit would look like
// a step in the middle for ever.
func (b *Belief) settle(known []Step) (settled []bool) {
	settled, tokens := make([]bool, len(b.Weights)), make([]uint64, len(b.Weights))
	for _, step := range known {
		tokens[step.Commits[0]] = token(step.Commits[0])
		for _, commit := range step.Commits {
			settled[commit] = true
		}
	}
	for _, commit := range b.repeatedCommits() {
		if before := b.comparedWith(commit); before >= 0 && b.pairsOf(before, commit).clear(b.minStep) {
			tokens[commit] = token(commit)
			for i := commit; i != before; i = b.question.Commits[i].Parent {
				settled[i] = true
			}
		}
	}
	b.stretches = changepoint.SumAncestors(b.question.Graph, tokens)
	return settled
}

// normalize turns the likelihoods into weights. It divides them by the highest first, since they can be too small for a float.
func (b *Belief) normalize(flat *fit, highest float64) {
	q := b.question
	var priors float64
	for _, c := range q.Commits {
		priors += c.Prior
	}
	b.Unchanged = q.Unchanged * (1 - smallStepShare) * math.Exp(flat.logSmall-highest)
	b.wandering = b.Unchanged * flat.wandering
	var changed float64
	for i, f := range b.fits {
		if f == nil {
			continue
		}
		small := q.Unchanged * smallStepShare * q.Commits[i].Prior / priors * math.Exp(f.logSmall-highest)
		b.Weights[i] = q.Commits[i].Prior * math.Exp(f.logLarge-highest)
		b.Unchanged += small
		b.wandering += (small + b.Weights[i]) * f.wandering
		changed += b.Weights[i]
	}
	sum := b.Unchanged + changed
	b.Unchanged, b.wandering = b.Unchanged/sum, b.wandering/sum
	for i := range b.Weights {
		b.Weights[i] /= sum
	}
}

// rescale returns the runs' values on a scale where equal differences are equal ratios, which is that of logarithms.
// If there are zeros or negative values, it is a scale that is like it far from zero, and is straight near zero.
func rescale(runs []Run) []float64 {
	values := make([]float64, len(runs))
	if !slices.ContainsFunc(runs, func(r Run) bool { return r.Value <= 0 }) {
		for i, run := range runs {
			values[i] = math.Log(run.Value)
		}
		return values
	}
	var sizes []float64
	for _, run := range runs {
		if run.Value != 0 {
			sizes = append(sizes, math.Abs(run.Value))
		}
	}
	if len(sizes) == 0 {
		return values
	}
	// At four times the unit, the scale is within 3% of that of logarithms.
	const largest = 1e300
	typical := median(sizes)
	for i, run := range runs {
		values[i] = math.Asinh(max(-largest, min(largest, 4*(run.Value/typical))))
	}
	return values
}

// Median returns the middle value of some runs, or zero if there are none.
func Median(runs []Run) float64 {
	if len(runs) == 0 {
		return 0
	}
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = run.Value
	}
	return median(values)
}

// median sorts some values, and returns the middle one. Of two it takes the lower, and never a value between them.
func median(values []float64) float64 {
	slices.Sort(values)
	return values[(len(values)-1)/2]
}

// token maps a commit to a number that looks random, so that a sum of tokens identifies a set of commits.
func token(commit int) uint64 { return rand.NewPCG(uint64(commit), 2).Uint64() }

// descendants returns a number above zero for a commit and for each of its descendants.
func (b *Belief) descendants(commit int) []int32 {
	marker := make([]int32, len(b.Weights))
	marker[commit] = 1
	return changepoint.SumAncestors(b.question.Graph, marker)
}

// tells reports whether a commit has a number, or can get one.
func (b *Belief) tells(commit int) bool { return b.hasRun[commit] || b.question.Commits[commit].CanRun }
