package worker

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestACommandStartsInItsWorkingDirectory(t *testing.T) {
	f := newFixture(t)
	request := f.task(`chmod +x tool; ./tool; test "$PWD" -ef .; cat "$LIST"`, files{"a/b/tool": "echo tool", "list": "list\n"})
	request.WorkingDirectory, request.EnvPrefixes = "a/b", map[string][]string{"LIST": {"list"}}
	assert.Equal(t, "the log", f.output(request), "tool\nlist\n")

	// A commit that removes the folder has broken the task.
	for _, dir := range []string{"gone", "list"} {
		request.WorkingDirectory = dir
		if result, _ := f.run(request); result.Status != types.TaskFailure || !strings.Contains(result.Detail, dir+`": the task has no such folder`) {
			t.Errorf("in %s: %+v", dir, result)
		}
	}
	request.WorkingDirectory = "../elsewhere"
	if result, _ := f.run(request); result.Reason != types.ReasonSetupFailed || !result.Permanent {
		t.Errorf("outside the task's folder: %+v", result)
	}
}
