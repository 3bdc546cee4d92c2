package swarming

import (
	"fmt"
	"testing"

	api "go.chromium.org/luci/swarming/proto/api_v2"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestEveryStateHasAStatusThoughAllElseIsNil(t *testing.T) {
	got := map[string]string{}
	for number := range api.TaskState_name {
		state := api.TaskState(number)
		result, err := resultOf(&api.TaskResultResponse{TaskId: "10", State: state})
		got[state.String()] = fmt.Sprint(result.Status, " ", result.Reason)
		if err != nil {
			got[state.String()] = "error"
		}
		assert.Equal(t, "times", result.Started.IsZero() && result.Finished.IsZero(), true)
	}
	assert.Equal(t, "states", got, map[string]string{
		"INVALID": "error", "PENDING": "PENDING ", "RUNNING": "RUNNING ", "COMPLETED": "SUCCESS exit",
		"TIMED_OUT": "MISHAP timeout", "EXPIRED": "MISHAP expired", "NO_RESOURCE": "MISHAP no_resource", "BOT_DIED": "MISHAP machine_lost",
		"CANCELED": "MISHAP canceled", "KILLED": "MISHAP canceled", "CLIENT_ERROR": "MISHAP inputs_missing",
	})
	if _, err := resultOf(nil); err == nil {
		t.Error("no error for no result")
	}
}

func TestWhatIsNotPlainlyASuccessIsNone(t *testing.T) {
	const completed = api.TaskState_COMPLETED
	outside := &api.CASReference{Digest: &api.Digest{Hash: "../../x", SizeBytes: 1}}
	for _, c := range []struct {
		result *api.TaskResultResponse
		want   types.TaskStatus
	}{
		{&api.TaskResultResponse{State: completed, Failure: true}, types.TaskFailure},
		{&api.TaskResultResponse{State: completed, InternalFailure: true}, types.TaskMishap},
		{&api.TaskResultResponse{State: completed, CasOutputRoot: outside}, types.TaskMishap},
		{&api.TaskResultResponse{State: 0x400}, types.TaskMishap},
	} {
		c.result.TaskId = "10"
		got := assert.Must(resultOf(c.result))
		assert.Equal(t, c.result.String(), got.Status, c.want)
		assert.Equal(t, "outputs", got.Outputs, types.Digest{})
	}
}
