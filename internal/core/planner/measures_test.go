package planner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner/measure"
	"github.com/scheduler/scheduler/types"
)

const measuredTask = `tasks: {build: {command: x}, bench: {command: x, dependencies: [build], measures: {speed: {from: time}}}}`

// measuring plays a history in which the task "bench" reports a number.
type measuring struct {
	*fixture
	settings Settings
	free     []types.Machine
	value    func(*types.Task) float64
	all      []*types.Task
}

func newMeasuring(t *testing.T, machineCount int, value func(*types.Task) float64) *measuring {
	settings := serveRules
	settings.Measures = true
	m := &measuring{fixture: newFixture(t, settings, measuredTask), settings: settings, free: machines(machineCount), value: value}
	m.SetMachines("p", m.free)
	return m
}

func (m *measuring) end(tasks ...*types.Task) {
	for _, t := range tasks {
		report := Report{TaskResult: passed, Measurements: slices.Clone(t.Measurements)}
		report.Machine = t.Machine
		for i := range report.Measurements {
			report.Measurements[i].Value, report.Measurements[i].Known = m.value(t), true
		}
		m.Update(m.now, t.ID, report)
		m.all = append(m.all, t)
	}
}

// rebuilt returns a planner that knows only the history and the records.
func (m *measuring) rebuilt() *fixture {
	other, settings := *m.fixture, m.settings
	settings.NewID = func() types.TaskID { return types.TaskID(fmt.Sprint("other", rand.Int())) }
	other.Planner = New(settings)
	other.publish()
	other.SetMachines("p", m.free)
	var records Records
	for _, t := range slices.Backward(m.all) {
		records.Tasks = append(records.Tasks, new(*t))
	}
	other.Restore(m.now, records)
	return &other
}

func describeStarts(tasks []*types.Task) (all []string) {
	for _, t := range tasks {
		all = append(all, fmt.Sprint(t.Name, t.Commit, t.Purpose, t.Machine))
	}
	return all
}

// work runs rounds until nothing is left. It checks each round of a search against a rebuilt planner.
func (m *measuring) work() {
	for {
		var want []string
		searches := slices.ContainsFunc(m.Measures(), func(r measure.Report) bool { return r.State == measure.Searching })
		if searches {
			other := m.rebuilt()
			expect(m.t, "the measures after a restart", other.Measures(), m.Measures())
			want = describeStarts(other.begin(m.free))
		}
		tasks := m.begin(m.free)
		if searches {
			expect(m.t, "the round after a restart", describeStarts(tasks), want)
		}
		if len(tasks) == 0 {
			return
		}
		m.end(tasks...)
	}
}

// grow pushes commits, a few at a time, and works after each push.
func (m *measuring) grow(pushes, commits int) {
	for range pushes {
		m.push(commits, time.Minute)
		m.work()
	}
}

func (m *measuring) searchRuns() []*types.Task {
	return slices.DeleteFunc(slices.Clone(m.all), func(t *types.Task) bool { return t.Purpose != types.PurposeMeasure })
}

func (m *measuring) steps() (all []string) {
	for _, step := range m.Steps() {
		all = append(all, fmt.Sprint(step.Commits, step.After > step.Before))
	}
	return all
}

// doublesAt returns a number without noise that doubles at a commit.
func doublesAt(commit int) func(*types.Task) float64 {
	return func(t *types.Task) float64 { return float64(1 + min(1, number(t)/commit)) }
}

