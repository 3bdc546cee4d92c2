package sim

import (
	"fmt"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// This file has simple models of other merge queues, to compare ours with. Each of them tests a commit by running all
// tasks in turn, stops at the first failure, and believes it. They know no flakes.

// queueModel plays one round for the waiting changes, oldest first. It returns those that the round has decided.
type queueModel func(waiting []*ChangeOutcome) (decided []*ChangeOutcome)

func isBad(c *ChangeOutcome) bool { return len(c.breaks) > 0 }

// testTime returns how many rounds it takes to test some changes together.
type testTime func(changes []*ChangeOutcome) int

func testTimeIn(s *Scenario) testTime {
	file := s.Commits[0].File
	return func(changes []*ChangeOutcome) int {
		last := len(file.Tasks) - 1
		for _, c := range changes {
			for _, name := range c.breaks {
				last = min(last, file.Task(name).Index)
			}
		}
		return last/len(s.Machines) + 1
	}
}

// speculative tests each change on top of those ahead of it, for as many changes at once as there are machines for.
// A failure throws away the results behind it. With a depth of 1 it tests one change at a time.
func speculative(depth int, rounds testTime) queueModel {
	elapsed := 0
	return func(waiting []*ChangeOutcome) []*ChangeOutcome {
		elapsed++
		if elapsed < rounds(waiting[:1]) {
			return nil
		}
		elapsed = 0
		tested := waiting[:min(depth, len(waiting))]
		if i := slices.IndexFunc(tested, isBad); i >= 0 {
			return tested[:i+1]
		}
		return tested
	}
}

// halvedBatches tests all waiting changes together. After a failure it tests each half of them in turn.
func halvedBatches(rounds testTime) queueModel {
	var batches [][]*ChangeOutcome
	elapsed := 0
	return func(waiting []*ChangeOutcome) []*ChangeOutcome {
		if len(batches) == 0 {
			batches = append(batches, slices.Clone(waiting))
		}
		elapsed++
		if elapsed < rounds(batches[0]) {
			return nil
		}
		batch := batches[0]
		batches, elapsed = batches[1:], 0
		if len(batch) == 1 || !slices.ContainsFunc(batch, isBad) {
			return batch
		}
		batches = slices.Insert(batches, 0, batch[:len(batch)/2], batch[len(batch)/2:])
		return nil
	}
}

// play runs a scenario's changes through a model, and goes on after the last round until none is left.
func (model queueModel) play(s *Scenario) (all []*ChangeOutcome) {
	var waiting []*ChangeOutcome
	for round := 1; round <= len(s.Rounds) || len(waiting) > 0; round++ {
		if round <= len(s.Rounds) {
			for _, c := range s.Rounds[round-1].Changes {
				outcome := &ChangeOutcome{ID: c.ID, State: mergequeue.Waiting, EnqueuedRound: round, breaks: c.Breaks}
				all, waiting = append(all, outcome), append(waiting, outcome)
			}
		}
		if len(waiting) == 0 {
			continue
		}
		for _, c := range model(waiting) {
			c.State, c.EndedRound = mergequeue.Landed, round
			if isBad(c) {
				c.State = mergequeue.Rejected
			}
		}
		waiting = slices.DeleteFunc(waiting, func(c *ChangeOutcome) bool { return c.EndedRound > 0 })
	}
	return all
}

// BenchmarkMergeQueues gives the figures of docs/merge-queue-rules.md. The metric of interest is a good change's
// mean wait in rounds. Run it with -benchtime 1x.
func BenchmarkMergeQueues(b *testing.B) {
	const tasks = 12
	for _, machines := range []int{4, 12, 48} {
		ours := func(s *Scenario) []*ChangeOutcome { return assert.Must(Replay(s, false)).Changes }
		for _, queue := range []struct {
			name      string
			flakeRate float64
			play      func(*Scenario) []*ChangeOutcome
		}{
			{"one_at_a_time", 0, func(s *Scenario) []*ChangeOutcome { return speculative(1, testTimeIn(s)).play(s) }},
			{"speculative", 0, func(s *Scenario) []*ChangeOutcome { return speculative(max(1, machines/tasks), testTimeIn(s)).play(s) }},
			{"batches_halved", 0, func(s *Scenario) []*ChangeOutcome { return halvedBatches(testTimeIn(s)).play(s) }},
			{"ours", 0, ours},
			{"ours_with_flakes", 0.2, ours},
		} {
			b.Run(fmt.Sprintf("machines=%d/%s", machines, queue.name), func(b *testing.B) {
				var scenarios []*Scenario
				for seed := 1; seed <= 3; seed++ {
					scenarios = append(scenarios, sampleQueueWeek(b, seed, machines, queue.flakeRate))
				}
				var tally queueTally
				for b.Loop() {
					tally = queueTally{}
					for _, s := range scenarios {
						tally.add(queue.play(s))
					}
				}
				b.ReportMetric(tally.meanWait(), "rounds/change")
				b.ReportMetric(float64(tally.good-tally.goodLanded), "good-lost")
				b.ReportMetric(float64(tally.badLanded), "bad-landed")
			})
		}
	}
}
