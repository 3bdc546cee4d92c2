package changepoint

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
)

var trials = flag.Int("trials", 200, "how many seeded trials each row of TestTheWorkload has")

func line(commits int) *Graph {
	return NewGraph(commits, func(i int) []int { return []int{i - 1}[:min(i, 1)] })
}

// openQuestion asks about a graph of which nothing is known. Its first commit is the base, and cannot be the change.
func openQuestion(g *Graph) *Question {
	q := &Question{Graph: g, Commits: make([]Commit, g.Len()), Unchanged: UnchangedShare, Rates: AnyChange}
	for i := range q.Commits {
		q.Commits[i] = Commit{Prior: float64(min(i, 1)) * (1 - UnchangedShare) / float64(g.Len()-1), Cost: 1}
	}
	return q
}

// outcomeOfTrial is what a search has said. named is -1 for "nothing changed", and -2 if it gave up.
type outcomeOfTrial struct{ named, runs, rounds int }

// search runs on some machines until it has the confidence of 0.99, or has made 1,000 runs.
func search(q *Question, machines int, random *rand.Rand, rateAt func(commit int) float64) (o outcomeOfTrial) {
	for ; ; o.rounds++ {
		b := Weigh(q)
		switch best := b.Best(); {
		case best.Confidence >= 0.99:
			o.named = best.Commits[len(best.Commits)-1]
			return o
		case b.Unchanged >= 0.99:
			o.named = -1
			return o
		case o.runs >= 1000:
			o.named = -2
			return o
		}
		var chosen []int
		for range machines {
			commit, _ := b.Choose(func(int) bool { return true })
			q.Commits[commit].UnderWay++
			chosen = append(chosen, commit)
		}
		for _, commit := range chosen {
			c := &q.Commits[commit]
			c.UnderWay = 0
			o.runs++
			if random.Float64() < rateAt(commit) {
				c.Failures++
			} else {
				c.Passes++
			}
		}
	}
}

// trial plants a change among 120 commits, and reports whether the search is right.
func trial(seed uint64, machines int, before, after float64) (o outcomeOfTrial, right bool) {
	random := rand.New(rand.NewPCG(seed, 16))
	change := 1 + random.IntN(119)
	o = search(openQuestion(line(120)), machines, random, func(commit int) float64 {
		if commit >= change {
			return after
		}
		return before
	})
	return o, o.named == change && before != after || o.named == -1 && before == after
}

func TestTheWorkload(t *testing.T) {
	if testing.Short() {
		t.Skip("the trials take too long for -short")
	}
	for _, row := range []struct{ before, after, mostRuns float64 }{
		{0, 1, 15}, {1, 0, 15}, {0.2, 1, 27}, {0, 0.5, 60}, {0, 0.25, 120}, {0.1, 0.5, 170}, {0.2, 0.2, 1000}, {0, 0, 1000},
	} {
		t.Run(fmt.Sprint(row.before, " to ", row.after), func(t *testing.T) {
			t.Parallel()
			var right, runs int
			for seed := range uint64(*trials) {
				o, isRight := trial(seed, 1, row.before, row.after)
				runs += o.runs
				if isRight {
					right++
				}
			}
			mean := float64(runs) / float64(*trials)
			t.Logf("%d of %d are right, in %.1f runs on average", right, *trials, mean)
			if float64(right) < 0.97*float64(*trials) || mean > row.mostRuns {
				t.Errorf("want 97%% right, in at most %v runs", row.mostRuns)
			}
		})
	}
}

// The rates here are drawn from a continuous range, so nearly all of them lie between those of the grid.
func TestAnswersAtAConfidenceOf99PercentAreRightAboutThatOften(t *testing.T) {
	if testing.Short() {
		t.Skip("the trials take too long for -short")
	}
	t.Parallel()
	answers, wrong := 0, 0
	for seed := range uint64(2 * *trials) {
		random := rand.New(rand.NewPCG(seed, 99))
		low := []float64{0, 0.3 * random.Float64()}[random.IntN(2)]
		high := []float64{1, low + 0.3 + (0.7-low)*random.Float64()}[min(random.IntN(3), 1)]
		if random.IntN(2) == 0 {
			low, high = high, low
		}
		if o, isRight := trial(seed+1<<32, 1, low, high); o.named != -2 {
			answers++
			if !isRight {
				wrong++
			}
		}
	}
	t.Logf("%d of %d answers are wrong", wrong, answers)
	if wrong*50 > answers || answers < *trials {
		t.Error("want at most 2% wrong")
	}
}

func TestSeveralMachinesShortenASearch(t *testing.T) {
	t.Parallel()
	for _, after := range []float64{1, 0.5} {
		var rounds [2]int
		for seed := range uint64(20) {
			for i, machines := range []int{1, 4} {
				o, _ := trial(seed, machines, 0, after)
				rounds[i] += o.rounds
			}
		}
		t.Logf("to %v: %.1f rounds on one machine, and %.1f on four", after, float64(rounds[0])/20, float64(rounds[1])/20)
		if rounds[1]*2 > rounds[0] {
			t.Error("four machines do not halve the rounds")
		}
	}
}
