package changepoint

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

// randomParents returns a history in which about one commit in five is a merge, with a parent up to reach commits back.
func randomParents(random *rand.Rand, commits, reach int) [][]int {
	parents := make([][]int, commits)
	for i := 1; i < commits; i++ {
		parents[i] = []int{max(0, i-1-random.IntN(3))}
		for random.IntN(5) == 0 {
			parents[i] = append(parents[i], max(0, i-1-random.IntN(reach)))
		}
	}
	return parents
}

func graphOf(parents [][]int) *Graph {
	return NewGraph(len(parents), func(i int) []int { return parents[i] })
}

func TestWeightsEqualThoseOfBayesRuleAppliedToEachHypothesis(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 1))
		parents := randomParents(random, 25, 25)
		q := openQuestion(graphOf(parents))
		// has[i][c] is set if commit i has the change at c.
		has := make([][]bool, len(parents))
		for i := range parents {
			has[i] = make([]bool, len(parents))
			has[i][i] = true
			for _, parent := range parents[i] {
				for c := range has[parent] {
					has[i][c] = has[i][c] || has[parent][c]
				}
			}
			q.Commits[i].Counts = Counts{int32(random.IntN(2) * random.IntN(3)), int32(random.IntN(2) * random.IntN(2))}
		}
		likelihood := func(change int, before, after float64) float64 {
			product := 1.0
			for i, c := range q.Commits {
				rate := map[bool]float64{false: before, true: after}[has[i][change]]
				product *= math.Pow(rate, float64(c.Failures)) * math.Pow(1-rate, float64(c.Passes))
			}
			return product
		}
		want, sum := make([]float64, len(parents)), 0.0
		for i, probability := range q.Rates.steady {
			sum += q.Unchanged * probability * likelihood(0, grid[i], grid[i])
		}
		for c := range want {
			for _, s := range q.Rates.steps {
				want[c] += q.Commits[c].Prior * s.probability * likelihood(c, grid[s.from], grid[s.to])
			}
			sum += want[c]
		}
		for c, got := range Weigh(q).Weights {
			if math.Abs(got-want[c]/sum) > 1e-9 {
				t.Fatalf("seed %d: commit %d has the weight %v, want %v", seed, c, got, want[c]/sum)
			}
		}
	}
}

func TestEachPriorAddsUpTo1(t *testing.T) {
	for name, rates := range map[string]*Rates{"any change": AnyChange, "break": Break, "fix": Fix, "flakiness": Flakiness} {
		var steady, steps float64
		for _, probability := range rates.steady {
			steady += probability
		}
		for _, s := range rates.steps {
			steps += s.probability
		}
		assert.Equal(t, name, fmt.Sprintf("%.6f %.6f", steady, steps), "1.000000 1.000000")
	}
}

func TestCommitsThatNoRunCanTellApartAreOneAnswer(t *testing.T) {
	q := openQuestion(line(8))
	q.Commits[2].Passes, q.Commits[5].Failures = 10, 10
	q.Commits[3].Cost, q.Commits[4].Cost = 0, 0
	best := Weigh(q).Best()
	assert.Equal(t, "the answer", fmt.Sprint(best.Commits, best.Confidence > 0.99, best.Rose, best.Before, best.After), "[3 4 5] true true {10 0} {0 10}")
	q.Commits[3].Cost = 1
	assert.Equal(t, "once one of them can be tested", Weigh(q).Best().Commits, []int{4, 5})
}

func TestALongHistoryDoesNotUnderflow(t *testing.T) {
	q := openQuestion(line(3))
	q.Commits[0].Counts, q.Commits[1].Counts, q.Commits[2].Counts = Counts{1e6, 1e5}, Counts{1e6, 1e5}, Counts{1e5, 1e6}
	assert.Equal(t, "weights", Weigh(q).Weights, []float64{0, 0, 1})
}

// BenchmarkChoose prepares a graph with merges, weighs 200 results and chooses a run, with none or three under way.
func BenchmarkChoose(b *testing.B) {
	for _, underWay := range []int{0, 3} {
		b.Run(fmt.Sprint("20000_commits_", underWay, "_under_way"), func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 1))
			parents := randomParents(random, 20_000, 200)
			q := openQuestion(graphOf(parents))
			for range 200 {
				q.Commits[random.IntN(len(parents))].Counts = []Counts{{1, 0}, {0, 1}}[random.IntN(2)]
			}
			for range underWay {
				q.Commits[random.IntN(len(parents))].UnderWay++
			}
			for b.Loop() {
				q.Graph = graphOf(parents)
				Weigh(q).Choose(func(int) bool { return true })
			}
		})
	}
}

func TestNeitherTrimmingNorAMemoChangesTheWeights(t *testing.T) {
	var memo Memo
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		q := &Question{Graph: graphOf(randomParents(random, 40, 15)), Commits: make([]Commit, 40), Unchanged: 1, Rates: Break}
		start := random.IntN(25)
		for i := range q.Commits[:start+10] {
			q.Commits[i].Counts = Counts{int32(random.IntN(3)), int32(random.IntN(2))}
			if i >= start && i < start+6 {
				q.Commits[i].Prior = 0.1
			}
		}
		want := Weigh(q).Weights
		q.Memo = &memo
		trimmed, offset := q.Trim()
		assert.Equal(t, "the offset", offset, start)
		assert.Equal(t, "the weights", Weigh(trimmed).Weights[:6], want[start:start+6])
	}
}
