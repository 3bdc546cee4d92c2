package level

import (
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/changepoint"
	"github.com/scheduler/scheduler/types"
)

var trials = flag.Int("trials", 40, "how many seeded trials each row of TestTrials has")

// question asks about a graph of which nothing is known. Its first commit is the base, and cannot be the step.
func question(commits int, parentsOf func(int) []int) *Question {
	q := &Question{Graph: changepoint.NewGraph(commits, parentsOf), Unchanged: UnchangedShare, MinChange: 0.05, Confidence: 0.99}
	q.Commits = append(q.Commits, Commit{Parent: -1, CanRun: true})
	for i := 1; i < commits; i++ {
		q.Commits = append(q.Commits, Commit{Parent: parentsOf(i)[0], Prior: (1 - UnchangedShare) / float64(commits-1), CanRun: true})
	}
	return q
}

func line(commits int) *Question {
	return question(commits, func(i int) []int { return []int{i - 1}[:min(i, 1)] })
}

// search runs until a step is confirmed, nothing has changed, or it has made some runs.
func search(q *Question, maxRuns int, machineFor func() types.MachineID, measure func(Run) float64) (step Step, unchanged bool) {
	for {
		b := Weigh(q)
		step, unchanged = b.Best(), b.Unchanged >= q.Confidence
		if step.Confirmed || unchanged || len(q.Runs) == maxRuns {
			return step, unchanged
		}
		run := Run{Machine: machineFor()}
		run.Commit = b.Next(run.Machine, anyCommit)
		run.Value = measure(run)
		q.Runs = append(q.Runs, run)
	}
}

func oneMachine() types.MachineID { return "a" }

func anyCommit(int) bool { return true }

// world is a simulated project and its machines.
type world struct {
	before, after float64
	// noise is the standard deviation, and creep what each commit adds, as shares of the level.
	noise, creep float64
	// drift is how much slower the machine gets with each run, and jump how much at once after five.
	drift, jump float64
	// outliers is the share of runs that take from 1.5 to 4 times as long.
	outliers float64
	// machines is set if each run goes to one of three machines of different speed.
	machines bool
}

func (w world) trial(seed uint64) (q *Question, change int, step Step, unchanged bool) {
	random := rand.New(rand.NewPCG(seed, 16))
	q, change = line(120), 1+random.IntN(119)
	machineFor := oneMachine
	if w.machines {
		machineFor = func() types.MachineID { return []types.MachineID{"a", "b", "c"}[random.IntN(3)] }
	}
	step, unchanged = search(q, 150, machineFor, func(run Run) float64 {
		value := w.before
		if run.Commit >= change {
			value = w.after
		}
		value *= (1 + w.noise*random.NormFloat64()) * (1 + w.creep*float64(run.Commit)) * (1 + w.drift*float64(len(q.Runs)))
		if len(q.Runs) >= 5 {
			value *= 1 + w.jump
		}
		if random.Float64() < w.outliers {
			value *= 1.5 + 2.5*random.Float64()
		}
		return value * map[types.MachineID]float64{"a": 1, "b": 1.3, "c": 2}[run.Machine]
	})
	return q, change, step, unchanged
}

func TestTrials(t *testing.T) {
	if testing.Short() {
		t.Skip("the trials take too long for -short")
	}
	for _, row := range []struct {
		name string
		world
		matters  bool
		mostRuns float64
	}{
		{"a rise of 10%", world{before: 100, after: 110, noise: 0.03}, true, 30},
		{"a fall of 10%", world{before: 100, after: 90, noise: 0.03}, true, 30},
		{"a rise with outliers", world{before: 100, after: 110, noise: 0.03, outliers: 0.05}, true, 45},
		{"a rise on a drifting machine", world{before: 100, after: 110, noise: 0.03, drift: 0.005}, true, 70},
		{"a rise on three machines", world{before: 100, after: 110, noise: 0.03, machines: true}, true, 50},
		{"a doubling under much noise", world{before: 1, after: 2, noise: 0.15}, true, 30},
		{"a rise of 6% without noise", world{before: 1000, after: 1060}, true, 18},
		{"a rise in a size that creeps up", world{before: 1000, after: 1100, creep: 0.0005}, true, 30},
		{"a huge rise", world{before: 1e-9, after: 1e12, noise: 0.03}, true, 18},
		{"a rise from zero", world{before: 0, after: 3}, true, 18},
		{"a change of sign", world{before: -5, after: 5, noise: 0.03}, true, 18},
		{"a negative number", world{before: -100, after: -120, noise: 0.03}, true, 25},
		{"no change", world{before: 100, after: 100, noise: 0.03}, false, 40},
		{"always zero", world{}, false, 10},
		{"a rise of 3% without noise", world{before: 100, after: 103}, false, 20},
		{"a rise of 2%", world{before: 100, after: 102, noise: 0.03}, false, 80},
		{"outliers", world{before: 100, after: 100, noise: 0.03, outliers: 0.05}, false, 50},
		{"a drifting machine", world{before: 100, after: 100, noise: 0.03, drift: 0.005}, false, 60},
		{"a machine that slows at once", world{before: 100, after: 100, noise: 0.03, jump: 0.3}, false, 60},
		{"three machines", world{before: 100, after: 100, noise: 0.03, machines: true}, false, 50},
		{"a size that creeps up", world{before: 100, after: 100, creep: 0.001}, false, 120},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			var right, innocent, runs int
			for seed := range uint64(*trials) {
				q, change, step, unchanged := row.trial(seed)
				runs += len(q.Runs)
				switch {
				case row.matters && step.Confirmed && slices.Equal(step.Commits, []int{change}), !row.matters && unchanged:
					right++
				case step.Confirmed:
					innocent++
				}
			}
			mean := float64(runs) / float64(*trials)
			t.Logf("%d of %d are right and %d name an innocent commit, in %.1f runs on average", right, *trials, innocent, mean)
			if right*100 < 97**trials || innocent*100 > *trials || mean > row.mostRuns {
				t.Errorf("want 97%% right and at most 1%% innocent, in at most %v runs", row.mostRuns)
			}
		})
	}
}

