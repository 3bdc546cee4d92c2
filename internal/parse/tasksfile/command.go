package tasksfile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// This file has the keys that say what a task runs, and how: command, script, shell and working_directory.

// maxArgumentBytes is the longest argument that Linux passes to a program.
const maxArgumentBytes = 128<<10 - 1

var commandKeys = slices.Concat(
	oneOf(
		document.CustomKey("command", "What the task runs. A string is run by sh -c, and only its last command counts. A list is a program and its exact arguments.",
			commandSchema, (*taskDraft).readCommand),
		document.CustomKey("script", "What the task runs, in place of command: a text or a list of lines. It stops at the first line or pipe that fails.",
			scriptSchema, (*taskDraft).readScript),
	),
	document.Keys[taskDraft]{
		document.CustomKey("shell", "The program that runs the script, such as bash, sh or python3, or a list of a program and its options. By default a script runs in bash if the machine has it, and otherwise in sh.",
			shellSchema, (*taskDraft).readShell),
		document.NewKey("working_directory", "The folder in which the command starts, relative to the task's folder. Other paths still start at the task's folder.",
			workingDirectoryType, func(t *taskDraft, folder string) { t.WorkingDirectory = folder }),
		document.NewKey("extra_args", "More arguments for the command. No shell splits or expands them.",
			document.Texts, func(t *taskDraft, args []string) { t.ExtraArgs = args }),
	},
)

var (
	commandSchema = &document.Schema{
		Type: []string{"string", "number", "boolean", "array"}, Items: document.Text.Schema, MinItems: 1, Examples: []any{"make test"},
	}
	scriptSchema = commandSchema.With(func(s *document.Schema) { s.Items = document.AnyOf(document.Text.Schema, document.Texts.Schema) })
	shellSchema  = &document.Schema{Type: []string{"string", "array"}, Items: document.Text.Schema, MinItems: 1, Examples: []any{"bash", "sh", "python3"}}
)

func (t *taskDraft) readCommand(r *document.Reader, n *document.Node) {
	t.commandLine = n.Line
	if n.Kind != document.List {
		t.Script = r.Text(n, "command")
		if strings.TrimSpace(t.Script) == "" && n.Kind == document.Scalar {
			r.Errorf(n.Line, "command is empty")
		}
		return
	}
	t.Command = r.Texts(n, "command")
	if len(t.Command) == 0 || t.Command[0] == "" && n.Items[0].Kind == document.Scalar {
		r.Strictf(n.Line, "command is empty")
		return
	}
	if program := t.Command[0]; strings.Contains(program, " ") && !strings.Contains(program, "/") {
		r.Warnf(n.Line, `a list is one program and its arguments, and %q is hardly a program; put a list of lines under "script"`, program)
	}
	t.warnOfIgnoredFailure(r, shell.IgnoredFailureIn(t.Command))
}

func (t *taskDraft) readScript(r *document.Reader, n *document.Node) {
	t.commandLine = n.Line
	t.StopOnError = true
	var lines []string
	allAreText := true
	for _, line := range scriptLines(n) {
		lines = append(lines, r.Text(line, "each line of script"))
		allAreText = allAreText && line.Kind == document.Scalar
	}
	t.Script = strings.Join(lines, "\n")
	if n.Joined {
		r.Warnf(n.Line, `YAML joins these lines into one command; write "script: |" to keep them apart, or "script: >" if that is meant`)
	}
	if found := foreignVariable.FindString(singleQuoted.ReplaceAllString(t.Script, "")); found != "" {
		r.Warnf(n.Line, "%s is from another CI system, and has no meaning here; docs/migrating.md lists what to use", found)
	}
	if strings.TrimSpace(t.Script) == "" && allAreText {
		r.Errorf(n.Line, "script is empty")
	}
}

var (
	// foreignVariable matches an expression of GitHub Actions, and the best-known variables of that and of GitLab CI.
	foreignVariable = regexp.MustCompile(`\$\{\{[^}]{0,80}\}\}|\$\{?(GITHUB_(SHA|REF|REF_NAME|BASE_REF|ENV|OUTPUT|PATH|WORKSPACE)|CI_COMMIT_[A-Z_]+|CI_PROJECT_DIR)\b\}?`)
	singleQuoted    = regexp.MustCompile(`'[^']*'`)
)

// scriptLines flattens the lists in a script, so that an alias can stand for several of its lines.
func scriptLines(n *document.Node) (lines []*document.Node) {
	if n.Kind != document.List {
		return []*document.Node{n}
	}
	for _, item := range n.Items {
		lines = append(lines, scriptLines(item)...)
	}
	return lines
}

