package web

import (
	"fmt"
	"math"
	"slices"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

// These are the edges of the area in which a chart has its dots, in pixels. The labels lie outside it.
const (
	chartLeft, chartRight = 100, 880
	chartTop, chartBottom = 26, 186
)

// machineColors are the classes that tell the machines of a chart apart.
var machineColors = []string{"run", "stop", "mishap", "pass", "flaky"}

// measureChart has a dot for each number of a measure, by commit, oldest first.
type measureChart struct {
	Left, Right, Top, Bottom int
	// Oldest and Newest are the commits at its ends.
	Oldest, Newest string
	Scale          []chartLabel
	Dots           []chartDot
	Steps          []chartStep
	// Machines is the legend. It is empty if one machine has made all runs.
	Machines []chartMachine
}

type chartLabel struct {
	Y    int
	Text string
}

type chartDot struct {
	*pb.MeasurePoint
	X, Y         int
	Class, Title string
}

// chartStep is a line just before the first commit that has the new level.
type chartStep struct {
	X    int
	Text string
}

type chartMachine struct{ Name, Class string }

// chartOf returns a chart without dots if the measure has no points.
func chartOf(m *pb.Measure) measureChart {
	chart := measureChart{Left: chartLeft, Right: chartRight, Top: chartTop, Bottom: chartBottom}
	if len(m.Points) == 0 {
		return chart
	}
	chart.Oldest, chart.Newest = m.Points[0].Commit, m.Points[len(m.Points)-1].Commit
	columns, low, high := map[string]int{}, math.Inf(1), math.Inf(-1)
	for _, p := range m.Points {
		if _, known := columns[p.Commit]; !known {
			columns[p.Commit] = len(columns)
		}
		low, high = min(low, p.Value), max(high, p.Value)
	}
	xOf := func(column float64) int { return chartLeft + int(column*(chartRight-chartLeft)/float64(len(columns))) }
	yOf := chart.setScale(m, low, high)
	for _, p := range m.Points {
		title := fmt.Sprintf("%s: %s on %s", shortHash(p.Commit), format.Measured(m.From, p.Value), p.Machine)
		chart.Dots = append(chart.Dots, chartDot{p, xOf(float64(columns[p.Commit]) + 0.5), yOf(p.Value), chart.classOf(p.Machine), title})
	}
	for _, step := range m.Steps {
		commit := step.Commits[len(step.Commits)-1].Id
		if column, shown := columns[commit]; shown {
			chart.Steps = append(chart.Steps, chartStep{xOf(float64(column)), map[string]string{"rose": "▲ ", "fell": "▼ "}[step.Change] + shortHash(commit)})
		}
	}
	if len(chart.Machines) == 1 {
		chart.Machines = nil
	}
	return chart
}

// setScale labels the vertical axis, and returns the function that places a value on it. The axis spans at least
// twice the smallest change that matters, so that mere noise does not fill it.
func (c *measureChart) setScale(m *pb.Measure, low, high float64) (yOf func(float64) int) {
	// Halves are used because the difference of two floats can overflow.
	middle := low/2 + high/2
	reach := max(high/2-low/2, min(m.MinChange, 1)*math.Abs(middle))
	yOf = func(value float64) int {
		if reach == 0 {
			return (chartTop + chartBottom) / 2
		}
		return (chartTop+chartBottom)/2 - int(math.Round((value-middle)/reach*(chartBottom-chartTop)/2))
	}
	for _, value := range slices.Compact([]float64{middle - reach, middle, middle + reach}) {
		if !math.IsInf(value, 0) {
			c.Scale = append(c.Scale, chartLabel{yOf(value), format.Measured(m.From, value)})
		}
	}
	return yOf
}

// classOf returns a machine's colour, and adds it to the legend. The machines that come after the colours have run out share grey.
func (c *measureChart) classOf(machine string) string {
	if i := slices.IndexFunc(c.Machines, func(m chartMachine) bool { return m.Name == machine }); i >= 0 {
		return c.Machines[i].Class
	}
	if len(c.Machines) < len(machineColors) {
		c.Machines = append(c.Machines, chartMachine{machine, machineColors[len(c.Machines)]})
	} else if len(c.Machines) == len(machineColors) {
		c.Machines = append(c.Machines, chartMachine{"other machines", "wait"})
	}
	return c.Machines[len(c.Machines)-1].Class
}
