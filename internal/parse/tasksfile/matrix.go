package tasksfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// maxCombinations bounds the tasks that one matrix makes, before exclusions.
const maxCombinations = 256

// Axes and their values become part of task names, and so of URLs and of commands that people type.
var (
	axisPattern  = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
	valuePattern = regexp.MustCompile(`^\w[\w.+:/@-]*$`)
)

// combination maps axes to one value each. It may leave out some of a matrix's axes.
type combination map[string]string

// agrees reports whether two combinations have the same values on the axes that they share.
func (c combination) agrees(other combination) bool {
	for axis, value := range c {
		if theirs, has := other[axis]; has && theirs != value {
			return false
		}
	}
	return true
}

// name returns a name such as base[os=Linux,shard=2]. It sorts the axes, so that a task keeps its name,
// and with that its history, when they are written in another order.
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

// axisValues maps each value of an axis to its details, which are texts by name.
type axisValues map[string]map[string]string

// matrixSchema describes the map that readMatrix reads. Its keys are the user's axes, apart from "exclude"
// and "include".
var matrixSchema = document.MapSchema(&document.Schema{
	Description:          "An axis: a list of its values, or a map from each value to its details. <(matrix.AXIS.DETAIL) is replaced by a detail.",
	Type:                 []string{"array", "object"},
	Items:                document.Text.Schema,
	MinItems:             1,
	AdditionalProperties: document.Types("object", "null"),
}).With(func(s *document.Schema) {
	exclusion := &document.Schema{Type: []string{"object"}, AdditionalProperties: document.Text.Schema}
	inclusions := &document.Schema{Type: []string{"array"}, Items: textMapSchema}
	s.Properties = map[string]*document.Schema{
		"exclude": document.ListSchema(exclusion).Described("The combinations to leave out."),
		"include": document.AnyOf(inclusions, s.AdditionalProperties).Described(
			"More combinations, or details for some that there are. <(matrix.NAME) is replaced by the value of a key that is no axis."),
	}
	s.Examples = []any{map[string][]string{"os": {"Linux", "Mac"}}}
})

// readMatrix sets a template's axes and combinations. Past a limit it leaves no combinations, so that no
// time is spent on them.
func (e *expander) readMatrix(n *document.Node, t *template) {
	t.axes = map[string]axisValues{}
	var exclusions, inclusions []*document.Node
	for _, axis := range e.Entries(n, "matrix") {
		listsMaps := slices.ContainsFunc(axis.Value.Items, func(item *document.Node) bool { return item.Kind == document.Map })
		switch {
		case axis.Key == "exclude" && axis.Value.Kind == document.Map:
			e.Errorf(axis.Line, "exclude must be a list, such as [{os: Mac}]")
			continue
		case axis.Key == "exclude":
			exclusions = e.Items(axis.Value, "exclude")
			continue
		case axis.Key == "include" && listsMaps:
			inclusions = axis.Value.Items
			continue
		case listsMaps:
			e.Errorf(axis.Line, `%q is taken for an axis, whose values are words; only "include" and "exclude" list combinations`, axis.Key)
			t.combinations = nil
			return
		}
		values := readAxis(e.Reader, axis)
		if len(values)*len(t.combinations) > maxCombinations {
			e.Errorf(axis.Line, "the matrix has more than the limit of %d combinations", maxCombinations)
			t.combinations = nil
			return
		}
		t.addAxis(axis.Key, values)
		if !e.charge(axis.Line, len(t.combinations)*len(t.axes)*bytesPerItem) {
			t.combinations = nil
		}
	}
	if len(t.axes) == 0 && inclusions == nil && n.Kind == document.Map {
		e.Errorf(n.Line, "a matrix needs an axis with its values, such as os: [Linux, Mac]")
	}
	for _, item := range exclusions {
		e.exclude(item, t)
	}
	if inclusions != nil {
		e.include(inclusions, t)
	}
}

// addAxis combines each of the template's combinations with each value of a new axis.
func (t *template) addAxis(axis string, values axisValues) {
	var combinations []combination
	for _, before := range t.combinations {
		for _, value := range slices.Sorted(maps.Keys(values)) {
			next := combination{axis: value}
			maps.Copy(next, before)
			combinations = append(combinations, next)
		}
	}
	t.axes[axis] = values
	t.combinations = combinations
}

// exclude removes the combinations that have all the values of one item of "exclude".
func (e *expander) exclude(item *document.Node, t *template) {
	excluded := combination{}
	for _, pair := range e.Entries(item, "each of exclude") {
		excluded[pair.Key] = e.Text(pair.Value, "the value of "+pair.Key)
	}
	before := len(t.combinations)
	if !t.checkCombination(e.Reader, item.Line, excluded) || !e.charge(item.Line, before*bytesPerItem) {
		return
	}
	t.combinations = slices.DeleteFunc(t.combinations, excluded.agrees)
	if before > 0 && len(t.combinations) == 0 {
		e.Errorf(item.Line, "exclude leaves nothing of the matrix")
	}
}

// readAxis reads a list of values, or a map of values to their details.
func readAxis(r *document.Reader, axis document.Entry) axisValues {
	if !axisPattern.MatchString(axis.Key) {
		r.Errorf(axis.Line, `the name of an axis must be letters, digits, "_" and "-", not %q`, axis.Key)
	}
	entries := axis.Value.Entries
	for _, item := range axis.Value.Items {
		entries = append(entries, document.Entry{Key: r.Text(item, "each value of "+axis.Key), Line: item.Line, Value: &document.Node{}})
	}
	if len(entries) == 0 {
		r.Errorf(axis.Line, "the axis %q needs a list of values, such as [a, b]", axis.Key)
	}
	values := axisValues{}
	for _, value := range entries {
		if !valuePattern.MatchString(value.Key) {
			r.Errorf(value.Line, `the value %q goes into a name, and so must be letters, digits and "_.+:/@-"; give other text as a detail: {name: {flags: "..."}}`, value.Key)
		} else if values[value.Key] != nil {
			r.Errorf(value.Line, "the axis %q has the value %q twice", axis.Key, value.Key)
		}
		values[value.Key] = readTextMap(r, value.Value, "the details of "+value.Key)
	}
	return values
}

// checkCombination reports whether the template's matrix has each axis and value of a combination, and
// notes an error if not.
func (t *template) checkCombination(r *document.Reader, line int, c combination) bool {
	for _, axis := range slices.Sorted(maps.Keys(c)) {
		values, has := t.axes[axis]
		if !has {
			t.reportUnknownAxis(r, line, axis)
			return false
		}
		if values[c[axis]] == nil {
			r.Errorf(line, "the axis %q of task %q has no value %q%s", axis, t.Key, c[axis], r.Suggest(c[axis], maps.Keys(values)))
			return false
		}
	}
	return true
}

func (t *template) reportUnknownAxis(r *document.Reader, line int, axis string) {
	r.Errorf(line, "task %q has no axis %q%s", t.Key, axis, r.Suggest(axis, maps.Keys(t.axes)))
}
