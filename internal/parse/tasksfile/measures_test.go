package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

const beforeMeasures = "tasks:\n  a:\n    command: x\n    measures:\n      "

func TestMeasures(t *testing.T) {
	result := mustParse(t, "tasks.yaml", beforeMeasures+"took: {from: time}\n      size: {from: 'is (\\d+)', min_change: 0.5%}")
	assert.Equal(t, "the measures", result.File.Task("a").Measures, []spec.Measure{
		{Name: "size", From: `is (\d+)`, MinChange: 0.005}, {Name: "took", From: "time", MinChange: 0.05},
	})
}

func TestMistakesInMeasuresNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"a: time":                                `5: the measure "a" must say where its number comes from`,
		"a: {min_change: 5%}":                    `5: the measure "a" must say where its number comes from`,
		"a: {from: secs}":                        "5: from must be time, memory, or a regular expression with the number in its first group",
		"a: {from: '(x'}":                        "5: from is not time, memory or a regular expression",
		"a: {from: time,\n       min_change: 5}": "6: min_change must be a percentage",
		"a: {from: time, min_change: 0%}":        "5: min_change must be a percentage",
		"a: {from: time, min_change: NaN%}":      "5: min_change must be a percentage",
		"a: {from: time, minchange: 5%}":         `5: unknown key "minchange"`,
		"a b: {from: time}":                      `5: the name "a b" of a measure must have`,
	} {
		_, err := Parse("tasks.yaml", []byte(beforeMeasures+text), "p")
		if !strings.Contains(fmt.Sprint(err), "tasks.yaml:"+want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}
