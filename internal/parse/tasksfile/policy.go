package tasksfile

import (
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// policyKeys are the keys that say how a task bears on its jobs and on other tasks.
var policyKeys = document.Keys[taskDraft]{
	document.NewKey("allow_failure", "Whether the task may fail without failing its jobs.",
		orPlaceholder(document.Bool), func(t *taskDraft, on bool) { t.AllowFailure = on }),
	document.NewKey("lock", "The name of a lock. Only one task with that lock runs at a time.",
		document.Text, func(t *taskDraft, name string) { t.Lock = types.LockName(name) }),
}
