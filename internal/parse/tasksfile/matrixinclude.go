package tasksfile

import (
	"maps"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// inclusion is an entry of a matrix's "include". It gives its details to the combinations that have its values, and
// adds a combination if there is none.
type inclusion struct {
	line   int
	values combination
	// details are the entry's keys that are no axes. <(matrix.NAME) is replaced by one.
	details map[string]string
}

// include applies the entries of "include" to a template whose exclusions have been applied.
func (e *expander) include(items []*document.Node, t *template) {
	if len(items) > maxCombinations {
		e.Errorf(items[0].Line, "include has more than the limit of %d entries", maxCombinations)
		t.combinations = nil
		return
	}
	var entries []map[string]string
	for _, item := range items {
		entries = append(entries, readTextMap(e.Reader, item, "each of include"))
		// Each entry is compared with every combination, and its details may be copied for each.
		if !e.charge(item.Line, (1+len(item.Entries))*(len(t.combinations)+len(items))*bytesPerItem) {
			t.combinations = nil
			return
		}
	}
	onlyListed := len(t.axes) == 0
	if onlyListed {
		t.combinations = nil
		for _, axis := range commonAxes(entries) {
			t.axes[axis] = axisValues{}
		}
	}
	if len(t.axes) == 0 {
		e.Errorf(items[0].Line, "a matrix with only include needs a key that has a word as its value in every entry, to name the tasks by")
		return
	}
	t.detailLines, t.usedDetails = map[string]int{}, map[string]bool{}
	for i, entry := range entries {
		in := t.splitInclusion(items[i].Line, entry)
		t.inclusions = append(t.inclusions, in)
		if !slices.ContainsFunc(t.combinations, in.values.agrees) {
			e.addCombination(in, t)
		} else if onlyListed {
			e.Errorf(in.line, "include has the combination %s twice", in.values.name(""))
		}
	}
}

// commonAxes returns the keys that every entry has, with a value that can be part of a name.
func commonAxes(entries []map[string]string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(entries[0])), func(key string) bool {
		return !axisPattern.MatchString(key) ||
			slices.ContainsFunc(entries, func(entry map[string]string) bool { return !valuePattern.MatchString(entry[key]) })
	})
}

func (t *template) splitInclusion(line int, entry map[string]string) inclusion {
	in := inclusion{line: line, values: combination{}, details: map[string]string{}}
	for key, value := range entry {
		if t.axes[key] != nil {
			in.values[key] = value
			continue
		}
		in.details[key] = value
		if t.detailLines[key] == 0 {
			t.detailLines[key] = line
		}
	}
	return in
}

func (e *expander) addCombination(in inclusion, t *template) {
	for _, axis := range slices.Sorted(maps.Keys(t.axes)) {
		value, given := in.values[axis]
		switch {
		case !given:
			e.Errorf(in.line, "no combination has %s, so this entry of include adds one, and needs a value for the axis %q too", in.values.name(""), axis)
			return
		case !valuePattern.MatchString(value):
			e.Errorf(in.line, `the value %q goes into a name, and so must be letters, digits and "_.+:/@-"; give other text under a key that is no axis`, value)
			return
		}
	}
	if len(t.combinations) >= maxCombinations {
		e.Errorf(in.line, "the matrix has more than the limit of %d combinations", maxCombinations)
		return
	}
	for axis, value := range in.values {
		if t.axes[axis][value] == nil {
			t.axes[axis][value] = map[string]string{}
		}
	}
	t.combinations = append(t.combinations, in.values)
}

// detailsOf returns the details that "include" gives to a combination. A later entry wins over an earlier one.
func (t *template) detailsOf(c combination) map[string]string {
	if t.inclusions == nil {
		return nil
	}
	details := map[string]string{}
	for _, in := range t.inclusions {
		if in.values.agrees(c) {
			maps.Copy(details, in.details)
		}
	}
	return details
}

// isAbsentDetail reports whether a text is nothing but the placeholder of a detail that only other combinations have.
func (x expansion) isAbsentDetail(text string) bool {
	name, isPlaceholder := strings.CutPrefix(text, placeholderStart)
	name, isClosed := strings.CutSuffix(name, ")")
	_, isGiven := x.details[name]
	return isPlaceholder && isClosed && !isGiven && x.detailLines[name] > 0
}

// warnOfUnusedDetails catches an axis that is misspelt in "include", which would pass for a detail.
func (e *expander) warnOfUnusedDetails(t *template) {
	for _, name := range slices.Sorted(maps.Keys(t.detailLines)) {
		if !t.usedDetails[name] && len(t.combinations) > 0 {
			e.Warnf(t.detailLines[name], "%q is no axis, and task %q has no %s%s), so it has no effect%s",
				name, t.Key, placeholderStart, name, e.Suggest(name, maps.Keys(t.axes)))
		}
	}
}
