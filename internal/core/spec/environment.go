package spec

import (
	"maps"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// memoryVariable tells a task its memory limit. ReuseKey leaves it out, because a success with one limit
// is as good as with another.
const memoryVariable = "SCHEDULER_MEMORY_BYTES"

// ciVariable is the variable by which many tools tell that no person is watching. A task may set it otherwise.
const ciVariable = "CI"

// environment returns the task's variables together with the scheduler's own. An idempotent task is not
// told its commit, refs or attempt, since its result must not depend on them.
func (t *Task) environment(attempt *types.Task) map[string]string {
	env := map[string]string{ciVariable: "true"}
	maps.Copy(env, t.Environment)
	env["SCHEDULER_TASK"] = string(t.Name)
	if memory := attempt.Resources.MemoryBytes; memory > 0 {
		env[memoryVariable] = strconv.FormatInt(memory, 10)
	}
	if !t.Idempotent {
		env["SCHEDULER_REPO"] = string(attempt.Repo)
		env["SCHEDULER_REVISION"] = string(attempt.TestedCommit())
		if attempt.Patch.Ref != "" {
			env["SCHEDULER_TRY_REF"] = string(attempt.Patch.Ref)
		}
		env["SCHEDULER_TASK_ID"] = string(attempt.ID)
		env["SCHEDULER_ATTEMPT"] = strconv.Itoa(attempt.Attempt)
		addRefName(env, "SCHEDULER_BRANCH", BranchName(attempt.Refs.Branch))
		addRefName(env, "SCHEDULER_TAG", TagName(attempt.Refs.Tag))
		addRefName(env, "SCHEDULER_TARGET", BranchName(attempt.Refs.Target))
	}
	return env
}

// addRefName sets a variable to the name of a ref, if there is one and the task does not set the variable itself. Git
// allows any bytes in a name, but the executors' protocols carry only UTF-8.
func addRefName(env map[string]string, variable, name string) {
	if _, isSet := env[variable]; !isSet && name != "" {
		env[variable] = strings.ToValidUTF8(name, "\uFFFD")
	}
}
