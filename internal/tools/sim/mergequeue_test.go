package sim

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/samples"
	"github.com/scheduler/scheduler/types"
)

// queueScenario returns the text of a scenario with the tasks a and b, the branches main and next, and some rounds.
func queueScenario(rounds ...string) []byte {
	return fmt.Appendf(nil, `{"now": "2025-01-15T12:00:00Z", "culprit_search": true, "machines": [{"id": "m1"}, {"id": "m2"}],
		"commits": [{"id": "c0", "time": "2025-01-15T11:00:00Z"}],
		"tasks_json": {"tasks": {"a": {"command": ["true"]}, "b": {"command": ["true"]}}},
		"rounds": [{"new_commits": ["c0"], "branches": {"main": "c0", "next": "c0"}},
		%s]}`, strings.Join(rounds, ","))
}

func TestChangesLandOnTheirBranchesOrAreRejected(t *testing.T) {
	quiet := strings.Repeat("{},", 19) + "{}"
	s := mustParse(t, queueScenario(
		`{"enqueue": [{"id": "p1", "branch": "main", "breaks": []}]}`,
		`{"enqueue": [{"id": "p2", "branch": "next", "breaks": ["b"]}, {"id": "p3", "branch": "next"}]}`, quiet,
		`{"enqueue": [{"id": "p4"}], "machines": []}`,
	))
	outcome := mustReplay(t, s)
	want := []*ChangeOutcome{
		{ID: "p1", State: mergequeue.Landed, EnqueuedRound: 2},
		{ID: "p2", State: mergequeue.Rejected, EnqueuedRound: 3},
		{ID: "p3", State: mergequeue.Landed, EnqueuedRound: 3},
		{ID: "p4", State: mergequeue.Waiting, EnqueuedRound: 24},
	}
	unexported := cmpopts.IgnoreUnexported(ChangeOutcome{})
	if diff := cmp.Diff(want, outcome.Changes, unexported, cmpopts.IgnoreFields(ChangeOutcome{}, "EndedRound", "Reason")); diff != "" {
		t.Errorf("changes (-want +got):\n%s", diff)
	}
	var text bytes.Buffer
	if err := outcome.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{`change "p1": queued in round 2, landed in round 2`, "it breaks b", `change "p4": queued in round 24, waiting` + "\n"} {
		if !strings.Contains(text.String(), line) {
			t.Errorf("the text lacks %q:\n%s", line, &text)
		}
	}
	if len(outcome.Announced) > 0 || outcome.Jobs["b@p1.1"] != types.JobSuccess {
		t.Errorf("culprits %v and jobs %v, want no culprit, and a pass where p1 has landed", outcome.Announced, outcome.Jobs)
	}
	if !cmp.Equal(outcome, mustReplay(t, s), unexported) {
		t.Error("a second replay has another outcome")
	}
}

