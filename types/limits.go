package types

// QuotaError is the error of a trigger whose attempt does not fit a quota at present, but may fit later.
// The executor must have kept nothing of the attempt.
type QuotaError struct {
	// Message names the quota, for people.
	Message string
	// Requested holds the amount that the task asked for of each resource that would have exceeded the
	// quota. The other resources are zero.
	Requested Resources
	// Others is set if the task would also have exceeded a quota on something other than CPU and memory,
	// or if the executor cannot tell which quota it was.
	Others bool
	// LeftMemoryBytes is the most memory with which the task would have fitted, or zero if that is not known.
	LeftMemoryBytes int64
}

func (e *QuotaError) Error() string { return e.Message }

// TooLargeError is the error of a trigger whose task asks for more memory than the pool can ever give. It
// wraps [ErrRejected].
type TooLargeError struct {
	// Message names the limit, for people.
	Message string
	// MostMemoryBytes is the most memory that the task could be given.
	MostMemoryBytes int64
}

func (e *TooLargeError) Error() string { return ErrRejected.Error() + ": " + e.Message }

// Unwrap returns [ErrRejected].
func (e *TooLargeError) Unwrap() error { return ErrRejected }

// Size is the memory that a task gets in place of the amount that it declares, after it has run out of memory.
type Size struct {
	// MemoryBytes is the memory that the next attempt gets.
	MemoryBytes int64 `json:"memory_bytes"`
	// Worked is the size, in bytes, with which the task has passed after running out of memory, or zero.
	Worked int64 `json:"worked,omitempty"`
	// Calm counts the latest passes in a row that would have fitted the next smaller size.
	Calm int `json:"calm,omitempty"`
}

// Sizes holds the tasks' sizes. A key is made of the repository, the task's name and the memory that it
// declares.
type Sizes map[string]Size
