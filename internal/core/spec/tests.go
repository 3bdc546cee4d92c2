package spec

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// ShardAxis is the axis that numbers the shards of a task, as in test[shard=2].
const ShardAxis = "shard"

// Rerun is the command of a partial run.
type Rerun struct {
	// Script is run by sh. If it is empty, Command is the argv.
	Script  string   `json:"script,omitempty"`
	Command []string `json:"command,omitempty"`
}

// HasReports reports whether the task's tests can be told apart.
func (t *Task) HasReports() bool { return len(t.Reports) > 0 || t.ReportOnStdout }

// AddReport adds an entry of "reports": a pattern for files in the task's folder, or "stdout".
func (t *Task) AddReport(pattern string) error {
	clean := path.Clean(pattern)
	switch {
	case pattern == "stdout":
		t.ReportOnStdout = true
	case !fs.ValidPath(clean) || clean == "." || strings.HasSuffix(pattern, "/"):
		return fmt.Errorf(`a report must be "stdout" or the relative path of files inside the task's folder, which %q is not`, pattern)
	case strings.ContainsAny(clean, "[]{}\\\n"):
		return fmt.Errorf(`the report %q may have the wildcards "*", "**" and "?", but no brackets, braces or backslashes; list each pattern`, pattern)
	case strings.Contains(clean, "<(") || strings.Contains(clean, "$"):
		return fmt.Errorf("the report %q has a variable, which is not replaced there", pattern)
	case !slices.Contains(t.Reports, clean):
		t.Reports = append(t.Reports, clean)
	}
	return nil
}

// SuiteOf returns the name of a task's suite, which is its name without the number of its shard. The suite of
// test[os=Linux,shard=2] is test[os=Linux]. A test belongs to a suite rather than to a task, so that it keeps its
// history, its culprit and its mute when it moves to another shard.
func SuiteOf(name types.TaskName) types.TaskName {
	if !strings.Contains(string(name), ShardAxis+"=") {
		return name
	}
	base, values := SplitVariant(string(name))
	if _, isShard := values[ShardAxis]; !isShard {
		return name
	}
	delete(values, ShardAxis)
	if len(values) == 0 {
		return types.TaskName(base)
	}
	// A task's name has its axes in order.
	var pairs []string
	for _, axis := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, axis+"="+values[axis])
	}
	return types.TaskName(base + "[" + strings.Join(pairs, ",") + "]")
}

// Suite returns the tasks of a suite, in order of name. The caller must not change the slice.
func (f *File) Suite(name types.TaskName) []*Task {
	if shards := f.shards[name]; shards != nil {
		return shards
	}
	if t := f.tasks[name]; t != nil {
		return f.Tasks[t.Index : t.Index+1]
	}
	return nil
}

func (f *File) addToSuite(t *Task) {
	suite := SuiteOf(t.Name)
	if suite == t.Name {
		return
	}
	if f.shards == nil {
		f.shards = map[types.TaskName][]*Task{}
	}
	// A task that has the suite's own name comes before its shards, and so has been added to the file.
	f.shards[suite] = append(slices.Clip(f.Suite(suite)), t)
}
