package sim

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/internal/testing/slow"
	"github.com/scheduler/scheduler/types"
)

// week is a scenario with a linear history, and the breaks that were planted in it.
type week struct {
	*Scenario
	Planted []planted `json:"planted"`
}

// planted is a break: a task fails from one commit on, until another fixes it.
type planted struct {
	Name    types.TaskName `json:"name"`
	Commit  types.CommitID `json:"commit"`
	FixedBy types.CommitID `json:"fixed_by"`
}

func commitID(i int) types.CommitID { return types.CommitID(fmt.Sprint("c", i)) }

func numberOf(id types.CommitID) (i int) {
	_, _ = fmt.Sscanf(string(id), "c%d", &i)
	return i
}

// madeUpWeek has 200 commits in 600 rounds of ten minutes. About every 25 commits,
// one of the tasks breaks for 15 commits. Any run also fails with the given chance.
func madeUpWeek(t testing.TB, seed uint64, tasks, machines int, chance float64) week {
	const commits, rounds = 200, 600
	random := rand.New(rand.NewPCG(seed, 1))
	var specs []*spec.Task
	for i := range tasks {
		specs = append(specs, &spec.Task{Name: types.TaskName(fmt.Sprint("t", i))})
	}
	file, err := spec.Link(specs, nil)
	if err != nil {
		t.Fatal(err)
	}
	w := week{Scenario: &Scenario{
		Start: time.Unix(1.7e9, 0), Decay: planner.DefaultDecay, Window: 7 * 24 * time.Hour, Search: true,
		Results: Results{}, Rounds: make([]Round, rounds),
	}}
	for i := range machines {
		w.Machines = append(w.Machines, types.Machine{ID: types.MachineID(fmt.Sprint("m", i))})
	}
	for i := range commits {
		round := &w.Rounds[i*5/2]
		c := Commit{ID: commitID(i), Time: w.Start.Add(time.Duration(i*5/2) * 10 * time.Minute), File: file}
		if i > 0 {
			c.Parents = []types.CommitID{commitID(i - 1)}
		}
		w.Commits = append(w.Commits, c)
		round.NewCommits = []types.CommitID{c.ID}
		round.Branches = map[string]types.CommitID{"main": c.ID}
	}
	for first := 5; first < commits-25; first += 25 {
		at, name := first+random.IntN(8), file.Tasks[random.IntN(tasks)].Name
		w.Planted = append(w.Planted, planted{name, commitID(at), commitID(at + 15)})
		for i := at; i < at+15; i++ {
			w.Results[fmt.Sprintf("%s@c%d", name, i)] = types.TaskFailure
		}
	}
	var keys []string
	for i := range commits * tasks {
		keys = append(keys, fmt.Sprintf("t%d@c%d", i%tasks, i/tasks))
	}
	for i := range w.Rounds {
		w.Rounds[i].Advance, w.Rounds[i].Results = 10*time.Minute, Results{}
		for _, key := range keys[:min(commits, i*2/5+2)*tasks] {
			if random.Float64() < chance {
				w.Rounds[i].Results[key] = types.TaskFailure
			}
		}
	}
	return w
}

// generatedWeek returns a week from the scenario generator of the samples.
func generatedWeek(t *testing.T, kind string, seed int) week {
	generator := samples.Path(t, "make-scenario")
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the scenario generator needs python3")
	}
	data, err := exec.Command("python3", generator, kind, fmt.Sprint(seed)).Output()
	if err != nil {
		t.Fatal(err)
	}
	var w week
	if err := json.Unmarshal(data, &struct {
		Planted *[]planted `json:"planted"`
	}{&w.Planted}); err != nil {
		t.Fatal(err)
	}
	w.Scenario, err = Parse(kind+".json", data)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// isolation returns, for each break that some run met, the rounds from its first failure
// until both the culprit and its parent had a result. It is -1 if they never both did.
func (w week) isolation(o *Outcome) (delays []int) {
	for _, b := range w.Planted {
		seen, first := -1, map[int]int{}
		for round, tasks := range o.Rounds {
			for _, task := range tasks {
				i := numberOf(task.Commit)
				if _, ran := first[i]; task.Name == b.Name && !ran {
					first[i] = round
					if seen < 0 && i >= numberOf(b.Commit) && i < numberOf(b.FixedBy) {
						seen = round
					}
				}
			}
		}
		culprit, hasCulprit := first[numberOf(b.Commit)]
		parent, hasParent := first[numberOf(b.Commit)-1]
		switch {
		case seen < 0:
		case hasCulprit && hasParent:
			delays = append(delays, max(culprit, parent)-seen)
		default:
			delays = append(delays, -1)
		}
	}
	return delays
}

