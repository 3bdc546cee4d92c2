package spec

import (
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
)

// shellCommand returns the argv that runs one of the task's scripts. If a value cannot be substituted safely,
// none of the script runs: the command only prints the reason and fails.
func (t *Task) shellCommand(template shell.Template) []string {
	script, err := template.Script()
	if err != nil {
		return []string{"sh", "-c", `printf '%s\n' ` + shell.Quote("scheduler: "+err.Error()) + " >&2; exit 1"}
	}
	if len(t.ExtraArgs) == 0 {
		return []string{"sh", "-c", script}
	}
	// The executor appends the extra arguments, which reach the script's last command unparsed through "$@".
	return []string{"sh", "-c", strings.TrimRight(script, " \t\n") + ` "$@"`, "sh"}
}
