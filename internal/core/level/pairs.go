package level

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/types"
)

const (
	// confirmingPairs and clearingPairs are the fewest pairs of runs that can confirm a step, and rule one out.
	confirmingPairs, clearingPairs = 3, 4
	// leastAgreement is how well the pairs must agree to confirm a step. Agreement is the sum of their differences, divided
	// by the root of the sum of their squares. It is the root of their number if all are equal, and near zero for noise.
	leastAgreement = 1.6
	// maxCasualRuns is how many of the newest casual runs Trace looks at, since its cost grows with their square.
	maxCasualRuns = 100
)

// Step is the place where a number most likely stepped.
type Step struct {
	// Commits is one commit, or several that no run can tell apart, in rising order.
	Commits []int
	// Confidence is the probability that the step is among them.
	Confidence float64
	// Confirmed is set if the step has the question's confidence, and the pairs bear it out. Only then may it be named.
	Confirmed bool
	// Testable is set if the commits on both sides of it can run, so that there can be more pairs.
	Testable bool
	// Pairs counts the pairs of runs on either side of the step that followed each other on Machine.
	Pairs   int
	Machine types.MachineID
	// Before and After are the median values in those pairs or, if there are none, in all runs on either side.
	Before, After float64

	// parent and child are the two commits to compare, or -1.
	parent, child int
}

// Best returns the most likely step. It has no commits if no commit can be the step.
func (b *Belief) Best() Step {
	commits, weight := changepoint.Leader(b.question.Graph, b.Weights, b.tells)
	step := Step{Commits: commits, Confidence: weight, parent: -1, child: -1}
	if len(commits) == 0 {
		return step
	}
	descends := b.descendants(commits[0])
	for i := commits[0]; i < len(descends) && step.child < 0; i++ {
		if descends[i] > 0 && b.tells(i) {
			step.child, step.parent = i, b.comparedWith(i)
		}
	}
	step.Testable = b.canRun(step.parent) && b.canRun(step.child)
	p := b.pairsOf(step.parent, step.child)
	step.Pairs, step.Machine = len(p.differences), p.machine
	step.Confirmed = weight >= b.question.Confidence && p.confirm(b.fits[commits[0]].step, b.minStep)
	if step.Pairs == 0 {
		for _, run := range b.question.Runs {
			p.addValue(run.Value, descends[run.Commit] > 0)
		}
	}
	if len(p.before) > 0 {
		step.Before = median(p.before)
	}
	if len(p.after) > 0 {
		step.After = median(p.after)
	}
	return step
}

// Trace returns all confirmed steps, and the belief about a further one.
//
// Each step is judged by the runs up to its last pair. A later step, while it is still being searched for, thus casts no
// doubt on an earlier one.
func Trace(q *Question) (steps []Step, rest *Belief) {
	all := &Belief{question: q, values: rescale(q.Runs), minStep: math.Log1p(q.MinChange), hasRun: make([]bool, len(q.Commits))}
	for _, run := range q.Runs {
		all.hasRun[run.Commit] = true
	}
	var ends []int
	for _, commit := range all.repeatedCommits() {
		if p := all.pairsOf(all.comparedWith(commit), commit); len(p.differences) >= confirmingPairs && !p.clear(all.minStep) {
			ends = append(ends, p.end)
		}
	}
	slices.Sort(ends)
	for _, end := range ends {
		if best := weigh(q.upTo(end), steps).Best(); best.Confirmed {
			steps = append(steps, best)
		}
	}
	for {
		rest = weigh(q.upTo(len(q.Runs)), steps)
		best := rest.Best()
		if !best.Confirmed {
			return steps, rest
		}
		steps = append(steps, best)
	}
}

// upTo returns the question with only its first runs, and of their casual ones only the newest.
func (q *Question) upTo(end int) *Question {
	shorter, casual := *q, 0
	shorter.Runs = nil
	for _, run := range slices.Backward(q.Runs[:end]) {
		if run.Casual {
			casual++
		}
		if !run.Casual || casual <= maxCasualRuns {
			shorter.Runs = append(shorter.Runs, run)
		}
	}
	slices.Reverse(shorter.Runs)
	return &shorter
}

