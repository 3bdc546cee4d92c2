package tasksfile

import (
	"maps"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxExpandedBytes bounds the text that all matrices and defaults of a file expand to, since a small file could
	// otherwise use up the service's memory.
	maxExpandedBytes = 64 << 20
	// bytesPerItem is the fixed cost, on top of its text, that is counted for each copied value and for each
	// task that a list names.
	bytesPerItem = 16

	placeholderStart = "<(matrix."
)

// placeholderSchema matches a text that holds a placeholder.
var placeholderSchema = document.Define("placeholder", document.StringSchema(`<\(matrix\.`))

// orPlaceholder widens a type's schema to allow <(matrix.AXIS) in place of the value. Any key of a task
// whose schema does not take arbitrary text needs this.
func orPlaceholder[V any](t document.Type[V]) document.Type[V] {
	return t.WithSchema(document.AnyOf(t.Schema, placeholderSchema))
}

// template is a task as it is written, which expands to one task for each of its combinations.
type template struct {
	writtenTask
	// axes is nil if the task has no matrix.
	axes map[string]axisValues
	// combinations has a single, empty combination if the task has no matrix.
	combinations []combination
	// names holds the name of each combination's task, in the same order.
	names []types.TaskName
	// shards is the value of that key, or 0.
	shards int

	// inclusions are the entries of the matrix's "include". detailLines holds the line that first gives each of their
	// details, and usedDetails those that a placeholder has named.
	inclusions  []inclusion
	detailLines map[string]int
	usedDetails map[string]bool
}

// expansion is a template with the values for one of its combinations.
type expansion struct {
	*template
	values  combination
	details map[string]string
}

// variant is one of the tasks that a template expands to.
type variant struct {
	name        types.TaskName
	combination combination
	shards      int
	// inherited names the keys that come from defaults.
	inherited []string
}

// expander turns templates into tasks, and resolves the names by which dependencies and jobs refer to them.
type expander struct {
	*document.Reader
	// templates are by the name that was written.
	templates map[string]*template
	// lines holds the line of each task's template.
	lines map[types.TaskName]int
	// expandedBytes counts towards maxExpandedBytes.
	expandedBytes int
}

func newExpander(r *document.Reader) *expander {
	return &expander{Reader: r, templates: map[string]*template{}, lines: map[types.TaskName]int{}}
}

// lineOf returns the line at which a task is written.
func (e *expander) lineOf(name types.TaskName) int { return e.lines[name] }

// declare reads the tasks' matrices, and gives every task its name. It stops and returns false when the file passes a limit.
func (e *expander) declare(tasks []writtenTask) bool {
	for _, task := range tasks {
		t := e.readTemplate(task)
		e.templates[task.Key] = t
		if !e.nameTasks(t) {
			return false
		}
	}
	return true
}

// expand calls readTask for each task that the declared ones expand to, with its placeholders replaced. readTask may
// call resolveNames. expand stops and returns false when the file passes a limit.
func (e *expander) expand(tasks []writtenTask, readTask func(document.Entry, variant)) bool {
	for _, task := range tasks {
		t := e.templates[task.Key]
		entry := task.Entry
		for i, c := range t.combinations {
			// In YAML a placeholder without a matrix is an error. Old JSON files may mean it as text.
			if t.axes != nil || e.Format() == document.YAML {
				entry.Value = e.substitute(t.Value, expansion{t, c, t.detailsOf(c)})
			}
			if e.expandedBytes > maxExpandedBytes {
				return false
			}
			readTask(entry, variant{name: t.names[i], combination: c, shards: t.shards, inherited: t.inherited})
		}
		e.warnOfUnusedDetails(t)
	}
	return true
}

func (e *expander) readTemplate(task writtenTask) *template {
	entry := task.Entry
	checkName(e.Reader, entry, "task")
	e.refusePlaceholderInKey(entry)
	t := &template{writtenTask: task, combinations: []combination{nil}}
	for _, field := range entry.Value.Entries {
		isMatrix := field.Key == "matrix" || e.Format() == document.JSON && strings.EqualFold(field.Key, "matrix")
		if isMatrix && field.Value.Kind != document.Null {
			e.readMatrix(field.Value, t)
		}
	}
	for _, field := range entry.Value.Entries {
		isShards := field.Key == "shards" || e.Format() == document.JSON && strings.EqualFold(field.Key, "shards")
		if isShards && field.Value.Kind != document.Null {
			e.addShards(field.Value, t)
		}
	}
	return t
}

// nameTasks gives each of a template's tasks its name, and reports whether they are within the limits.
func (e *expander) nameTasks(t *template) bool {
	for _, c := range t.combinations {
		name := types.TaskName(c.name(t.Key))
		if _, taken := e.lines[name]; taken {
			e.Errorf(t.Line, "there is already a task %q", name)
		} else if len(name) > maxNameBytes && c != nil {
			e.Errorf(t.Line, "the name that begins %.60q has more than %d bytes", name, maxNameBytes)
			return false
		}
		t.names = append(t.names, name)
		e.lines[name] = t.Line
	}
	if len(e.lines) > maxTasks {
		e.Errorf(t.Line, "with this task the file has more than the limit of %d", maxTasks)
		return false
	}
	return true
}

// charge counts bytes against maxExpandedBytes, and reports whether the file is still within that limit.
func (e *expander) charge(line, bytes int) bool { return e.chargeFor("the matrices", line, bytes) }

func (e *expander) chargeFor(what string, line, bytes int) bool {
	if e.expandedBytes <= maxExpandedBytes && e.expandedBytes+bytes > maxExpandedBytes {
		e.Errorf(line, "%s stand for more than the limit of %d MiB", what, maxExpandedBytes>>20)
	}
	e.expandedBytes += bytes
	return e.expandedBytes <= maxExpandedBytes
}

