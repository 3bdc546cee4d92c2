// Package changepoint weighs the evidence for the commit at which a failure rate changed, and
// chooses the run that is expected to tell the most about it. docs/search.md explains it for users.
//
// # The model
//
// A hypothesis is either "the rate changed at commit c, from a to b", or "nothing changed". Under the first, a commit
// fails at the rate b if c is that commit or one of its ancestors, and otherwise at the rate a. So merges need no
// special case, and b may be above or below a. Runs are taken to be independent.
//
// Weigh applies Bayes' rule to all hypotheses. The likelihood of one depends only on how many passes and failures
// lie on either side of c, so the many commits between two tested ones share one calculation.
//
// No conclusion is kept from one call to the next. The results are the only truth, and a late result that
// overturns an answer is no special case.
package changepoint

import (
	"math"
	"slices"
)

// Counts holds the results of some runs.
type Counts struct {
	Passes   int32 `json:"passes"`
	Failures int32 `json:"failures"`
}

// Runs returns the number of results.
func (c Counts) Runs() int32 { return c.Passes + c.Failures }

// Plus returns the sum of two counts.
func (c Counts) Plus(other Counts) Counts {
	return Counts{c.Passes + other.Passes, c.Failures + other.Failures}
}

// Minus returns the counts without some of them.
func (c Counts) Minus(other Counts) Counts {
	return Counts{c.Passes - other.Passes, c.Failures - other.Failures}
}

// Commit is what is known of one commit.
type Commit struct {
	Counts
	// Prior is the weight of "it changed here" before any result. It is zero for a commit that cannot be the change.
	Prior float64
	// UnderWay counts the runs here that have no result yet.
	UnderWay int32
	// Cost is what one more run here costs, in any unit. It is zero if there can be none.
	Cost float64
}

// Question asks where a failure rate changed.
type Question struct {
	Graph *Graph
	// Commits is in the order of Graph.
	Commits []Commit
	// Unchanged is the weight of "nothing changed" before any result, on the scale of the commits' priors.
	Unchanged float64
	Rates     *Rates
	// Before and After are further results, from outside the graph, that lie on one side of every commit in it.
	Before, After Counts
	// Memo, if set, makes Weigh faster.
	Memo *Memo
}

// Clone returns a copy whose commits can be changed without changing those of the original.
func (q *Question) Clone() *Question {
	copied := *q
	copied.Commits = slices.Clone(q.Commits)
	return &copied
}

// Belief is how the weight is spread over the hypotheses, given the results.
type Belief struct {
	// Weights holds the probability that the change is at each commit. With Unchanged, they add up to 1.
	Weights   []float64
	Unchanged float64

	question *Question
	total    Counts
	// splitOf gives each commit that has a prior its entry in splits.
	splitOf []int32
	splits  []split
	// steadyRate is the expected rate if nothing changed.
	steadyRate float64
}

// split is one way in which the results can fall on the two sides of a change.
type split struct {
	after Counts
	// logLikelihood is averaged over the rates.
	logLikelihood float64
	// rateBefore and rateAfter are the expected rates, given that the change is here.
	rateBefore, rateAfter float64
}

// Weigh returns the belief that follows from a question's results. It keeps the question.
func Weigh(q *Question) *Belief {
	n := len(q.Commits)
	b := &Belief{question: q, total: q.Before.Plus(q.After), Weights: make([]float64, n), splitOf: make([]int32, n)}
	// Both counts are summed at once, as the two halves of one number.
	packed := make([]int64, n)
	for i, c := range q.Commits {
		packed[i] = int64(c.Passes)<<32 | int64(c.Failures)
		b.total = b.total.Plus(c.Counts)
	}
	steadyLikelihood, steadyRate := q.Rates.weighSteady(b.total)
	b.steadyRate = steadyRate

	highest := math.Inf(-1)
	if q.Unchanged > 0 {
		highest = steadyLikelihood
	}
	numbers := map[int64]int32{}
	previous, number := int64(-1), int32(0)
	for i, sum := range SumDescendants(q.Graph, packed) {
		if q.Commits[i].Prior == 0 {
			continue
		}
		if sum != previous {
			var known bool
			number, known = numbers[sum]
			if !known {
				after := q.After.Plus(Counts{int32(sum >> 32), int32(sum)})
				number = int32(len(b.splits))
				numbers[sum] = number
				b.splits = append(b.splits, q.Memo.weighChange(q.Rates, b.total.Minus(after), after))
				highest = max(highest, b.splits[number].logLikelihood)
			}
		}
		previous, b.splitOf[i] = sum, number
	}
	b.normalize(highest, steadyLikelihood)
	return b
}

// normalize turns the likelihoods into weights. It divides them by the highest first, since they can be too small for a float.
func (b *Belief) normalize(highest, steadyLikelihood float64) {
	likelihoods := make([]float64, len(b.splits))
	for i, s := range b.splits {
		likelihoods[i] = math.Exp(s.logLikelihood - highest)
	}
	if b.question.Unchanged > 0 {
		b.Unchanged = b.question.Unchanged * math.Exp(steadyLikelihood-highest)
	}
	sum := b.Unchanged
	for i, c := range b.question.Commits {
		if c.Prior > 0 {
			b.Weights[i] = c.Prior * likelihoods[b.splitOf[i]]
			sum += b.Weights[i]
		}
	}
	b.Unchanged /= sum
	for i := range b.Weights {
		b.Weights[i] /= sum
	}
}

// Answer is the place where the change most likely is.
type Answer struct {
	// Commits is one commit, or several that no run can tell apart, in rising order.
	Commits []int
	// Confidence is the probability that the change is among them.
	Confidence float64
	// Before and After are the results on either side.
	Before, After Counts
	// Rose is set if the rate is more likely to have risen than to have fallen.
	Rose bool
}

// Best returns the most likely place of a change. It has no commits if no commit can be the change.
func (b *Belief) Best() Answer {
	commits := b.question.Commits
	leader, weight := Leader(b.question.Graph, b.Weights, func(i int) bool { return commits[i].Runs() > 0 || commits[i].Cost > 0 })
	if len(leader) == 0 {
		return Answer{}
	}
	answer := b.At(leader[0])
	answer.Commits, answer.Confidence = leader, weight
	return answer
}

// At returns the answer that names one commit, which must have a prior.
func (b *Belief) At(commit int) Answer {
	s := b.splits[b.splitOf[commit]]
	return Answer{Commits: []int{commit}, Confidence: b.Weights[commit], Before: b.total.Minus(s.after), After: s.after, Rose: s.rateAfter > s.rateBefore}
}

// Total returns all results.
func (b *Belief) Total() Counts { return b.total }
