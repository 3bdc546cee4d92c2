package spec

import "strings"

// SplitVariant splits the name of a matrix's task, such as test[os=Linux,shard=2], into its base and the
// value of each axis. Any other name is returned as it is, with nil values.
func SplitVariant(name string) (base string, values map[string]string) {
	open := strings.LastIndex(name, "[")
	if open <= 0 || !strings.HasSuffix(name, "]") || !strings.Contains(name[open:], "=") {
		return name, nil
	}
	values = map[string]string{}
	for pair := range strings.SplitSeq(name[open+1:len(name)-1], ",") {
		axis, value, _ := strings.Cut(pair, "=")
		values[strings.TrimSpace(axis)] = strings.TrimSpace(value)
	}
	return name[:open], values
}

// Selector returns a function that reports whether a text selects a task name. A text selects the
// identical name, and the tasks of a matrix that have its base and its values: both "test" and
// "test[os=Linux]" select test[os=Linux,shard=2].
func Selector(text string) func(name string) bool {
	base, wanted := SplitVariant(text)
	return func(name string) bool {
		if name == text {
			return true
		}
		if !strings.HasPrefix(name, base) {
			return false
		}
		nameBase, values := SplitVariant(name)
		for axis, value := range wanted {
			if got, ok := values[axis]; !ok || got != value {
				return false
			}
		}
		return nameBase == base
	}
}
