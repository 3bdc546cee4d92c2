package tasksfile

import (
	"slices"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// This file has the keys of GitHub Actions and GitLab CI that people bring along, each with what to write here.

var foreignTaskKeys = slices.Concat(
	document.Foreign[taskDraft](`did you mean "script"?`, "run", "commands"),
	document.Foreign[taskDraft](`put the steps' commands under "script"`, "steps", "before_script"),
	document.Foreign[taskDraft](`start "script" with trap '…' EXIT`, "after_script"),
	document.Foreign[taskDraft](`there are no actions; run the tool in "script", or choose an "image" that has it`, "uses", "with"),
	document.Foreign[taskDraft](`did you mean "dependencies"?`, "needs"),
	document.Foreign[taskDraft](`there are no stages; list what must come first under "dependencies"`, "stage"),
	document.Foreign[taskDraft](`did you mean "working_directory"?`, "working-directory", "workdir", "cwd"),
	document.Foreign[taskDraft](`did you mean "allow_failure"?`, "continue-on-error"),
	document.Foreign[taskDraft](`did you mean "image"?`, "container"),
	document.Foreign[taskDraft](`did you mean "lock"?`, "resource_group", "concurrency"),
	document.Foreign[taskDraft](`did you mean "outputs"?`, "artifacts"),
	document.Foreign[taskDraft](`did you mean "environment"?`, "variables", "env"),
	document.Foreign[taskDraft](`did you mean "dimensions"?`, "runs-on", "tags"),
	document.Foreign[taskDraft](`use "timeout" with a unit, such as 10m`, "timeout-minutes"),
	document.Foreign[taskDraft](`did you mean "max_attempts"?`, "retry"),
	document.Foreign[taskDraft](`put "matrix" directly in the task`, "strategy"),
	document.Foreign[taskDraft](`use "shards" or "matrix"`, "parallel"),
	document.Foreign[taskDraft](`use "defaults", or a YAML anchor with "<<"`, "extends"),
	document.Foreign[taskDraft](`use "paths" with patterns that start with "!"`, "paths-ignore"),
	document.Foreign[taskDraft](`there are no conditions; use the task's "paths", or its job's "trigger"`, "if", "rules", "only", "except", "when"),
)

var foreignFileKeys = slices.Concat(
	document.Foreign[fileDraft](`give each job a "trigger"`, "on", "workflow"),
	document.Foreign[fileDraft](`put "environment" under "defaults"`, "env", "variables", "environment"),
	document.Foreign[fileDraft](`put it under "defaults"`, "image", "services", "caches", "timeout"),
	document.Foreign[fileDraft](`there are no stages; give tasks "dependencies"`, "stages"),
)

var foreignJobKeys = document.Foreign[jobDraft](`a job only lists tasks; what runs is defined under the file's "tasks"`,
	"steps", "runs-on", "needs", "run", "script", "command", "container", "services", "strategy", "env")

var foreignServiceKeys = slices.Concat(
	document.Foreign[types.Service]("the task reaches every port of a service, by the service's name", "ports"),
	document.Foreign[types.Service](`give a health check as "ready"; there are no other options`, "options"),
	document.Foreign[types.Service](`did you mean "environment"?`, "env", "variables"),
)

var foreignTriggerKeys = slices.Concat(
	document.Foreign[jobDraft](`give "paths" to the job's tasks`, "paths", "paths-ignore", "changes"),
	document.Foreign[jobDraft](`use a pattern that starts with "!"`, "branches-ignore", "tags-ignore"),
)
