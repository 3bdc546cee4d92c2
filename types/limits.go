package types

// QuotaError is a trigger's error if the task does not fit a quota now, and may later. The executor has kept nothing of it.
type QuotaError struct {
	// Message names the quota, for people.
	Message string
	// Requested has the amounts of just those resources that would have passed the quota.
	Requested Resources
	// Others is set if something else would have too, or nobody can tell what.
	Others bool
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
	// Calm counts the latest passes that would have fitted the next size down.
	Calm int `json:"calm,omitempty"`
}

// Sizes are by repository, task name and stated memory.
type Sizes map[string]Size
