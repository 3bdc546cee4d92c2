package level

import (
	"math"
	"slices"

	"github.com/scheduler/scheduler/types"
)

// This file and likelihood.go work out how likely the runs are if the step divides them in a given way.
//
// A run's value is the level of its group, plus the step if it comes after it, plus noise from Student's t
// distribution. The levels and the step are fitted, and their uncertainty is allowed for by Laplace's approximation. The
// size of the noise matters too much for that when there are few runs, so the likelihood is summed over several sizes.

const (
	// freedom is the noise's degrees of freedom. The fewer they are, the less an outlier counts.
	freedom = 4
	// peak is the density of that noise at zero, for a scale of 1.
	peak = 0.375
	// leastNoise is the smallest scale of the noise, as a share of the smallest step that matters. It keeps
	// the likelihood of a number without any noise finite.
	leastNoise = 0.05
	// smallStep is the largest step that counts as no change, as a share of the smallest that matters. Without a
	// gap between the two, no number of runs could decide about a step on the border.
	smallStep = 0.8

	// blockRuns is for how many runs in a row a machine that wanders is taken to keep its level.
	blockRuns = 4
	// wanderingShare is the prior probability that the machines wander.
	wanderingShare = 0.1
	// creepingShare is the prior probability that the number creeps from commit to commit, in changes that do not matter.
	creepingShare = 0.01
	// moveScale is how far the level typically moves from one block to the next, in units of the noise.
	moveScale = 2
)

// grouping is one way to divide the runs into groups that share a level.
type grouping struct {
	prior float64
	// wanders is set if the groups are periods of time.
	wanders bool
	// runs lists the runs of each group.
	runs [][]int
	// previous is the group that came before each on the same machine, or -1.
	previous []int
}

// dataset holds the runs, ready to be fitted.
type dataset struct {
	values    []float64
	minStep   float64
	groupings []grouping
	// residuals, levels and scratch are working space.
	residuals, levels, scratch []float64
}

// arrange groups the runs. Blocks in order of time allow for machines that wander, and blocks in order of commits for a number
// that creeps. Each comes twice, half a block apart, so that any two neighbours share a block in one of them.
func (b *Belief) arrange() *dataset {
	type key struct {
		machine types.MachineID
		casual  bool
		stretch uint64
	}
	steady, numbers := grouping{prior: 1 - wanderingShare - creepingShare}, map[key]int{}
	for i, run := range b.question.Runs {
		k := key{run.Machine, run.Casual, b.stretches[run.Commit]}
		if _, known := numbers[k]; !known {
			numbers[k] = len(steady.runs)
			steady.runs, steady.previous = append(steady.runs, nil), append(steady.previous, -1)
		}
		steady.runs[numbers[k]] = append(steady.runs[numbers[k]], i)
	}
	d := &dataset{values: b.values, minStep: b.minStep, groupings: []grouping{steady}}
	d.residuals, d.levels = make([]float64, len(b.values)), make([]float64, len(b.values))
	byCommit := make([][]int, len(steady.runs))
	for group, runs := range steady.runs {
		byCommit[group] = slices.Clone(runs)
		slices.SortStableFunc(byCommit[group], func(i, j int) int { return b.question.Runs[i].Commit - b.question.Runs[j].Commit })
	}
	for _, firstSize := range []int{blockRuns, blockRuns / 2} {
		inTime, inHistory := blocksOf(steady.runs, firstSize), blocksOf(byCommit, firstSize)
		inTime.prior, inTime.wanders, inHistory.prior = wanderingShare/2, true, creepingShare/2
		d.groupings = append(d.groupings, inTime, inHistory)
	}
	return d
}

// blocksOf cuts each list of runs into blocks.
func blocksOf(lists [][]int, firstSize int) (blocks grouping) {
	for _, runs := range lists {
		for size, previous := firstSize, -1; len(runs) > 0; size, previous = blockRuns, len(blocks.runs)-1 {
			size = min(size, len(runs))
			blocks.runs, blocks.previous = append(blocks.runs, runs[:size]), append(blocks.previous, previous)
			runs = runs[size:]
		}
	}
	return blocks
}

// fit is what follows from one way to divide the runs into those before a step and those after it.
type fit struct {
	// logSmall and logLarge are the logarithms of the likelihood, for a step that does not matter and for one that does.
	logSmall, logLarge float64
	// step is the most likely step. It is zero if no machine has runs on both sides.
	step float64
	// wandering is the probability that the machines wander.
	wandering float64
}

