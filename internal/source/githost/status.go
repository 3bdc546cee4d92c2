package githost

import "github.com/scheduler/scheduler/types"

// StatusState is the outcome that a status shows.
type StatusState string

// The states of a status.
const (
	Pending StatusState = "pending"
	Success StatusState = "success"
	Failure StatusState = "failure"
	// Errored means that the jobs could not finish. It must never let a change be merged.
	Errored StatusState = "error"
)

// QueueSuffix ends the context of the status that says how a change stands in the merge queue.
const QueueSuffix = "/queue"

// Status is a result that the host shows beside a commit. Its JSON is stored in notifications that wait to be sent.
type Status struct {
	Commit types.CommitID `json:"-"`
	State  StatusState    `json:"state"`
	// URL is our page with the details.
	URL string `json:"target_url"`
	// Description is one line of plain text.
	Description string `json:"description"`
	// Context is the name of the status, such as "scheduler/try".
	Context string `json:"context"`
	// Failures are shown by hosts that have room for them.
	Failures []FailedTest `json:"failures,omitempty"`
	// RerunToken comes back in a Rerun. It is the ref that was tried or queued, and is empty for a commit on a branch.
	RerunToken string `json:"rerun_token,omitempty"`
}

// FailedTest is a test that has failed. All its fields are users' text.
type FailedTest struct {
	Task    types.TaskName `json:"task"`
	Name    types.TestName `json:"name"`
	Message string         `json:"message,omitempty"`
	// Path, from the top of the repository, and Line say where an annotation goes. There is none without a path.
	Path string `json:"path,omitempty"`
	Line int    `json:"line,omitempty"`
}
