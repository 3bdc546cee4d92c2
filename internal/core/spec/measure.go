package spec

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/scheduler/scheduler/types"
)

const (
	// DefaultMinChange is the smallest change of a number that matters, unless the user says otherwise.
	DefaultMinChange = 0.05
	// maxPatternBytes bounds a measure's regular expression, which every attempt's record holds.
	maxPatternBytes = 500
)

// Measure is a number that a task reports, and whose steps are traced to their commits.
type Measure struct {
	Name types.MeasureName   `json:"name"`
	From types.MeasureSource `json:"from"`
	// MinChange is the smallest change that matters, as a share of the level. It changes no result, so it is no part of the task's definition.
	MinChange float64 `json:"-"`
}

// ParseMeasureSource checks where a number is to come from. Its error is a sentence without a subject.
func ParseMeasureSource(text string) (types.MeasureSource, error) {
	source := types.MeasureSource(text)
	if !source.IsPattern() {
		return source, nil
	}
	if len(text) > maxPatternBytes {
		return "", fmt.Errorf("is longer than the limit of %d bytes", maxPatternBytes)
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return "", fmt.Errorf("is not time, memory or a regular expression: %w", err)
	}
	if pattern.NumSubexp() == 0 {
		return "", errors.New(`must be time, memory, or a regular expression with the number in its first group, such as '([0-9.]+) ns/op'`)
	}
	return source, nil
}

// ParseMinChange reads a percentage, such as 5%, as a share. Its error is a sentence without a subject.
func ParseMinChange(text string) (float64, error) {
	const least, most = 0.001, 10_000
	number, isPercentage := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercentage && err == nil && percent >= least && percent <= most {
		return percent / 100, nil
	}
	return 0, fmt.Errorf("must be a percentage from %v%% to %v%%, such as 5%%", least, most)
}

// Measurements returns the numbers that an attempt of the task is to give, none of them known yet.
func (t *Task) Measurements() (all []types.Measurement) {
	for _, m := range t.Measures {
		all = append(all, types.Measurement{Name: m.Name, From: m.From})
	}
	return all
}

// ValueIn returns the measure's number in an attempt, and reports whether the attempt has given one.
func (m Measure) ValueIn(attempt *types.Task) (float64, bool) {
	found := m.In(attempt)
	return found.Value, found.Known && attempt.Status == types.TaskSuccess
}

// In returns an attempt's entry for the measure. It is the zero value if the attempt had another measure of that name, or none.
func (m Measure) In(attempt *types.Task) types.Measurement {
	for _, found := range attempt.Measurements {
		if found.Name == m.Name && found.From == m.From {
			return found
		}
	}
	return types.Measurement{}
}

// FormatNumber writes a number for people, with its unit if that is known.
func FormatNumber(from types.MeasureSource, value float64) string {
	// Whole numbers, such as sizes and counts, keep all their digits. Others keep four.
	if from.IsPattern() && (value == math.Trunc(value) || math.Abs(value) >= 1000) && math.Abs(value) < 1e15 {
		return humanize.Comma(int64(math.Round(value)))
	}
	switch {
	case from == types.MeasureMemory:
		return humanize.IBytesN(uint64(value), 3)
	case from == types.MeasureTime && value < 1:
		return fmt.Sprintf("%.3g ms", min(999, 1000*value))
	case from == types.MeasureTime:
		return fmt.Sprintf("%.2f s", value)
	}
	return fmt.Sprintf("%.4g", value)
}

// DescribeStep says how a number has changed, as in "rose by 25%, from 1.20 s to 1.50 s".
func DescribeStep(from types.MeasureSource, before, after float64) string {
	verb := "fell"
	if after > before {
		verb = "rose"
	}
	if percent := 100 * math.Abs(after/before-1); before > 0 && after > 0 && percent < 1e6 {
		digits := 0
		if percent < 10 {
			digits = 1
		}
		verb += fmt.Sprintf(" by %.*f%%,", digits, percent)
	}
	return fmt.Sprintf("%s from %s to %s", verb, FormatNumber(from, before), FormatNumber(from, after))
}

// FormatShare writes a share as the percentage that ParseMinChange reads.
func FormatShare(share float64) string { return fmt.Sprintf("%.6g%%", 100*share) }