// coverWait sums, over all tasks and commits, the rounds until a blamelist first held the commit.
func (w week) coverWait(o *Outcome) (total int) {
	arrived, covered := map[types.CommitID]int{}, map[string]bool{}
	for round, tasks := range o.Rounds {
		for _, id := range w.Rounds[round].NewCommits {
			arrived[id] = round
		}
		for _, task := range tasks {
			for _, id := range task.Blamelist {
				if key := string(task.Name) + "@" + string(id); !covered[key] {
					covered[key] = true
					total += round - arrived[id]
				}
			}
		}
	}
	for id := range arrived {
		for _, task := range w.Commits[0].File.Tasks {
			if !covered[string(task.Name)+"@"+string(id)] {
				total += len(o.Rounds) - arrived[id]
			}
		}
	}
	return total
}

func TestSearchIsQuickAndCheapUnderOverload(t *testing.T) {
	slow.Test(t)
	for name, makeWeek := range map[string]func(*testing.T, int) week{
		"generated": func(t *testing.T, seed int) week { return generatedWeek(t, "overload", seed) },
		"made up":   func(t *testing.T, seed int) week { return madeUpWeek(t, uint64(seed), 16, 2, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			var delays []int
			var waitWith, waitWithout int
			for seed := 1; seed <= 10; seed++ {
				w := makeWeek(t, seed)
				outcome := mustReplay(t, w.Scenario)
				delays = append(delays, w.isolation(outcome)...)
				waitWith += w.coverWait(outcome)
				w.Search = false
				waitWithout += w.coverWait(mustReplay(t, w.Scenario))
			}
			slices.Sort(delays)
			median, ninetieth := delays[len(delays)/2], delays[len(delays)*9/10]
			growth := float64(waitWith)/float64(waitWithout) - 1
			t.Logf("%d breaks seen; rounds to isolate: median %d, 90th percentile %d, most %d; wait for cover %+.1f%%",
				len(delays), median, ninetieth, delays[len(delays)-1], 100*growth)
			if delays[0] < 0 || median > 4 || ninetieth > 10 || growth > 0.4 {
				t.Errorf("want every break isolated, within 4 and 10 rounds, for at most +40%%; delays: %v", delays)
			}
		})
	}
}

func TestFewCulpritsAreWrongWhenOneRunInFiveFailsByChance(t *testing.T) {
	for _, machines := range []int{2, 4} {
		var right, wrong, breaks int
		for seed := range uint64(15) {
			w := madeUpWeek(t, seed, 4, machines, 0.2)
			breaks += len(w.Planted)
			for _, c := range mustReplay(t, w.Scenario).Culprits {
				isNamed := func(b planted) bool { return b.Name == c.Task && slices.Contains(c.Commits, b.Commit) }
				if slices.ContainsFunc(w.Planted, isNamed) {
					right++
				} else {
					wrong++
				}
			}
		}
		t.Logf("%d machines: %d breaks, %d culprits right, %d wrong", machines, breaks, right, wrong)
		if wrong*50 > right+wrong || right*10 < breaks*9 {
			t.Errorf("with %d machines, want nine breaks in ten found and at most one culprit in 50 wrong", machines)
		}
	}
}

// A short history gives few chances to notice that a task flakes at all.
func TestFewCulpritsAreWrongInAShortHistory(t *testing.T) {
	const commits, rounds, seeds = 16, 60, 1000
	var right, wrong int
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 5))
		file, err := spec.Link([]*spec.Task{{Name: "t"}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		s := &Scenario{Start: time.Unix(1.7e9, 0), Decay: 1, Window: time.Hour, Search: true, Machines: []types.Machine{{}}, Rounds: make([]Round, rounds)}
		culprit := 1 + random.IntN(commits-1)
		for i := range commits {
			s.Commits = append(s.Commits, Commit{ID: commitID(i), Parents: []types.CommitID{commitID(i - 1)}, Time: s.Start, File: file})
			s.Rounds[0].NewCommits = append(s.Rounds[0].NewCommits, commitID(i))
		}
		s.Rounds[0].Branches = map[string]types.CommitID{"main": commitID(commits - 1)}
		for round := range s.Rounds {
			s.Rounds[round].Results = Results{}
			for i := range commits {
				if i >= culprit || random.Float64() < 0.2 {
					s.Rounds[round].Results["t@"+string(commitID(i))] = types.TaskFailure
				}
			}
		}
		for _, c := range mustReplay(t, s).Culprits {
			if slices.Contains(c.Commits, commitID(culprit)) {
				right++
			} else {
				wrong++
			}
		}
	}
	t.Logf("%d breaks, %d culprits right, %d wrong", seeds, right, wrong)
	if wrong*50 > right+wrong || right*10 < seeds*9 {
		t.Error("want nine breaks in ten found and at most one culprit in 50 wrong")
	}
}
