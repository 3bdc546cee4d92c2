package verdict

import (
	"fmt"
	"testing"

	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// failure returns an attempt with some tests, of which only "T0" has failed.
func failure(name types.TaskName, count, exitCode int) *scope.Attempt {
	tests := make([]testresult.Test, count)
	for i := range tests {
		tests[i] = testresult.Test{Name: types.TestName(fmt.Sprint("T", i)), Status: testresult.Passed}
	}
	tests[0].Status = testresult.Failed
	a := &scope.Attempt{TestResults: testresult.SetOf(tests...)}
	a.Task = &types.Task{
		TaskKey: types.TaskKey{Name: name}, Tests: &types.TestSummary{},
		TaskResult: types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: exitCode},
	}
	return a
}

func TestWhereAMutedRunBeginsToCountAsStoppedEarly(t *testing.T) {
	for name, c := range map[string]struct {
		attempt *scope.Attempt
		usual   int
		want    types.TaskStatus
	}{
		"a tenth fewer tests":   {failure("test", 90, 1), 100, types.TaskSuccess},
		"over a tenth fewer":    {failure("test", 89, 1), 100, types.TaskFailure},
		"one fewer of very few": {failure("test", 2, 1), 3, types.TaskSuccess},
		"a smaller shard":       {failure("test[shard=1]", 10, 1), 100, types.TaskSuccess},
		"no earlier run":        {failure("test", 1, 1), 0, types.TaskSuccess},
		"exit code 125":         {failure("test", 1, 125), 1, types.TaskSuccess},
		"exit code 126":         {failure("test", 1, 126), 1, types.TaskFailure},
		"a negative exit code":  {failure("test", 1, -1073741819), 1, types.TaskFailure},
	} {
		Judge(c.attempt, Context{Mutes: testresult.Mutes{{Test: "T0"}}, UsualTestCount: func() int { return c.usual }})
		assert.Equal(t, name, c.attempt.Status, c.want)
	}
}
