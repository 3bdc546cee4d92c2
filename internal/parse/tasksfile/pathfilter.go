package tasksfile

import (
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// pathFilterKeys are the keys that say which changes can affect a task.
var pathFilterKeys = document.Keys[taskDraft]{
	document.CustomKey("paths", "Patterns for the files that the task's result depends on. At a commit that changes none of them, the result of the commit before stands.",
		patternListType.Schema, (*taskDraft).readPaths),
}

func (t *taskDraft) readPaths(r *document.Reader, n *document.Node) {
	// Each entry is tried on each file that a commit changes, so the limit holds for plain names too.
	if len(r.Items(n, "paths")) > maxPatterns {
		r.Errorf(n.Line, "paths has more than the limit of %d entries; name folders in place of their files", maxPatterns)
		return
	}
	t.Paths = readPatternList(r, n, "paths")
	for i, item := range r.Items(n, "paths") {
		if entry := t.Paths[i]; !isExclusion(entry) && t.file.pathLines[entry] == 0 {
			t.file.pathLines[entry] = item.Line
		}
	}
	if len(t.Paths) > 0 {
		t.file.afterLinking = append(t.file.afterLinking, func() { t.checkPathsHaveEffect(r, n.Line) })
	} else if r.Err() == nil {
		r.Warnf(n.Line, "paths is empty, so %s runs at every commit; list the files that it depends on, or write [\"**\"] for all", t.what)
	}
}

// checkPathsHaveEffect warns of a dependency that makes the task run at every commit.
func (t *taskDraft) checkPathsHaveEffect(r *document.Reader, line int) {
	for _, need := range t.Needs {
		if need.HandsOnOutputs() && len(need.Paths) == 0 {
			name, _ := spec.SplitVariant(string(need.Name))
			r.Warnf(line, "the paths of %s have no effect, because it takes the outputs of %q, which has no paths and so can change with any commit; give that task paths too",
				t.what, name)
			return
		}
	}
}
