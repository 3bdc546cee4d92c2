package tasksfile

import (
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// Defaults are copied into each task as it is written, before its matrix is expanded and its keys are read. So any key
// of a task works as a default, and spec.Task holds the result with no trace of where a value came from.

var (
	// notForDefaults are the keys that belong to one task's command.
	notForDefaults = []string{"command", "script", "extra_args", "rerun", "shards"}
	// mergedKeys are the keys whose maps are merged entry by entry. Any other value replaces the default as a whole.
	mergedKeys = []string{"environment", "env_prefixes", "extra_tags", "resources"}
)

// defaultsKeys are the keys that "defaults" may have.
var defaultsKeys = slices.Concat(
	slices.DeleteFunc(slices.Clone(taskKeys), func(key document.Key[taskDraft]) bool {
		return slices.Contains(notForDefaults, key.Name()) || key.Name() == "run"
	}),
	document.Foreign[taskDraft](`put "shell" and "working_directory" directly under "defaults"`, "run"),
	document.Foreign[taskDraft]("it belongs to one task, so give it there", notForDefaults...),
)

// withOptOuts returns the schema of a map in which any key may also be null, to opt out of its default.
func withOptOuts(schema *document.Schema) *document.Schema {
	properties := map[string]*document.Schema{}
	for name, property := range schema.Properties {
		properties[name] = document.AnyOf(property.Described(""), document.Types("null")).Described(property.Description)
	}
	return schema.With(func(s *document.Schema) { s.Properties = properties })
}

// checkDefaults reads the value of "defaults" by itself, so that a mistake in it is reported as its own, and once. The
// tasks must have their names by now.
func (f *fileDraft) checkDefaults(r *document.Reader, n *document.Node) {
	alone := &taskDraft{Task: &spec.Task{}, file: f, what: "defaults"}
	checkable := &document.Node{Kind: document.Map, Line: n.Line}
	for _, entry := range r.Entries(n, "defaults") {
		if !hasPlaceholder(entry.Value) || defaultsKeys.NameOf(r, entry.Key) == "" {
			checkable.Entries = append(checkable.Entries, entry)
		}
	}
	defaultsKeys.Read(r, checkable, alone.what, alone)
	r.Share(n)
}

func hasPlaceholder(n *document.Node) bool {
	return strings.Contains(n.Text, placeholderStart) || slices.ContainsFunc(n.Items, hasPlaceholder) ||
		slices.ContainsFunc(n.Entries, func(e document.Entry) bool { return hasPlaceholder(e.Value) })
}

// writtenTask is an entry of "tasks".
type writtenTask struct {
	document.Entry
	// inherited names the keys that have been added to the entry from defaults.
	inherited []string
	// overridden holds the defaults for which the task has a value of its own, by their keys.
	overridden map[string]*document.Node
}

// withDefaults returns a task with the defaults added for which it has no value of its own. A key with a null value
// counts as its own, which is how a task opts out. defaults may be nil.
func (e *expander) withDefaults(task writtenTask, defaults *document.Node) writtenTask {
	own := task.Value
	if defaults == nil || own.Kind != document.Map || e.expandedBytes > maxExpandedBytes {
		return task
	}
	merged := &document.Node{Kind: document.Map, Line: own.Line, Entries: slices.Clone(own.Entries)}
	if task.overridden == nil {
		task.overridden = map[string]*document.Node{}
	}
	for _, entry := range defaults.Entries {
		if !e.chargeFor("the defaults of all tasks", entry.Line, len(own.Entries)+sizeOf(entry.Value)) {
			return task
		}
		name := defaultsKeys.NameOf(e.Reader, entry.Key)
		if name == "" || name == "dependencies" && namesTask(entry.Value, task.Key) {
			continue
		}
		i := slices.IndexFunc(own.Entries, func(o document.Entry) bool { return taskKeys.Replaces(taskKeys.NameOf(e.Reader, o.Key), name) })
		switch {
		case i < 0:
			merged.Entries = append(merged.Entries, entry)
			task.inherited = append(task.inherited, name)
		case slices.Contains(mergedKeys, name):
			merged.Entries[i].Value = mergeMaps(own.Entries[i].Value, entry.Value)
		case task.overridden[name] == nil && !slices.Contains(task.inherited, name):
			task.overridden[name] = entry.Value
		}
	}
	task.Value = merged
	return task
}

// namesTask reports whether a list of names selects any of a template's tasks. A task that the default dependencies
// name cannot have them itself.
func namesTask(list *document.Node, template string) bool {
	return slices.ContainsFunc(list.Items, func(item *document.Node) bool {
		base, _ := spec.SplitVariant(item.Text)
		return base == template
	})
}

// mergeMaps returns a map with the entries that it lacks added from another. If either is no map, it returns the first.
func mergeMaps(own, defaults *document.Node) *document.Node {
	if own.Kind != document.Map || defaults.Kind != document.Map {
		return own
	}
	given := map[string]bool{}
	for _, entry := range own.Entries {
		given[entry.Key] = true
	}
	added := slices.DeleteFunc(slices.Clone(defaults.Entries), func(entry document.Entry) bool { return given[entry.Key] })
	return &document.Node{Kind: document.Map, Line: own.Line, Entries: slices.Concat(added, own.Entries)}
}

// sizeOf returns what a copy of a value counts towards maxExpandedBytes.
func sizeOf(n *document.Node) int {
	size := bytesPerItem + len(n.Text)
	for _, item := range n.Items {
		size += sizeOf(item)
	}
	for _, entry := range n.Entries {
		size += len(entry.Key) + sizeOf(entry.Value)
	}
	return size
}
