package swarming

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/scheduler/scheduler/types"
)

// validID reports whether an ID has the form that Swarming gives. A malformed one would fail the whole
// batch that it is in.
func validID(id string) bool {
	if len(id) < 2 || id[0] == '0' || !strings.HasSuffix(id, "0") || strings.Trim(id, "0123456789abcdef") != "" {
		return false
	}
	_, err := strconv.ParseInt(id[:len(id)-1], 16, 64)
	return err == nil
}

// convertResult converts Swarming's result. It also notes a pending task's expiration for lookBack, since
// an earlier service may have triggered the task.
func (e *Executor) convertResult(r *api.TaskResultResponse) (types.TaskResult, error) {
	if r.GetState() == api.TaskState_PENDING {
		t := readTags(r.GetTags())
		e.noteExpiration(t.dimensions.Pool(), t.expiration)
	}
	result, err := resultOf(r)
	if err != nil {
		return types.TaskResult{}, fmt.Errorf("%s answered for task %q with %w", e.host.Host, r.GetTaskId(), err)
	}
	return result, nil
}

// maxCommandSeconds is more than Swarming lets any task run.
const maxCommandSeconds = 1e7

func resultOf(r *api.TaskResultResponse) (types.TaskResult, error) {
	result := types.TaskResult{
		ExecutorID: types.ExecutorTaskID(r.GetTaskId()), Machine: types.MachineID(r.GetBotId()), Started: timeOf(r.GetStartedTs()),
	}
	switch state := r.GetState(); {
	case !validID(r.GetTaskId()) || state == api.TaskState_INVALID:
		return result, errors.New("no state, or no ID")
	case state == api.TaskState_PENDING:
		result.Status = types.TaskPending
		return result, nil
	case state == api.TaskState_RUNNING:
		result.Status = types.TaskRunning
		return result, nil
	}
	result.Finished = timeOf(cmp.Or(r.GetCompletedTs(), r.GetAbandonedTs(), r.GetModifiedTs()))
	describeEnd(r, &result)
	if r.GetDedupedFrom() != "" {
		// Swarming reports the times of the earlier run, which are not this task's.
		result.Started, result.Finished = timeOf(r.GetCreatedTs()), timeOf(r.GetCreatedTs())
		result.Detail = "Swarming reused the result of its run " + r.GetDedupedFrom()
	} else if seconds := float64(r.GetDuration()); seconds > 0 && seconds < maxCommandSeconds {
		result.CommandSeconds = seconds
	}
	if d := r.GetCasOutputRoot().GetDigest(); d.GetSizeBytes() != 0 {
		var err error
		result.Outputs, err = types.ParseDigest(types.Digest{Hash: d.GetHash(), Size: d.GetSizeBytes()}.String())
		if err != nil {
			result.Status, result.Reason, result.Detail = types.TaskMishap, types.ReasonMachineFailed, "the bot's outputs: "+err.Error()
		}
	}
	return result, nil
}

// describeEnd sets the status, the reason and the detail of a task that has ended.
func describeEnd(r *api.TaskResultResponse, result *types.TaskResult) {
	result.Status = types.TaskMishap
	dimensions := readTags(r.GetTags()).dimensions
	switch state := r.GetState(); {
	case state == api.TaskState_COMPLETED && !r.GetInternalFailure():
		result.Status, result.Reason, result.ExitCode = types.TaskSuccess, types.ReasonExit, exitCodeOf(r)
		if r.GetFailure() {
			result.Status = types.TaskFailure
		}
	case state == api.TaskState_TIMED_OUT:
		result.Reason, result.ExitCode = types.ReasonTimeout, exitCodeOf(r)
		result.Detail = "ran for too long, or printed nothing for too long"
	case state == api.TaskState_EXPIRED:
		result.Reason, result.Detail = types.ReasonExpired, fmt.Sprintf("no bot with %s took the task in time", dimensions)
	case state == api.TaskState_NO_RESOURCE:
		result.Reason, result.Detail = types.ReasonNoResource, fmt.Sprintf("no live bot has %s", dimensions)
	case state == api.TaskState_BOT_DIED:
		result.Reason, result.Detail = types.ReasonMachineLost, "the bot vanished or failed"
	case state == api.TaskState_CANCELED, state == api.TaskState_KILLED:
		result.Reason, result.ExitCode = types.ReasonCanceled, exitCodeOf(r)
	case state == api.TaskState_CLIENT_ERROR && len(r.GetMissingCipd()) > 0:
		missing := r.GetMissingCipd()[0]
		result.Reason, result.Permanent = types.ReasonSetupFailed, true
		result.Detail = fmt.Sprintf("there is no CIPD package %s at %s", missing.GetPackageName(), missing.GetVersion())
	case state == api.TaskState_CLIENT_ERROR:
		result.Reason, result.Detail = types.ReasonInputsMissing, "the bot did not find all of the inputs in the content store"
	default:
		result.Reason, result.Detail = types.ReasonMachineFailed, fmt.Sprintf("Swarming ended the task as %s, through a fault of its own", state)
	}
}

// exitCodeOf turns the bot's -N for signal N into a shell's 128+N.
func exitCodeOf(r *api.TaskResultResponse) int {
	const lastSignal = 64
	switch code := int(r.GetExitCode()); {
	case code == -1 && r.GetState() != api.TaskState_COMPLETED: // The server reports -1 when there is no exit code.
		return 0
	case code < 0 && code >= -lastSignal:
		return 128 - code
	default:
		return code
	}
}

func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime().Truncate(time.Microsecond)
}
