package tasksfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

const (
	maxCombinations = 256
	// maxExpansion bounds the bytes that all matrices stand for. A value, or a variant that a list names, counts as itemBytes more.
	maxExpansion, itemBytes = 64 << 20, 16

	placeholderStart = "<(matrix."
)

var (
	// These go into names, and so into URLs and people's shells.
	axisForm  = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	valueForm = regexp.MustCompile(`^\w[\w.+:/@-]*$`)
)

// combination has one value for some axes.
type combination map[string]string

// agrees reports whether two have the same values on the axes that they share.
func (c combination) agrees(other combination) bool {
	for axis, value := range c {
		if theirs, has := other[axis]; has && theirs != value {
			return false
		}
	}
	return true
}

// name has the axes in order, so that a task keeps its history however they are written.
func (c combination) name(base string) string {
	if len(c) == 0 {
		return base
	}
	var pairs []string
	for _, axis := range slices.Sorted(maps.Keys(c)) {
		pairs = append(pairs, axis+"="+c[axis])
	}
	return base + "[" + strings.Join(pairs, ",") + "]"
}

// family is a task as it is written. Without a matrix it has one variant, the empty combination.
type family struct {
	document.Entry
	// axes holds, by axis and value, the details of that value.
	axes     map[string]map[string]map[string]string
	variants []combination
	// names follows variants.
	names []string
}

func (p *parser) family(entry document.Entry) *family {
	p.checkName(entry, "task")
	p.refusePlaceholder(entry)
	f := &family{Entry: entry, variants: []combination{nil}}
	for _, field := range entry.Value.Entries {
		if isMatrix := field.Key == "matrix" || p.Format() == document.JSON && strings.EqualFold(field.Key, "matrix"); isMatrix && field.Value.Kind != document.Null {
			p.matrix(field.Value, f)
		}
	}
	return f
}

func (p *parser) matrix(n *document.Node, f *family) {
	f.axes = map[string]map[string]map[string]string{}
	var exclusions []*document.Node
	for _, axis := range p.Entries(n, "matrix") {
		listsMaps := slices.ContainsFunc(axis.Value.Items, func(item *document.Node) bool { return item.Kind == document.Map })
		switch {
		case axis.Key == "exclude" && axis.Value.Kind == document.Map:
			p.Errorf(axis.Line, "exclude must be a list, such as [{os: Mac}]")
			continue
		case axis.Key == "exclude":
			exclusions = p.Items(axis.Value, "exclude")
			continue
		case listsMaps:
			p.Errorf(axis.Line, `%q is taken for an axis, whose values are words; only "exclude" lists combinations, and another task can add some`, axis.Key)
			f.variants = nil
			return
		}
		values := p.axis(axis)
		if len(values)*len(f.variants) > maxCombinations {
			p.Errorf(axis.Line, "the matrix has more than the limit of %d combinations", maxCombinations)
			f.variants = nil
			return
		}
		var grown []combination
		for _, before := range f.variants {
			for _, value := range slices.Sorted(maps.Keys(values)) {
				next := combination{axis.Key: value}
				maps.Copy(next, before)
				grown = append(grown, next)
			}
		}
		if f.axes[axis.Key], f.variants = values, grown; !p.expand(axis.Line, len(grown)*len(f.axes)*itemBytes) {
			f.variants = nil
		}
	}
	if len(f.axes) == 0 && n.Kind == document.Map {
		p.Errorf(n.Line, "a matrix needs an axis with its values, such as os: [Linux, Mac]")
	}
	for _, item := range exclusions {
		excluded, had := combination{}, len(f.variants)
		for _, pair := range p.Entries(item, "each of exclude") {
			excluded[pair.Key] = p.Text(pair.Value, "the value of "+pair.Key)
		}
		if !p.checkCombination(item.Line, f, excluded) || !p.expand(item.Line, had*itemBytes) {
			continue
		}
		if f.variants = slices.DeleteFunc(f.variants, excluded.agrees); had > 0 && len(f.variants) == 0 {
			p.Errorf(item.Line, "exclude leaves nothing of the matrix")
		}
	}
}

// axis reads a list of values, or a map of values to their details.
func (p *parser) axis(axis document.Entry) map[string]map[string]string {
	if !axisForm.MatchString(axis.Key) {
		p.Errorf(axis.Line, `the name of an axis must be letters, digits, "_" and "-", not %q`, axis.Key)
	}
	entries := axis.Value.Entries
	for _, item := range axis.Value.Items {
		entries = append(entries, document.Entry{Key: p.Text(item, "each value of "+axis.Key), Line: item.Line, Value: &document.Node{}})
	}
	if len(entries) == 0 {
		p.Errorf(axis.Line, "the axis %q needs a list of values, such as [a, b]", axis.Key)
	}
	values := map[string]map[string]string{}
	for _, value := range entries {
		if !valueForm.MatchString(value.Key) {
			p.Errorf(value.Line, `the value %q goes into a name, and so must be letters, digits and "_.+:/@-"; give other text as a detail: {name: {flags: "..."}}`, value.Key)
		} else if values[value.Key] != nil {
			p.Errorf(value.Line, "the axis %q has the value %q twice", axis.Key, value.Key)
		}
		values[value.Key] = map[string]string{}
		for _, detail := range p.Entries(value.Value, "the details of "+value.Key) {
			values[value.Key][detail.Key] = p.textOrEmpty(detail)
		}
	}
	return values
}