// readShell completes what was written to the start of a command, to which only the script has to be added.
func (t *taskDraft) readShell(r *document.Reader, n *document.Node) {
	t.shellLine = n.Line
	var words []string
	if n.Kind == document.List {
		words = r.Texts(n, "shell")
	} else {
		words = strings.Fields(r.Text(n, "shell"))
	}
	option := scriptOption(words)
	// GitHub Actions has "{0}" where the script's file goes.
	if option != "" && words[len(words)-1] == "{0}" {
		words = words[:len(words)-1]
	}
	switch {
	case n.Kind == document.Map:
		// That has been reported.
	case len(words) == 0 || words[0] == "" || strings.HasPrefix(words[0], "-"):
		r.Errorf(n.Line, "shell must name a program, such as bash, sh or python3")
	case n.Kind == document.Scalar && strings.ContainsAny(n.Text, `"'`):
		r.Errorf(n.Line, "quotes in shell are not read; write it as a list of the program and its options")
	case slices.Contains(words, "{0}"):
		r.Errorf(n.Line, `shell has no "{0}", since the script is passed as text; end it with the option that takes a script, as in [pwsh, -Command]`)
	case option == "" && len(words) == 1:
		r.Errorf(n.Line, "it is not known how %q takes a script; add the option that does, as in [pwsh, -Command]%s", words[0],
			r.Suggest(words[0], slices.Values([]string{"bash", "node", "perl", "python3", "ruby"})))
	case option == "" || endsWithOption(words, option):
		t.Shell = words
	default:
		t.Shell = slices.Concat(words, []string{option})
	}
}

var pythonName = regexp.MustCompile(`^(python|pypy)[\d.]*$`)

// scriptOption returns the option after which a well-known program takes a script's text, or "". The program need not
// be the first word, as in "env bash".
func scriptOption(words []string) string {
	for _, word := range words {
		switch name := shell.ProgramName(word); {
		case shell.IsShell(word), pythonName.MatchString(name):
			return "-c"
		case name == "node", name == "perl", name == "ruby":
			return "-e"
		}
	}
	return ""
}

var shortOptions = regexp.MustCompile(`^-[a-z]+$`)

// endsWithOption reports whether the last word is a short option, or several that end with it, as "-euc" does with "-c".
func endsWithOption(words []string, option string) bool {
	last := words[len(words)-1]
	return shortOptions.MatchString(last) && strings.HasSuffix(last, option[1:])
}

var workingDirectoryType = document.NewType(document.Text.Schema, readWorkingDirectory)

// readWorkingDirectory returns "" for the task's folder itself.
func readWorkingDirectory(r *document.Reader, n *document.Node, what string) string {
	folder := localPathType.Read(r, n, what)
	warnOfReferenceInPath(r, n, what)
	if strings.Contains(folder, `\`) {
		r.Errorf(n.Line, `%s must have "/" between its folders, also for Windows`, what)
	}
	if folder == "." {
		return ""
	}
	return folder
}

// finishCommand checks a task's scripts, which is possible only once its shell is known.
func (t *taskDraft) finishCommand(r *document.Reader) {
	if t.Script == "" && (t.Rerun == nil || t.Rerun.Script == "") {
		if t.Command != nil && t.Shell != nil && !t.inherits("shell") {
			r.Warnf(t.shellLine, "shell has no effect, since the command of %s is a list, which no shell reads", t.what)
		}
		t.Shell = nil
		return
	}
	t.checkScript(r, t.commandLine, t.Script)
	if t.Rerun != nil {
		t.checkScript(r, t.rerunLine, t.Rerun.Script)
	}
	if !t.StopOnError && t.HasPOSIXShell() {
		t.warnOfIgnoredFailure(r, shell.IgnoredFailure(t.Script, t.Shell...))
	}
}

// quotedOrComment roughly matches the parts of a script in which any character may be meant as it is.
var quotedOrComment = regexp.MustCompile(`'[^']*'|"[^"]*"|(?m)(^|\s)#.*`)

func (t *taskDraft) checkScript(r *document.Reader, line int, script string) {
	// A worker moves a long script to a file, but only for a shell that it recognises.
	if t.Shell != nil && len(script) > maxArgumentBytes && shell.ScriptIndex(append(slices.Clip(t.Shell), "script")) == 0 {
		r.Errorf(line, "a script for %s must be shorter than 128 KiB; commit it as a file, and run that", t.Shell[0])
	}
	if !t.HasPOSIXShell() {
		if found := spec.FindSubstitution(script); found != "" {
			r.Errorf(line, "%s cannot be quoted safely in a script for %s; pass it in extra_args, or read an environment variable", found, t.Shell[0])
		}
		return
	}
	if space := document.FindOddSpace(quotedOrComment.ReplaceAllString(script, "")); space != "" {
		r.Warnf(line, "the command has %s, at which the shell does not split words; type an ordinary space", space)
	}
	if t.StopOnError && !shell.CanMakeStrict(script) {
		r.Warnf(line, `the script of %s is too long or cannot be parsed, so it goes on after a failure before "&&" or after "!"`, t.what)
	}
}

func (t *taskDraft) warnOfIgnoredFailure(r *document.Reader, found shell.Unchecked) {
	if found.Line > 0 {
		r.Warnf(t.commandLine, "%s", found.WarningWithCure(t.what, `use "script" in place of "command" to stop at the first failure`))
	}
}