func TestAStepNeedsPairsFromOneMachine(t *testing.T) {
	for name, row := range map[string]struct {
		run       func(i int) Run
		confirmed bool
	}{
		"interleaved":     {func(i int) Run { return Run{Commit: i % 2} }, true},
		"one after other": {func(i int) Run { return Run{Commit: i / 10} }, false},
		"casual":          {func(i int) Run { return Run{Commit: i % 2, Casual: true} }, false},
		"a machine each":  {func(i int) Run { return Run{Commit: i % 2, Machine: []types.MachineID{"a", "b"}[i%2]} }, false},
	} {
		q := line(2)
		for i := range 20 {
			run := row.run(i)
			run.Value = float64(100 + 50*run.Commit)
			q.Runs = append(q.Runs, run)
		}
		step := Weigh(q).Best()
		if step.Confirmed != row.confirmed || step.Before != 100 || step.After != 150 {
			t.Errorf("%s: got %+v", name, step)
		}
	}
}

func TestAStepOnASideBranchAndInAnUntestableRange(t *testing.T) {
	// Commits 5 to 9 branch off at 2, and 10 merges them.
	parentsOf := func(i int) []int {
		if parents, special := map[int][]int{0: nil, 5: {2}, 10: {4, 9}}[i]; special {
			return parents
		}
		return []int{i - 1}
	}
	for _, row := range []struct{ untestable, want []int }{{nil, []int{7}}, {[]int{6, 7}, []int{6, 7, 8}}} {
		q := question(15, parentsOf)
		for _, commit := range row.untestable {
			q.Commits[commit].CanRun = false
		}
		step, _ := search(q, 50, oneMachine, func(run Run) float64 { return 10 + 5*float64(min(1, run.Commit/7)) })
		if !step.Confirmed || !slices.Equal(step.Commits, row.want) || step.Before != 10 || step.After != 15 {
			t.Errorf("got %+v, want %v", step, row.want)
		}
	}
}

func TestTraceKeepsAStepWhileItLooksForALargerOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	measure := func(commit int) float64 {
		return []float64{100, 120, 300}[commit/20] * (1 + 0.02*random.NormFloat64())
	}
	q := line(60)
	q.Unchanged = 5
	var found []int
	for head := range 60 {
		q.Runs = append(q.Runs, Run{Commit: head, Value: measure(head), Casual: true})
		for i := range q.Commits {
			q.Commits[i].CanRun = i <= head
		}
		for len(q.Runs) < 200 {
			steps, rest := Trace(q)
			if len(steps) < len(found) {
				t.Fatalf("at commit %d, the steps at %v became %+v", head, found, steps)
			}
			for _, step := range steps[len(found):] {
				found = append(found, step.Commits...)
			}
			if rest.Unchanged > 0.5 {
				break
			}
			next := rest.Next("", anyCommit)
			q.Runs = append(q.Runs, Run{Commit: next, Value: measure(next)})
		}
	}
	if !slices.Equal(found, []int{20, 40}) || len(q.Runs) > 100 {
		t.Errorf("found %v in %d runs", found, len(q.Runs))
	}
}

func TestExtremeValuesGiveProbabilities(t *testing.T) {
	values := []float64{0, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64, 1, -1}
	for seed := range uint64(200) {
		random, q := rand.New(rand.NewPCG(seed, 3)), line(5)
		for range random.IntN(12) {
			q.Runs = append(q.Runs, Run{Commit: random.IntN(5), Value: values[random.IntN(len(values))]})
		}
		b := Weigh(q)
		sum := b.Unchanged
		for _, weight := range b.Weights {
			sum += weight
		}
		if !(math.Abs(sum-1) < 1e-9) {
			t.Fatalf("the weights for %v add up to %v", q.Runs, sum)
		}
	}
}

func BenchmarkTrace(b *testing.B) {
	random, q := rand.New(rand.NewPCG(1, 1)), line(2000)
	for i := range q.Commits {
		q.Runs = append(q.Runs, Run{Commit: i, Value: 100 + random.NormFloat64(), Casual: true})
	}
	for b.Loop() {
		Trace(q)
	}
}
