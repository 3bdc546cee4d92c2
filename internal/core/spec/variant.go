package spec

import "strings"

// SplitVariant takes a name such as test[os=Linux,shard=2] apart. Any other name has no values.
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

// Selector returns what tells the names that a text stands for: itself, or those of its matrix that have its values.
func Selector(text string) func(name string) bool {
	base, wanted := SplitVariant(text)
	return func(name string) bool {
		if name == text || !strings.HasPrefix(name, base) {
			return name == text
		}
		itsBase, values := SplitVariant(name)
		for axis, value := range wanted {
			if has, ok := values[axis]; !ok || has != value {
				return false
			}
		}
		return itsBase == base
	}
}