func TestStepsAreFoundOnMachinesOfDifferentSpeed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	m := newMeasuring(t, 3, func(t *types.Task) float64 {
		speed := map[types.MachineID]float64{"m0": 1, "m1": 1.4, "m2": 2}[t.Machine[:2]]
		return speed * []float64{10, 12, 9}[min(2, number(t)/14)] * (1 + 0.02*random.NormFloat64())
	})
	m.grow(4, 3)
	expect(t, "the runs of a search while only the machines differ", len(m.searchRuns()), 0)
	m.grow(9, 3)
	expect(t, "the steps", m.steps(), []string{"[c14] true", "[c28] false"})
	runs := m.searchRuns()
	expect(t, fmt.Sprint(len(runs), " runs are few"), len(runs) < 50, true)
	for _, run := range runs {
		expect(t, "the machine", run.Machine, runs[0].Machine)
		expect(t, "nothing is reused", run.Rechecks, true)
	}
	expect(t, "the steps after a restart", m.rebuilt().Steps(), m.Steps())
}

func TestAMachineThatSlowsDownNamesNobody(t *testing.T) {
	random, speed := rand.New(rand.NewPCG(1, 2)), 1.0
	m := newMeasuring(t, 1, func(*types.Task) float64 { return speed * (1 + 0.02*random.NormFloat64()) })
	m.grow(15, 1)
	speed = 1.5
	m.grow(15, 1)
	expect(t, "the steps", m.steps(), nil)
	expect(t, "the state", m.Measures()[0].State, measure.Steady)
	expect(t, fmt.Sprint(len(m.searchRuns()), " runs have looked"), len(m.searchRuns()) > 0 && len(m.searchRuns()) < 50, true)
}

func TestASearchForAStepGetsOnlyAWhollyIdleMachineAndKeepsIt(t *testing.T) {
	m := newMeasuring(t, 1, doublesAt(8))
	m.free[0].Capacity.Slots = 4
	m.push(12, time.Minute)
	for len(m.all) < 24 {
		tasks := m.begin(m.free)
		m.end(tasks...)
		expect(t, "the runs of a search while other work waits", len(m.searchRuns()), 0)
	}
	expect(t, "there is work", m.HasWork("p"), true)
	partlyUsed := slices.Clone(m.free)
	partlyUsed[0].Used.Slots = 1
	expect(t, "the runs beside another task", len(m.begin(partlyUsed)), 0)
	m.SetPaused("p", true)
	expect(t, "the runs in a paused pool", len(m.begin(m.free)), 0)
	m.SetPaused("p", false)

	first := m.begin(m.free)
	expect(t, "the runs on an idle machine", len(first), 1)
	m.push(1, time.Minute)
	expect(t, "the tasks beside the search's run", len(m.begin(partlyUsed)), 0)
	m.end(first...)
	m.work()
	expect(t, "the steps", m.steps(), []string{"[c8] true"})
}

func TestASearchForAStepWaitsForItsMachineUnlessThatIsGone(t *testing.T) {
	m := newMeasuring(t, 1, doublesAt(8))
	m.push(12, time.Minute)
	for len(m.searchRuns()) < 2 {
		m.end(m.begin(m.free)...)
	}
	both := machines(2)
	m.SetMachines("p", both)
	expect(t, "the runs on another machine", len(m.begin(both[1:])), 0)
	m.free = both[1:]
	m.SetMachines("p", m.free)
	m.work()
	expect(t, "the steps", m.steps(), []string{"[c8] true"})
	expect(t, "the machine", m.Steps()[0].Machine, both[1].ID)
}

func TestASearchForAStepStopsAtItsBudget(t *testing.T) {
	m := newMeasuring(t, 1, doublesAt(8))
	m.push(12, time.Minute)
	// Each run of the search ends on a machine of its own, so that nothing can be compared.
	for tasks := m.begin(m.free); len(tasks) > 0 && len(m.all) < 200; tasks = m.begin(m.free) {
		if tasks[0].Purpose == types.PurposeMeasure {
			tasks[0].Machine = types.MachineID(tasks[0].ID)
		}
		m.end(tasks...)
	}
	expect(t, "the runs", len(m.searchRuns()), measure.Budget)
	expect(t, "the state", m.Measures()[0].State, measure.Unconfirmed)
	expect(t, "the steps", m.steps(), nil)
}
