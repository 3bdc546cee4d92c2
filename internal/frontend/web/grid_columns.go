package web

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// maxColumns is how many columns fit on a laptop's screen. If there are more tasks, tasks whose names begin alike
	// share a column.
	maxColumns = 32
	// maxFailingColumns is how many failing tasks also get a column of their own when tasks share columns.
	maxFailingColumns = 10
	// wordSeparators are the characters that end a word in a task's name.
	wordSeparators = "-_/.: [,"
)

// column shows one task, or a group of tasks that are next to each other in order of name.
type column struct {
	Label string
	Tasks []string
	// Link leads to the attempts of a single task, or to a grid with only the tasks of a group.
	Link string
}

// Title says in full which tasks the column shows.
func (c column) Title() string {
	if len(c.Tasks) == 1 {
		return c.Tasks[0]
	}
	return fmt.Sprintf("%d tasks, from %s to %s", len(c.Tasks), c.Tasks[0], c.Tasks[len(c.Tasks)-1])
}

// columnsOf arranges sorted task names into at most maxColumns columns. If the names are long, it also returns the
// prefix that they all share, and leaves that out of the labels.
func columnsOf(names, failing []string) (columns []column, sharedPrefix string) {
	if len(names) == 0 {
		return nil, ""
	}
	var groups [][]string
	if len(names) <= maxColumns {
		groups = slices.Collect(slices.Chunk(names, 1))
	} else {
		for _, name := range failing {
			if _, shown := slices.BinarySearch(names, name); shown && len(groups) < maxFailingColumns {
				groups = append(groups, []string{name})
			}
		}
		groups = append(groups, groupNames(names, maxColumns-len(groups))...)
	}
	if len(names) > 1 && len(names[0]) > 20 {
		sharedPrefix = commonWords(names)
	}
	for _, group := range groups {
		columns = append(columns, column{Label: strings.TrimPrefix(groupLabel(group, names), sharedPrefix), Tasks: group})
	}
	return columns, sharedPrefix
}

// groupLabel returns a label such as "Test-* (40)" for a group that has every name with its prefix, and one such as
// "Test-Android – Mac (25)" for a group that has only some of them.
func groupLabel(group, names []string) string {
	if len(group) == 1 {
		return group[0]
	}
	prefix := commonWords(group)
	start, _ := slices.BinarySearch(names, group[0])
	hasPrefix := func(i int) bool { return i >= 0 && i < len(names) && strings.HasPrefix(names[i], prefix) }
	if !hasPrefix(start-1) && !hasPrefix(start+len(group)) {
		return fmt.Sprintf("%s* (%d)", prefix, len(group))
	}
	first := throughWordAt(group[0], len(prefix))
	last := throughWordAt(group[len(group)-1], len(prefix))
	return fmt.Sprintf("%s – %s (%d)", first, strings.TrimPrefix(last, prefix), len(group))
}

// commonWords returns the whole words, with the separator after them, that begin all of some sorted names. It is always
// shorter than each name.
func commonWords(names []string) string {
	first, last := names[0], names[len(names)-1]
	n := 0
	for n < len(first)-1 && n < len(last) && first[n] == last[n] {
		n++
	}
	return first[:strings.LastIndexAny(first[:n], wordSeparators)+1]
}

// throughWordAt returns a name from its beginning to the end of the word that starts at an index.
func throughWordAt(name string, index int) string {
	if end := strings.IndexAny(name[index:], wordSeparators); end >= 0 {
		return name[:index+end]
	}
	return name
}

// splitByNextWord splits sorted names by the first word that they do not all share.
func splitByNextWord(names []string) (groups [][]string) {
	wordIndex := len(commonWords(names))
	start := 0
	for i := 1; i <= len(names); i++ {
		if i == len(names) || throughWordAt(names[i], wordIndex) != throughWordAt(names[start], wordIndex) {
			groups = append(groups, names[start:i])
			start = i
		}
	}
	return groups
}

// groupNames divides sorted names into at most maxGroups groups. It splits them by their words, and then keeps splitting
// the largest group that is too large for a grid of its own, for as long as there is room for the parts. If the words
// give one group or too many, it falls back on groups of equal size.
func groupNames(names []string, maxGroups int) [][]string {
	groups := splitByNextWord(names)
	if len(groups) > maxGroups || len(groups) == 1 {
		return slices.Collect(slices.Chunk(names, (len(names)+maxGroups-1)/maxGroups))
	}
	for {
		largest := -1
		for i, group := range groups {
			parts := len(splitByNextWord(group))
			canSplit := len(group) > maxColumns && parts > 1 && len(groups)+parts-1 <= maxGroups
			if canSplit && (largest < 0 || len(group) > len(groups[largest])) {
				largest = i
			}
		}
		if largest < 0 {
			return groups
		}
		groups = slices.Replace(groups, largest, largest+1, splitByNextWord(groups[largest])...)
	}
}
