package lifecycle

import "github.com/scheduler/scheduler/types"

// Mishap returns the result of a task that ended for another reason than its command's exit.
func Mishap(reason types.Reason, detail string) types.TaskResult {
	return types.TaskResult{Status: types.TaskMishap, Reason: reason, Detail: detail}
}

// Interrupted returns the result of a task that did not outlive the service.
func Interrupted() types.TaskResult {
	return Mishap(types.ReasonInterrupted, "the service stopped before the task ended")
}
