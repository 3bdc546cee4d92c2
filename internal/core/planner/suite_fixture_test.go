package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// suiteFixture is a fixture whose task "test" runs simulated tests, and reports on them.
type suiteFixture struct {
	*fixture
	settings Settings
	// tests holds the behaviour of each test.
	tests map[types.TestName]behaviour
	// spoil, if set, can change a report after the tests have run.
	spoil func(*types.Task, *Report)
	// shardOf says which shard runs a test at a commit.
	shardOf func(name types.TestName, commit int) int
	// attempts holds every attempt so far, and results their test results, as a store would.
	attempts []*types.Task
	results  map[types.Fingerprint]*testresult.Set
	culprits KnownCulprits
}

// behaviour returns a test's status in an attempt.
type behaviour func(*types.Task) testresult.Status

func passes(*types.Task) testresult.Status { return testresult.Passed }

// byCommit returns a behaviour with one character for each of c1, c2 and so on: "." passes,
// "F" fails, "s" is skipped and " " is absent. The last character holds for all later commits.
func byCommit(pattern string) behaviour {
	return func(t *types.Task) testresult.Status {
		statuses := map[byte]testresult.Status{'.': testresult.Passed, 'F': testresult.Failed, 's': testresult.Skipped}
		return statuses[pattern[min(number(t), len(pattern))-1]]
	}
}

func failsFrom(commit int) behaviour { return byCommit(strings.Repeat(".", commit-1) + "F") }

// failsWhen returns a behaviour that passes unless a condition holds.
func failsWhen(fails func(*types.Task) bool) behaviour {
	return func(t *types.Task) testresult.Status {
		if fails(t) {
			return testresult.Failed
		}
		return testresult.Passed
	}
}

// newSuite returns a fixture with the test "Steady", which always passes, and some more. The
// function change, which may be nil, adjusts the definition of each task.
func newSuite(t *testing.T, settings Settings, shards int, change func(*spec.Task), tests map[types.TestName]behaviour) *suiteFixture {
	settings.NewID = counter()
	settings.RememberCulprits = true
	s := &suiteFixture{
		fixture: newFixture(t, settings, oneTask), settings: settings, tests: tests,
		results: map[types.Fingerprint]*testresult.Set{}, culprits: KnownCulprits{},
	}
	s.tests["Steady"] = passes
	s.defineSuite(shards, change)
	return s
}

func (s *suiteFixture) defineSuite(shards int, change func(*spec.Task)) {
	var tasks []*spec.Task
	for i := range max(shards, 1) {
		t := &spec.Task{Name: "test", Script: "x", Dimensions: types.Dimensions{"pool:p"}, Reports: []string{"report.xml"}, Rerun: &spec.Rerun{Script: "y"}}
		if shards > 0 {
			t.Name, t.Shard, t.Shards = types.TaskName(fmt.Sprintf("test[shard=%d]", i+1)), i+1, shards
		}
		if change != nil {
			change(t)
		}
		tasks = append(tasks, t)
	}
	s.file = assert.Must(spec.Link(tasks, nil))
}

func withoutRerun(t *spec.Task) { t.Rerun = nil }

// reportOf runs an attempt's tests.
func (s *suiteFixture) reportOf(t *types.Task) Report {
	definition := s.files[t.Commit].Task(t.Name)
	report := Report{TaskResult: passed, Tests: &types.TestSummary{Results: types.Fingerprint(t.ID)}}
	var ran []testresult.Test
	for _, name := range slices.Sorted(maps.Keys(s.tests)) {
		selected := slices.ContainsFunc(t.OnlyTests, func(only types.SelectedTest) bool { return only.Name == name })
		inShard := definition.Shards == 0 || s.shardOf(name, number(t)) == definition.Shard
		if !selected && (t.IsPartial() || !inShard) {
			continue
		}
		status := s.tests[name](t)
		if status != testresult.Absent {
			ran = append(ran, testresult.Test{Name: name, Status: status, Selector: string(name)})
		}
		if status == testresult.Failed {
			report.TaskResult = failed
		}
	}
	report.TestResults = testresult.SetOf(ran...)
	if !definition.HasReports() {
		report.Tests, report.TestResults = nil, nil
	}
	if s.spoil != nil {
		s.spoil(t, &report)
	}
	return report
}

// crash makes a report that of a command which has died without writing one.
func crash(report *Report) {
	*report = Report{TaskResult: failed, Tests: &types.TestSummary{Incomplete: true, Warnings: []string{"no report"}}}
}

// step runs one round on some machines to its end, and returns its attempts.
func (s *suiteFixture) step(machineCount int) []*types.Task {
	tasks := s.begin(machines(machineCount))
	for _, t := range tasks {
		report := s.reportOf(t)
		s.results[types.Fingerprint(t.ID)] = report.TestResults
		s.Update(s.now, t.ID, report)
	}
	s.attempts = append(s.attempts, tasks...)
	return tasks
}

// settle runs rounds until nothing is left, and returns their attempts.
func (s *suiteFixture) settle(machineCount int) (all []*types.Task) {
	s.t.Helper()
	for tasks := s.step(machineCount); len(tasks) > 0; tasks = s.step(machineCount) {
		all = append(all, tasks...)
		if len(all) > 1000 {
			s.t.Fatal("the work does not end:", describeRuns(all[len(all)-10:]))
		}
	}
	return all
}

// restart replaces the planner by one that is rebuilt from copies of the records.
func (s *suiteFixture) restart() {
	s.Culprits() // This brings the remembered culprits up to date.
	for series, culprits := range s.TakeChanges().Culprits {
		s.culprits[series] = culprits
	}
	s.Planner = New(s.settings)
	s.Restore(s.now, Records{Culprits: s.culprits})
	s.publish()
	for i, t := range s.attempts {
		clone := *t
		s.attempts[i] = &clone
	}
	s.Restore(s.now, Records{Tasks: s.attempts, TestResults: s.results})
}

// describeRuns returns a list such as "c3 c3[A B]", in which the second attempt is a partial run.
func describeRuns(tasks []*types.Task) string {
	var words []string
	for _, t := range tasks {
		word := string(t.Commit)
		if t.IsPartial() {
			var names []types.TestName
			for _, only := range t.OnlyTests {
				names = append(names, only.Name)
			}
			word += fmt.Sprint(names)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (s *suiteFixture) headlines() (lines []string) {
	for _, c := range s.Culprits() {
		lines = append(lines, c.Headline())
	}
	return lines
}

func (s *suiteFixture) expectHeadlines(want ...string) {
	s.t.Helper()
	expect(s.t, "culprits after "+describeRuns(s.attempts), s.headlines(), want)
}

func (s *suiteFixture) mute(tests ...string) {
	var mutes testresult.Mutes
	for _, test := range tests {
		mutes = append(mutes, testresult.Mute{Repo: testRepo, Task: "test", Test: test})
	}
	s.SetMutes(s.now, mutes)
}

func countWhole(tasks []*types.Task) int {
	return len(slices.DeleteFunc(slices.Clone(tasks), (*types.Task).IsPartial))
}
