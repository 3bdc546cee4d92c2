package tasksfile

import "github.com/scheduler/scheduler/internal/parse/document"

// pathFilterKeys are the keys that say which changes can affect a task.
var pathFilterKeys = document.Keys[taskDraft]{
	document.NewKey("paths", "Patterns for the files that the task's result depends on. At a commit that changes none of them, the result of the commit before stands.",
		document.ListOf(localPathType), func(t *taskDraft, patterns []string) { t.Paths = patterns }),
}
