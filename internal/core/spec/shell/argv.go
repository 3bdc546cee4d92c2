package shell

import (
	"path"
	"slices"
	"strings"
)

// A launcher is a script for sh that chooses a shell on the task's machine, and has it run the script in "$1".
const (
	preferBash     = `if command -v bash >/dev/null 2>&1; then exec bash --norc -c "$@"; fi; exec sh -c "$@"`
	preferPipefail = `if (set -o pipefail) 2>/dev/null || ! command -v bash >/dev/null 2>&1; then exec sh -c "$@"; fi; exec bash --norc --posix -c "$@"`
)

// BashOrSh returns the start of a command that runs a script in bash, or in sh on a machine without bash. The script
// and its arguments follow it as they follow "sh -c".
func BashOrSh() []string { return []string{"sh", "-c", preferBash, "sh"} }

// ShWithPipefail is like BashOrSh, but uses sh if that has pipefail. Otherwise bash stands in for it, in POSIX mode.
func ShWithPipefail() []string { return []string{"sh", "-c", preferPipefail, "sh"} }

// ProgramName returns the name of the program at a path, which may be one of Windows.
func ProgramName(file string) string {
	return strings.TrimSuffix(path.Base(strings.ReplaceAll(file, `\`, "/")), ".exe")
}

// IsShell reports whether a word names a shell that follows POSIX in its quoting and in "set -e".
func IsShell(word string) bool {
	return slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}, ProgramName(word))
}

// ScriptIndex returns the index of the script in a command such as "bash -eu -o pipefail -c SCRIPT", or in one that
// starts with BashOrSh or ShWithPipefail. It returns 0 for a command of any other form.
func ScriptIndex(argv []string) int {
	for _, launcher := range [][]string{BashOrSh(), ShWithPipefail()} {
		if len(argv) > len(launcher) && slices.Equal(argv[:len(launcher)], launcher) {
			return len(launcher)
		}
	}
	if len(argv) == 0 || !IsShell(argv[0]) {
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