func (d *dataset) fit(isAfter []bool) *fit {
	f := &fit{logSmall: math.Inf(-1), logLarge: math.Inf(-1)}
	logBest, logWandering := math.Inf(-1), math.Inf(-1)
	// isVisible is set if some machine has runs on both sides of the step. The first grouping, which has no blocks, shows that.
	var isVisible bool
	for i := range d.groupings {
		g := &d.groupings[i]
		e := d.estimate(g, isAfter)
		if i == 0 {
			isVisible = e.information > 0
		} else if isVisible && !g.wanders && e.information == 0 {
			// The step falls between two blocks of commits, where it would be taken for creep. The other such grouping sees it.
			continue
		}
		small, large := d.likelihoods(g, e)
		f.logSmall, f.logLarge = logSum(f.logSmall, small), logSum(f.logLarge, large)
		if large > logBest && e.information > 0 {
			logBest, f.step = large, e.step
		}
		if g.wanders {
			logWandering = logSum(logWandering, logSum(small, large))
		}
	}
	f.wandering = math.Exp(logWandering - logSum(f.logSmall, f.logLarge))
	return f
}

// estimate holds the best values for one grouping. The levels and the residuals are in the dataset's working space.
type estimate struct {
	step, noise float64
	// information is the number of runs that the step is in effect the mean of. It is zero if nothing shows the step.
	information float64
	// spare is the number of runs, less the number of values that were fitted.
	spare int
}

// estimate starts from medians, which no outlier moves. It then takes weighted means a few times, in which a run
// counts the less the further it lies from the last estimate.
func (d *dataset) estimate(g *grouping, isAfter []bool) estimate {
	const passes = 4
	e := d.startFromMedians(g, isAfter)
	// side sums the runs of one group on one side of the step.
	type side struct{ weight, sum float64 }
	sides := make([][2]side, len(g.runs))
	for range passes {
		var steps, information, squares float64
		for group, runs := range g.runs {
			var before, after side
			for _, i := range runs {
				z := d.residuals[i] / e.noise
				weight, s := (freedom+1)/(freedom+z*z), &before
				if isAfter[i] {
					s = &after
				}
				s.weight += weight
				s.sum += weight * d.values[i]
				squares += weight * z * z
			}
			sides[group] = [2]side{before, after}
			if before.weight > 0 && after.weight > 0 {
				share := before.weight * after.weight / (before.weight + after.weight)
				steps += share * (after.sum/after.weight - before.sum/before.weight)
				information += share
			}
		}
		if information > 0 {
			e.step, e.information = steps/information, information
		}
		e.noise = max(leastNoise*d.minStep, e.noise*math.Sqrt(squares/float64(max(1, e.spare))))
		for group, s := range sides {
			d.levels[group] = (s[0].sum + s[1].sum - s[1].weight*e.step) / (s[0].weight + s[1].weight)
		}
		d.setResiduals(g, isAfter, e.step)
	}
	return e
}

func (d *dataset) startFromMedians(g *grouping, isAfter []bool) estimate {
	e := estimate{spare: len(d.values) - len(g.runs), noise: leastNoise * d.minStep}
	var steps []float64
	for _, runs := range g.runs {
		before, after := d.scratch[:0], d.residuals[:0]
		for _, i := range runs {
			if isAfter[i] {
				after = append(after, d.values[i])
			} else {
				before = append(before, d.values[i])
			}
		}
		d.scratch = before
		if weight := min(len(before), len(after)); weight > 0 {
			step := median(after) - median(before)
			for range weight {
				steps = append(steps, step)
			}
		}
	}
	if len(steps) > 0 {
		e.step = median(steps)
		e.spare--
	}
	for group, runs := range g.runs {
		d.scratch = d.scratch[:0]
		for _, i := range runs {
			d.scratch = append(d.scratch, d.withoutStep(i, isAfter, e.step))
		}
		d.levels[group] = median(d.scratch)
	}
	d.setResiduals(g, isAfter, e.step)
	if e.spare > 0 {
		d.scratch = d.scratch[:0]
		for _, r := range d.residuals {
			d.scratch = append(d.scratch, math.Abs(r))
		}
		// Each fitted value makes one residual zero, so those are left out. The median size of the noise is 0.74 of its scale.
		median(d.scratch)
		e.noise = max(e.noise, d.scratch[len(d.scratch)-(e.spare+1)/2]/0.74)
	}
	return e
}

func (d *dataset) withoutStep(run int, isAfter []bool, step float64) float64 {
	if isAfter[run] {
		return d.values[run] - step
	}
	return d.values[run]
}

func (d *dataset) setResiduals(g *grouping, isAfter []bool, step float64) {
	for group, runs := range g.runs {
		for _, i := range runs {
			d.residuals[i] = d.withoutStep(i, isAfter, step) - d.levels[group]
		}
	}
}
