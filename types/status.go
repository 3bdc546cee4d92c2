package types

// TaskStatus is how far an attempt has come.
type TaskStatus string

// The statuses of an attempt. The last three are final.
const (
	// TaskUnknown is an executor's answer for an ID that it does not know. No stored attempt has it.
	TaskUnknown TaskStatus = ""
	// TaskPending means that the attempt is waiting for a machine.
	TaskPending TaskStatus = "PENDING"
	// TaskRunning means that the attempt has a machine.
	TaskRunning TaskStatus = "RUNNING"
	// TaskSuccess means that the command exited with 0, or that its only failures were muted tests.
	TaskSuccess TaskStatus = "SUCCESS"
	// TaskFailure means that the command failed.
	TaskFailure TaskStatus = "FAILURE"
	// TaskMishap means that something else ended the attempt. Its Reason gives the cause.
	TaskMishap TaskStatus = "MISHAP"
)

// Done reports whether the status is final.
func (s TaskStatus) Done() bool {
	return s == TaskSuccess || s == TaskFailure || s == TaskMishap
}

// Reason says why an attempt ended. Later versions may add reasons, so code that reads one must allow for others.
type Reason string

const (
	// ReasonExit means that the command ended by itself. It goes with SUCCESS
	// and FAILURE. From an executor, every other reason goes with MISHAP.
	ReasonExit Reason = "exit"
	// ReasonTimeout means that the command ran for longer than allowed.
	ReasonTimeout Reason = "timeout"
	// ReasonIOTimeout means that the command was silent for longer than allowed.
	ReasonIOTimeout Reason = "io_timeout"
	// ReasonSkipped means that the command said, by its exit code, that the commit cannot be tested.
	ReasonSkipped Reason = "skipped"
	// ReasonCanceled means that somebody stopped the attempt.
	ReasonCanceled Reason = "canceled"
	// ReasonExpired means that no machine took the attempt in time.
	ReasonExpired Reason = "expired"
	// ReasonNoResource means that the executor has no machine that fits.
	ReasonNoResource Reason = "no_resource"
	// ReasonMachineLost means that the machine, or the attempt's state on it, is gone.
	ReasonMachineLost Reason = "machine_lost"
	// ReasonSetupFailed means that the task's folder or request could not be prepared.
	ReasonSetupFailed Reason = "setup_failed"
	// ReasonInputsMissing means that the content store lacks some of the task's inputs.
	ReasonInputsMissing Reason = "inputs_missing"
	// ReasonMachineFailed means that the machine could not start the command, or keep its log or outputs.
	ReasonMachineFailed Reason = "machine_failed"
	// ReasonOutOfMemory means that there is evidence that the task ran out of memory. It is repeated with
	// more, which uses up no attempt. If it can get no more, it is stored as a FAILURE.
	ReasonOutOfMemory Reason = "out_of_memory"
	// ReasonPreempted means that more important work took the attempt's place.
	ReasonPreempted Reason = "preempted"
	// ReasonEvicted means that the attempt had to leave its machine, as when a node is drained.
	ReasonEvicted Reason = "evicted"
	// ReasonImagePullFailed means that the task's container image could not be pulled.
	ReasonImagePullFailed Reason = "image_pull_failed"
	// ReasonUnschedulable means that the cluster found no node for the attempt.
	ReasonUnschedulable Reason = "unschedulable"
	// ReasonQuota means that a QuotaError prevented the attempt from starting. The attempt's record is discarded.
	ReasonQuota Reason = "quota"
	// ReasonBadMachine replaces a failure on a machine that was later found to be faulty. It uses up no
	// attempt.
	ReasonBadMachine Reason = "bad_machine"
	// ReasonOutage replaces a failure from a time when the task failed even at commits where it had passed.
	// It uses up no attempt.
	ReasonOutage Reason = "outage"
	// ReasonInterrupted means that the service or the worker stopped. It uses up no attempt.
	ReasonInterrupted Reason = "interrupted"
	// ReasonNoTestsRan means that a partial run gave no result for the tests that it was asked to run. It uses
	// up no attempt, and the whole task runs in its place.
	ReasonNoTestsRan Reason = "no_tests_ran"
)

// JobStatus is how far a job has come.
type JobStatus string

// The statuses of a job. All but the first are final.
const (
	JobInProgress JobStatus = "IN_PROGRESS"
	JobSuccess    JobStatus = "SUCCESS"
	JobCanceled   JobStatus = "CANCELED"
	JobFailure    JobStatus = "FAILURE"
	JobMishap     JobStatus = "MISHAP"
)

// Done reports whether the status is final.
func (s JobStatus) Done() bool { return s != JobInProgress }
