package guests

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/fleet/journal"
	"github.com/scheduler/scheduler/internal/workers/fleet/statelock"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasklog"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/types"
)

func TestAnInvitationIsClaimedOnceAndEndsWithItsTask(t *testing.T) {
	logs := tasklog.Dir(t.TempDir())
	table := tasks.NewTable(tasks.Options{Lock: statelock.New(), Journal: journal.New(logs, slog.Default()), Leads: func() bool { return true }})
	r := NewRegistry(nil)
	var credential string
	assert.Must(table.Begin(t.Context(), &types.TaskRequest{ID: "task", Dimensions: types.Dimensions{"pool:p"}}, func(task *tasks.Task, _ error) {
		credential = r.Invite(task, nil)
	}))
	counts := func() []int {
		waiting, claimed := r.List("p")
		return []int{len(waiting), len(claimed)}
	}
	claim := func(key string) error {
		_, _, err := r.Claim(key)
		return err
	}
	first, second := credential+".first", credential+".second"
	assert.Equal(t, "before the claim", []any{counts(), r.TaskOf(credential), r.Authenticate(first) == nil}, []any{[]int{1, 0}, types.TaskID("task"), true})
	assert.Equal(t, "claims", []bool{claim(first) == nil, claim(second) == nil, claim(first) == nil}, []bool{true, false, true})
	assert.Equal(t, "after it", []any{counts(), r.Authenticate(first) == nil, r.Authenticate(second) == nil}, []any{[]int{0, 1}, false, true})
	r.Dismiss(table.Get("task"))
	assert.Equal(t, "after the end", []any{counts(), r.TaskOf(credential), errors.Is(claim(first), ErrNotInvited)}, []any{[]int{0, 0}, types.TaskID(""), true})
}