// substitute returns a copy of a part of a template, with a combination's values in place of the placeholders.
func (e *expander) substitute(n *document.Node, t expansion) *document.Node {
	if t.axes != nil && !e.charge(n.Line, bytesPerItem+len(n.Text)) {
		return &document.Node{}
	}
	copied := &document.Node{Kind: n.Kind, Line: n.Line, Text: e.substituteText(n, t), Joined: n.Joined}
	for _, item := range n.Items {
		copied.Items = append(copied.Items, e.substitute(item, t))
	}
	for _, entry := range n.Entries {
		// The task's own matrix, and the anchors that it holds, stay as they are.
		isLeftAlone := n == t.Value && (strings.EqualFold(entry.Key, "matrix") || strings.HasPrefix(entry.Key, "x-"))
		if !isLeftAlone {
			entry.Value = e.substituteEntry(entry, t, n == t.Value)
			e.refusePlaceholderInKey(entry)
		}
		if t.axes != nil && !e.charge(entry.Line, bytesPerItem+len(entry.Key)) {
			return &document.Node{}
		}
		copied.Entries = append(copied.Entries, entry)
	}
	return copied
}

// substituteEntry returns the value of a map's key. If that is only a detail which the combination lacks, the key
// counts as not given: one of the task's own keys gets its default, and any other is null.
func (e *expander) substituteEntry(entry document.Entry, t expansion, isTaskKey bool) *document.Node {
	value := e.substitute(entry.Value, t)
	if !t.isAbsentDetail(entry.Value.Text) {
		return value
	}
	if fallback := t.overridden[entry.Key]; isTaskKey && fallback != nil {
		return e.substitute(fallback, t)
	}
	return &document.Node{Line: value.Line}
}

func (e *expander) refusePlaceholderInKey(entry document.Entry) {
	if strings.Contains(entry.Key, placeholderStart) {
		e.Errorf(entry.Line, "%s…) is replaced in values, and not in a name or a key", placeholderStart)
	}
}

// substituteText returns a node's text with a combination's values in place of the placeholders.
func (e *expander) substituteText(n *document.Node, t expansion) string {
	if t.axes != nil && (strings.Contains(n.Text, "${{ matrix.") || strings.Contains(n.Text, "${{matrix.")) {
		e.Errorf(n.Line, "write %sAXIS) in place of ${{ matrix.AXIS }}", placeholderStart)
	}
	if !strings.Contains(n.Text, placeholderStart) {
		return n.Text
	}
	var out strings.Builder
	for text := n.Text; ; {
		before, rest, found := strings.Cut(text, placeholderStart)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		name, after, closed := strings.Cut(rest, ")")
		axis, detail, isDetail := strings.Cut(name, ".")
		value, known := t.values[axis]
		included, isIncluded := t.details[name]
		switch {
		case !closed:
			e.Errorf(n.Line, `%s lacks its ")"`, placeholderStart)
		case isIncluded || !known && t.detailLines[name] > 0:
			value = included
			t.usedDetails[name] = true
		case !known:
			t.reportUnknownAxis(e.Reader, n.Line, axis)
			value = axis // An empty value could cause a second, misleading error.
		case isDetail:
			value, known = t.axes[axis][value][detail]
			if !known {
				e.Errorf(n.Line, "the value %q of the axis %q has no detail %q", t.values[axis], axis, detail)
			}
		}
		if e.charge(n.Line, len(value)) {
			out.WriteString(value)
		}
		text = after
	}
}

// resolveNames reads a list of names, and returns the tasks that they select. If the list is a task's
// dependencies, dependant is that task's combination.
func (e *expander) resolveNames(list *document.Node, what string, dependant combination) []types.TaskName {
	var names []types.TaskName
	for _, item := range e.Items(list, what) {
		names = append(names, e.resolveName(item, what, dependant)...)
	}
	return names
}

// resolveName returns the tasks that one name selects. The name of a template selects all its
// tasks, and one such as build[os=Mac] selects the tasks with that value. Either is narrowed
// further to the dependant's values, on the axes that the two share.
func (e *expander) resolveName(item *document.Node, what string, dependant combination) []types.TaskName {
	name := e.Text(item, "each of "+what)
	t := e.templates[name]
	wanted := combination{}
	if base, values := spec.SplitVariant(name); t == nil && values != nil {
		t = e.templates[base]
		wanted = values
	}
	switch {
	case item.Kind != document.Scalar:
		return nil
	case t == nil:
		e.Errorf(item.Line, "unknown task %q in %s%s", name, what, e.Suggest(name, maps.Keys(e.templates)))
		return nil
	case !t.checkCombination(e.Reader, item.Line, wanted):
		return nil
	case t.axes == nil:
		return []types.TaskName{types.TaskName(name)}
	case !e.charge(item.Line, len(t.combinations)*bytesPerItem):
		return nil
	}
	for axis, value := range dependant {
		// One task's second shard has nothing to do with another's, so a dependant needs them all.
		isShard := axis == spec.ShardAxis && t.shards > 0
		if _, given := wanted[axis]; !given && !isShard && t.axes[axis] != nil {
			wanted[axis] = value
		}
	}
	var names []types.TaskName
	for i, c := range t.combinations {
		if wanted.agrees(c) {
			names = append(names, t.names[i])
		}
	}
	if len(names) == 0 && len(t.combinations) > 0 {
		e.Errorf(item.Line, "%s need %s, which its matrix does not have", what, wanted.name(t.Key))
	}
	return names
}
