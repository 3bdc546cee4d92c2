package format

import (
	"fmt"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/types"
)

// Measured writes a number that comes from a source, such as "time", with its unit.
func Measured(from string, value float64) string {
	return spec.FormatNumber(types.MeasureSource(from), value)
}

// MeasureStep says how a number has changed, as in "rose by 25%, from 1.20 s to 1.50 s".
func MeasureStep(from string, s *pb.MeasureStep) string {
	return spec.DescribeStep(types.MeasureSource(from), s.Before, s.After)
}

// MeasureState says what is being done about a measure.
func MeasureState(m *pb.Measure) string {
	switch {
	case m.State == "searching":
		return fmt.Sprintf("seems to have stepped; idle machines search, and have used %d of %d runs", m.RunsSpent, m.Budget)
	case m.State == "unconfirmed" && m.RunsSpent >= m.Budget:
		return fmt.Sprintf("seems to have stepped, but %d runs have not confirmed it", m.RunsSpent)
	case m.State == "unconfirmed":
		return "seems to have stepped, but the commits cannot run to confirm it"
	case m.Latest == nil:
		return "no number yet"
	case len(m.Steps) > 0:
		return "no sign of a further step of " + spec.FormatShare(m.MinChange)
	}
	return "no sign of a step of " + spec.FormatShare(m.MinChange)
}
