package spec

import (
	"errors"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/types"
)

// HasPOSIXShell reports whether the task's scripts are for sh or its like, and not in another language.
func (t *Task) HasPOSIXShell() bool {
	return t.Shell == nil || slices.ContainsFunc(t.Shell, shell.IsShell)
}

// FindSubstitution returns the first <(NAME) of a script that would be replaced in a whole or a partial run, or "".
func FindSubstitution(script string) string {
	vars := variablesOf(&types.Task{})
	vars[testsName], vars[testsRegexName] = "", ""
	if found := vars.template(script).Substitutions; len(found) > 0 {
		return "<(" + found[0].Name + ")"
	}
	return ""
}

// shellCommand returns the argv that runs one of the task's scripts. The executor appends the extra arguments, which
// reach a shell script's last command unparsed through "$@".
func (t *Task) shellCommand(template shell.Template) []string {
	switch {
	case !t.HasPOSIXShell():
		return t.interpreterCommand(template)
	case t.StopOnError:
		return t.strictCommand(template)
	}
	script, err := template.Script()
	if err != nil {
		return refusal(err)
	}
	program := t.Shell
	if program == nil {
		program = []string{"sh", "-c"}
	}
	if len(t.ExtraArgs) > 0 {
		return slices.Concat(program, []string{strings.TrimRight(script, " \t\n") + ` "$@"`, "sh"})
	}
	return slices.Concat(program, []string{script})
}

func (t *Task) strictCommand(template shell.Template) []string {
	script, needsPipefail, err := template.StrictScript(len(t.ExtraArgs) > 0)
	if err != nil {
		return refusal(err)
	}
	program := t.Shell
	switch {
	case program == nil:
		program = shell.BashOrSh()
	case needsPipefail && slices.Equal(program, []string{"sh", "-c"}):
		program = shell.ShWithPipefail()
	}
	// The last word is $0, with which the shell starts its errors.
	return slices.Concat(program, []string{script, "script"})
}

// interpreterCommand returns the argv for a script in a language whose quoting is unknown, and that can therefore
// take no values.
func (t *Task) interpreterCommand(template shell.Template) []string {
	if len(template.Substitutions) > 0 {
		return refusal(errors.New("values can be substituted only into a script for a POSIX shell"))
	}
	argv := slices.Concat(t.Shell, []string{template.Tail})
	// These programs go on reading options of their own after the script.
	if len(t.ExtraArgs) > 0 && slices.Contains([]string{"node", "perl", "ruby"}, shell.ProgramName(t.Shell[0])) {
		argv = append(argv, "--")
	}
	return argv
}

// refusal returns a command that stands in for a script which cannot be run safely. It prints the reason and fails.
func refusal(reason error) []string {
	return []string{"sh", "-c", `printf '%s\n' ` + shell.Quote("scheduler: "+reason.Error()) + " >&2; exit 1"}
}