func TestBadChangesOfAScenarioAreRefused(t *testing.T) {
	for changes, want := range map[string]string{
		`{"branch": "main"}`:              "scenario.json:5: a change needs an id of its own",
		`{"id": "p"}, {"id": "p"}`:        "a change needs an id of its own",
		`{"id": "p", "branch": "other"}`:  `the change "p" is for the branch "other"`,
		`{"id": "p", "breaks": ["nope"]}`: `the change "p" breaks the task "nope", which no commit has`,
	} {
		if _, err := Parse("scenario.json", queueScenario(`{"enqueue": [`+changes+`]}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", changes, err, want)
		}
	}
}

// queueWeek makes a scenario from a seed. flakeRate applies to three of its tasks.
type queueWeek func(t testing.TB, seed, machines int, flakeRate float64) *Scenario

// madeUpQueueWeek has 12 tasks and rounds of 15 minutes. For ten hours on each of five days, 1.5 changes arrive
// in a round on average, and one in twenty breaks a task. A quiet day follows.
func madeUpQueueWeek(_ testing.TB, seed, machines int, flakeRate float64) *Scenario {
	const roundsPerDay = 96
	var tasks []*spec.Task
	for i := range 12 {
		tasks = append(tasks, &spec.Task{Name: types.TaskName(fmt.Sprint("t", i))})
	}
	s := &Scenario{
		Start: time.Unix(1.7e9, 0), Decay: planner.DefaultDecay, Window: 4 * 24 * time.Hour, Search: true, Rounds: make([]Round, 6*roundsPerDay),
		Seed: uint64(seed), FlakeRates: map[types.TaskName]float64{"t0": flakeRate, "t1": flakeRate, "t2": flakeRate},
	}
	s.Commits = []Commit{{ID: "c0", Time: s.Start, File: assert.Must(spec.Link(tasks, nil))}}
	s.Rounds[0] = Round{NewCommits: []types.CommitID{"c0"}, Branches: map[string]types.CommitID{"main": "c0"}}
	for i := range machines {
		s.Machines = append(s.Machines, types.Machine{ID: types.MachineID(fmt.Sprint("m", i))})
	}
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	for i := range s.Rounds {
		s.Rounds[i].Advance = 15 * time.Minute
		if i >= 5*roundsPerDay || i%roundsPerDay < 32 || i%roundsPerDay >= 72 {
			continue
		}
		for author := range 10 {
			if random.Float64() >= 0.15 {
				continue
			}
			change := Change{ID: fmt.Sprintf("p%d-%d", i, author), Branch: "main"}
			if random.Float64() < 0.05 {
				change.Breaks = []types.TaskName{tasks[random.IntN(len(tasks))].Name}
			}
			s.Rounds[i].Changes = append(s.Rounds[i].Changes, change)
		}
	}
	return s
}

// sampleQueueWeek is the same kind of week from the generator in the samples folder.
func sampleQueueWeek(t testing.TB, seed, machines int, flakeRate float64) *Scenario {
	t.Helper()
	data, err := exec.CommandContext(t.Context(), "python3", samples.Path(t, "make-scenario"), "queue", fmt.Sprint(seed), fmt.Sprint(machines), fmt.Sprint(flakeRate)).Output()
	if err != nil {
		t.Fatal(err)
	}
	return assert.Must(Parse("scenario.json", data))
}

// queueTally sums up what has become of the changes of some scenarios.
type queueTally struct {
	good, goodLanded, badLanded, undecided int
	// waited is the sum of the good changes' rounds, counting the one in which each passed.
	waited int
}

func (q *queueTally) add(changes []*ChangeOutcome) {
	for _, c := range changes {
		isGood, landed := len(c.breaks) == 0, c.State == mergequeue.Landed
		if isGood {
			q.good++
		}
		switch {
		case c.State == mergequeue.Waiting:
			q.undecided++
		case landed && isGood:
			q.goodLanded++
			q.waited += c.EndedRound - c.EnqueuedRound + 1
		case landed:
			q.badLanded++
		}
	}
}

func (q *queueTally) meanWait() float64 { return float64(q.waited) / float64(q.goodLanded) }

func checkQueueTargets(t *testing.T, week queueWeek, seeds int) {
	for _, target := range []struct {
		machines       int
		flakeRate      float64
		mostWait       float64
		leastGoodShare float64
	}{{4, 0, 10, 1}, {12, 0, 1.9, 1}, {48, 0, 1.35, 1}, {12, 0.2, math.Inf(1), 0.99}} {
		var tally queueTally
		for seed := 1; seed <= seeds; seed++ {
			outcome := assert.Must(Replay(week(t, seed, target.machines, target.flakeRate), false))
			tally.add(outcome.Changes)
			if target.flakeRate == 0 && len(outcome.Announced)+len(outcome.Flakes) > 0 {
				t.Errorf("%+v: the target has the culprits %v and the flakes %v", target, outcome.Announced, outcome.Flakes)
			}
		}
		t.Logf("%+v: %+v, mean wait %.2f", target, tally, tally.meanWait())
		if tally.badLanded+tally.undecided > 0 || float64(tally.goodLanded) < target.leastGoodShare*float64(tally.good) || tally.meanWait() > target.mostWait {
			t.Errorf("%+v: got %+v and a mean wait of %.2f", target, tally, tally.meanWait())
		}
	}
}

func TestGoodChangesLandSoonAndBadOnesNever(t *testing.T) { checkQueueTargets(t, madeUpQueueWeek, 1) }

func TestTheSampleWeeksOfAMergeQueue(t *testing.T) {
	if testing.Short() {
		t.Skip("it replays twelve weeks")
	}
	checkQueueTargets(t, sampleQueueWeek, 3)
}
