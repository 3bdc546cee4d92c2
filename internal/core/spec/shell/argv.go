package shell

import (
	"path"
	"slices"
	"strings"
)

// ScriptIndex returns the index of the script in a command such as "bash -eu -o pipefail -c SCRIPT". It returns 0 for
// a command of any other form.
func ScriptIndex(argv []string) int {
	if len(argv) == 0 || !slices.Contains([]string{"sh", "bash", "dash"}, path.Base(strings.ReplaceAll(argv[0], `\`, "/"))) {
		return 0
	}
	hasScript := false
	for i := 1; i < len(argv); i++ {
		switch option := argv[i]; {
		case strings.HasPrefix(option, "--"):
		case strings.HasPrefix(option, "-"), strings.HasPrefix(option, "+"):
			hasScript = hasScript || strings.Contains(option, "c")
			if strings.ContainsAny(option, "oO") {
				i++ // the next argument is the name of an option
			}
		case hasScript:
			return i
		default:
			return 0
		}
	}
	return 0
}
