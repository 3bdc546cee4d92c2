package types

// MeasureName names a number that a task reports.
type MeasureName string

// MeasureSource says where a number comes from. It is MeasureTime, MeasureMemory, or else a regular expression whose
// first group is the number in the command's output.
type MeasureSource string

const (
	// MeasureTime is how long the command ran, in seconds.
	MeasureTime MeasureSource = "time"
	// MeasureMemory is the most memory that the command used at once, in bytes.
	MeasureMemory MeasureSource = "memory"
)

// IsPattern reports whether the source is a regular expression.
func (s MeasureSource) IsPattern() bool { return s != MeasureTime && s != MeasureMemory }

// Measurement is one number of one attempt.
type Measurement struct {
	Name MeasureName   `json:"name"`
	From MeasureSource `json:"from"`
	// Known is set once Value has been read. Only a success that has really run gives numbers.
	Known bool    `json:"known,omitempty"`
	Value float64 `json:"value,omitempty"`
	// Warning says why such a success has given no number.
	Warning string `json:"warning,omitempty"`
}