// comparedWith returns the nearest commit on a commit's line of first parents that tells anything, or -1.
func (b *Belief) comparedWith(commit int) int {
	parent := b.question.Commits[commit].Parent
	for parent >= 0 && !b.tells(parent) {
		parent = b.question.Commits[parent].Parent
	}
	return parent
}

// repeatedCommits returns the commits that have enough runs to be confirmed.
func (b *Belief) repeatedCommits() (commits []int) {
	counts := map[int]int{}
	for _, run := range b.question.Runs {
		if run.Casual {
			continue
		}
		counts[run.Commit]++
		if counts[run.Commit] == confirmingPairs {
			commits = append(commits, run.Commit)
		}
	}
	return commits
}

// pairs holds the runs of two commits that followed each other, in either order, on one machine. No run is in two pairs.
type pairs struct {
	machine types.MachineID
	// differences are on the scale of the model, and before and after are as they were measured.
	differences, before, after []float64
	// end is the number of runs up to and including the last pair.
	end int
	// single is the machine's latest run if that waits for its partner, and else -1.
	single int
}

func (p *pairs) addValue(value float64, isAfter bool) {
	if isAfter {
		p.after = append(p.after, value)
	} else {
		p.before = append(p.before, value)
	}
}

// pairsByMachine returns the pairs of each machine, in the order of the machines' first runs.
func (b *Belief) pairsByMachine(parent, child int) (all []*pairs) {
	runs := b.question.Runs
	for i, run := range runs {
		if run.Casual {
			continue
		}
		at := slices.IndexFunc(all, func(p *pairs) bool { return p.machine == run.Machine })
		if at < 0 {
			at, all = len(all), append(all, &pairs{machine: run.Machine, single: -1})
		}
		switch p := all[at]; {
		case run.Commit != parent && run.Commit != child:
			p.single = -1
		case p.single < 0 || runs[p.single].Commit == run.Commit:
			p.single = i
		default:
			before, after := p.single, i
			if run.Commit == parent {
				before, after = after, before
			}
			p.differences = append(p.differences, b.values[after]-b.values[before])
			p.addValue(runs[before].Value, false)
			p.addValue(runs[after].Value, true)
			p.single, p.end = -1, i+1
		}
	}
	return all
}

// pairsOf returns the pairs of the machine that has the most.
func (b *Belief) pairsOf(parent, child int) *pairs {
	most := &pairs{}
	for _, p := range b.pairsByMachine(parent, child) {
		if len(p.differences) > len(most.differences) {
			most = p
		}
	}
	return most
}

// confirm reports whether the pairs show a step that matters, and that is like the one which the model expects.
func (p *pairs) confirm(step, minStep float64) bool {
	if len(p.differences) < confirmingPairs || step == 0 {
		return false
	}
	// The limit keeps one outlier from deciding either way.
	limit := 2 * math.Abs(step)
	var sum, squares float64
	rises := make([]float64, len(p.differences))
	for i, difference := range p.differences {
		rises[i] = max(-limit, min(limit, difference*math.Copysign(1, step)))
		sum += rises[i]
		squares += rises[i] * rises[i]
	}
	return median(rises) >= max(math.Abs(step)/2, smallStep*minStep) && sum >= leastAgreement*math.Sqrt(squares)
}

// clear reports whether the pairs show that the two commits differ by less than matters.
func (p *pairs) clear(minStep float64) bool {
	n := float64(len(p.differences))
	if n < clearingPairs {
		return false
	}
	var mean, squares float64
	for _, difference := range p.differences {
		mean += difference / n
	}
	for _, difference := range p.differences {
		squares += (difference - mean) * (difference - mean)
	}
	// A few pairs can agree by chance, so they need a margin of more standard errors.
	margin := 2.5 + 12/n
	return math.Abs(mean)+margin*math.Sqrt(squares/(n-1)/n) < minStep*(1-1e-9)
}