func (p *parser) checkCombination(line int, f *family, c combination) bool {
	for _, axis := range slices.Sorted(maps.Keys(c)) {
		if values, has := f.axes[axis]; !has {
			p.Errorf(line, "task %q has no axis %q%s", f.Key, axis, p.Suggest(axis, maps.Keys(f.axes)))
			return false
		} else if values[c[axis]] == nil {
			p.Errorf(line, "the axis %q of task %q has no value %q%s", axis, f.Key, c[axis], p.Suggest(c[axis], maps.Keys(values)))
			return false
		}
	}
	return true
}

// expand counts bytes against the limit, and reports whether they are within it.
func (p *parser) expand(line, bytes int) bool {
	if p.expansion <= maxExpansion && p.expansion+bytes > maxExpansion {
		p.Errorf(line, "the matrices stand for more than the limit of %d MiB", maxExpansion>>20)
	}
	p.expansion += bytes
	return p.expansion <= maxExpansion
}

// filled returns a variant's copy of a value, with its placeholders replaced.
func (p *parser) filled(n *document.Node, f *family, c combination) *document.Node {
	if f.axes != nil && !p.expand(n.Line, itemBytes+len(n.Text)) {
		return &document.Node{}
	}
	copied := &document.Node{Kind: n.Kind, Line: n.Line, Text: p.fill(n, f, c)}
	for _, item := range n.Items {
		copied.Items = append(copied.Items, p.filled(item, f, c))
	}
	for _, entry := range n.Entries {
		if n != f.Value || !strings.EqualFold(entry.Key, "matrix") && !strings.HasPrefix(entry.Key, "x-") {
			entry.Value = p.filled(entry.Value, f, c)
			p.refusePlaceholder(entry)
		}
		if f.axes != nil && !p.expand(entry.Line, itemBytes+len(entry.Key)) {
			return &document.Node{}
		}
		copied.Entries = append(copied.Entries, entry)
	}
	return copied
}

func (p *parser) refusePlaceholder(entry document.Entry) {
	if strings.Contains(entry.Key, placeholderStart) {
		p.Errorf(entry.Line, "%s…) is replaced in values, and not in a name or a key", placeholderStart)
	}
}

func (p *parser) fill(n *document.Node, f *family, c combination) string {
	if f.axes != nil && (strings.Contains(n.Text, "${{ matrix.") || strings.Contains(n.Text, "${{matrix.")) {
		p.Errorf(n.Line, "write %sAXIS) in place of ${{ matrix.AXIS }}", placeholderStart)
	}
	var out strings.Builder
	for text := n.Text; ; {
		before, rest, found := strings.Cut(text, placeholderStart)
		if !found && out.Len() == 0 {
			return before
		} else if out.WriteString(before); !found {
			return out.String()
		}
		name, after, closed := strings.Cut(rest, ")")
		axis, detail, isDetail := strings.Cut(name, ".")
		value, known := c[axis]
		switch details := f.axes[axis][value]; {
		case !closed:
			p.Errorf(n.Line, `%s lacks its ")"`, placeholderStart)
		case !known:
			p.Errorf(n.Line, "task %q has no axis %q%s", f.Key, axis, p.Suggest(axis, maps.Keys(f.axes)))
			value = axis // so that no empty value is reported too
		case isDetail:
			if value, known = details[detail]; !known {
				p.Errorf(n.Line, "the value %q of the axis %q has no detail %q", c[axis], axis, detail)
			}
		}
		if text = after; p.expand(n.Line, len(value)) {
			out.WriteString(value)
		}
	}
}

// variantsNamed returns the tasks that a name in a list stands for. from is the variant that has the list, if any.
func (p *parser) variantsNamed(item *document.Node, what string, from combination) (names []string) {
	name := p.Text(item, "each of "+what)
	f, wanted := p.families[name], combination{}
	if base, values := spec.SplitVariant(name); f == nil && values != nil {
		f, wanted = p.families[base], values
	}
	switch {
	case item.Kind != document.Scalar:
		return nil
	case f == nil:
		p.Errorf(item.Line, "unknown task %q in %s%s", name, what, p.Suggest(name, maps.Keys(p.families)))
		return nil
	case !p.checkCombination(item.Line, f, wanted):
		return nil
	case f.axes == nil:
		return []string{name}
	case !p.expand(item.Line, len(f.variants)*itemBytes):
		return nil
	}
	for axis, value := range from {
		if _, given := wanted[axis]; !given && f.axes[axis] != nil {
			wanted[axis] = value
		}
	}
	for i, variant := range f.variants {
		if wanted.agrees(variant) {
			names = append(names, f.names[i])
		}
	}
	if len(names) == 0 && len(f.variants) > 0 {
		p.Errorf(item.Line, "%s need %s, which its matrix does not have", what, wanted.name(f.Key))
	}
	return names
}

// nameVariants reports whether they are within the limits.
func (p *parser) nameVariants(f *family) bool {
	for _, variant := range f.variants {
		name := variant.name(f.Key)
		if _, taken := p.taskLines[name]; taken {
			p.Errorf(f.Line, "there is already a task %q", name)
		} else if len(name) > maxNameLength && variant != nil {
			p.Errorf(f.Line, "the name that begins %.60q has more than %d bytes", name, maxNameLength)
			return false
		}
		f.names, p.taskLines[name] = append(f.names, name), f.Line
	}
	if len(p.taskLines) > maxTasks {
		p.Errorf(f.Line, "with this task the file has more than the limit of %d", maxTasks)
	}
	return len(p.taskLines) <= maxTasks
}
