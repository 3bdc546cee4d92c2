package types

// QuotaError is a trigger's error if the task does not fit a quota now, and may later. The executor has kept nothing of it.
type QuotaError struct {
	// Message names the quota, for people.
	Message string
	// Requested has the amounts of just those resources that would have passed the quota.
	Requested Resources
	// Others is set if something else would have too, or nobody can tell what.
	Others bool
	// LeftMemoryBytes is the most memory with which the task would have fitted, or zero if that is not known.
	LeftMemoryBytes int64
}

func (e *QuotaError) Error() string { return e.Message }

// TooLargeError is an ErrRejected for a task that asks for more memory than the pool can ever give.
type TooLargeError struct {
	Message         string
	MostMemoryBytes int64
}

func (e *TooLargeError) Error() string { return ErrRejected.Error() + ": " + e.Message }

func (e *TooLargeError) Unwrap() error { return ErrRejected }

// Size is the memory that a task gets in place of what it states, after it has run out of that.
type Size struct {
	MemoryBytes int64 `json:"memory_bytes"`
	// Worked is the size with which it has passed after running out, or zero.
	Worked int64 `json:"worked,omitempty"`
	// Calm counts the latest passes that would have fitted the next size down.
	Calm int `json:"calm,omitempty"`
}

// Sizes are by repository, task name and stated memory.
type Sizes map[string]Size
