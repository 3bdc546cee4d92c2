package shell

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxCheckedBrackets bounds the nesting of the scripts that parseWritten parses. It runs for every task of a tasks
// file, which anyone may have written, and the parser is slow on deep nesting.
const maxCheckedBrackets = 1000

// The reasons for which a failure goes unnoticed. Each has its cure after a semicolon.
const (
	onlyLastCounts   = `only the last command counts; start it with "set -e"`
	onlyLastInPipe   = `only the last command of a pipeline counts; run it in bash with "set -o pipefail"`
	errexitSparesAnd = `"set -e" ignores a failure before "&&"; put the commands on separate lines`
)

// errexitOption matches the options that make a shell stop at a failed command.
var errexitOption = regexp.MustCompile(`^(-[a-zA-Z]*e[a-zA-Z]*|errexit)$`)

// Unchecked is a command whose failure does not fail its script. The zero value means that there is none.
type Unchecked struct {
	// Line is counted from 1.
	Line   int
	reason string
}

// Warning describes the problem of something that runs the script, such as `task "test"`.
func (u Unchecked) Warning(subject string) string {
	return fmt.Sprintf("%s passes even if line %d of its command fails, because %s", subject, u.Line, u.reason)
}

// WarningWithCure is Warning with other advice than to change the script.
func (u Unchecked) WarningWithCure(subject, cure string) string {
	cause, _, _ := strings.Cut(u.reason, "; ")
	return Unchecked{Line: u.Line, reason: cause + "; " + cure}.Warning(subject)
}

// IgnoredFailure finds the first command of a script whose failure would go unnoticed, because the shell carries on
// and reports only the exit code of the last command. options are the shell's own, such as "-e". It finds nothing in a
// script that cannot be parsed.
func IgnoredFailure(script string, options ...string) Unchecked {
	// Most scripts are one simple line, and need not be parsed.
	if !strings.ContainsAny(strings.TrimSpace(script), "\n|") && !strings.Contains(script, "done") {
		return Unchecked{}
	}
	file := parseWritten(script)
	if file == nil {
		return Unchecked{}
	}
	c := &checker{script: script, checksPipes: strings.Contains(script, "PIPESTATUS")}
	c.set(options)
	return c.list(file.Stmts, false)
}

// parseWritten parses a script as it stands in a tasks file. It returns nil if the script is malformed or too large.
func parseWritten(script string) *syntax.File {
	brackets := strings.Count(script, "(") + strings.Count(script, "{") + strings.Count(script, "[")
	if len(script) > maxParsedBytes || brackets > maxCheckedBrackets {
		return nil
	}
	// In Bash's syntax, a substitution such as <(REVISION) is a valid word.
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	return file
}

// IgnoredFailureIn is IgnoredFailure for a command such as "bash -c SCRIPT". It finds nothing in other commands.
func IgnoredFailureIn(argv []string) Unchecked {
	i := ScriptIndex(argv)
	if i == 0 {
		return Unchecked{}
	}
	return IgnoredFailure(argv[i], argv[1:i]...)
}

// checker follows the shell's options through a script, in the order of its text.
type checker struct {
	script string
	// stopsAtFailures is set by "set -e". It stays set after "set +e", whose author has chosen to go on.
	stopsAtFailures bool
	checksPipes     bool
}

func (c *checker) set(options []string) {
	c.stopsAtFailures = c.stopsAtFailures || slices.ContainsFunc(options, errexitOption.MatchString)
	c.checksPipes = c.checksPipes || slices.Contains(options, "pipefail")
}

// list checks statements that run one after the other. dropped says that nothing looks at the last one's exit code.
func (c *checker) list(statements []*syntax.Stmt, dropped bool) Unchecked {
	if len(statements) == 0 || alwaysFails(statements[len(statements)-1]) {
		return Unchecked{}
	}
	for i, statement := range statements[:len(statements)-1] {
		next := statements[i+1]
		// Whoever joins commands with ";" on one line has chosen to go on.
		goesOn := next.Pos().Line() > statement.End().Line() && !c.readsExitCode(next)
		if found := c.statement(statement, goesOn); found.Line > 0 {
			return found
		}
	}
	return c.statement(statements[len(statements)-1], dropped)
}

// statement checks one statement. dropped says that nothing looks at its exit code.
func (c *checker) statement(statement *syntax.Stmt, dropped bool) Unchecked {
	if statement == nil || statement.Background {
		return Unchecked{}
	}
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if programOf(statement) == "set" {
			for _, word := range command.Args[1:] {
				c.set([]string{word.Lit()})
			}
		}
		return uncheckedIf(dropped && !c.stopsAtFailures && !isHarmless(statement), statement, onlyLastCounts)
	case *syntax.BinaryCmd:
		return c.binary(command, dropped)
	case *syntax.Block:
		return c.list(command.Stmts, dropped)
	case *syntax.Subshell:
		inner := *c
		return inner.list(command.Stmts, dropped && !c.stopsAtFailures)
	case *syntax.TimeClause:
		return c.statement(command.Stmt, dropped)
	case *syntax.ForClause:
		// A loop's exit code is that of its last round alone.
		return c.list(command.Do, true)
	case *syntax.WhileClause:
		return c.list(command.Do, true)
	case *syntax.IfClause:
		var found Unchecked
		for branch := command; branch != nil; branch = branch.Else {
			found = cmp.Or(found, c.list(branch.Then, dropped))
		}
		return found
	case *syntax.CaseClause:
		var found Unchecked
		for _, item := range command.Items {
			found = cmp.Or(found, c.list(item.Stmts, dropped))
		}
		return found
	}
	return Unchecked{}
}

func (c *checker) binary(command *syntax.BinaryCmd, dropped bool) Unchecked {
	left, right := command.X, command.Y
	switch command.Op {
	case syntax.OrStmt:
		return Unchecked{} // it handles the failure itself
	case syntax.AndStmt:
		reason := onlyLastCounts
		if c.stopsAtFailures {
			reason = errexitSparesAnd
		}
		return cmp.Or(uncheckedIf(dropped && !isCondition(left), left, reason), c.statement(left, false), c.statement(right, dropped))
	}
	// A pipeline that ends in one of these only shows or keeps the output, so its author cares about the first command.
	onlyShows := slices.Contains([]string{"tee", "tail"}, programOf(right))
	return cmp.Or(uncheckedIf(onlyShows && !c.checksPipes && !isHarmless(left), left, onlyLastInPipe), c.statement(right, dropped))
}

func uncheckedIf(condition bool, statement *syntax.Stmt, reason string) Unchecked {
	if !condition {
		return Unchecked{}
	}
	return Unchecked{Line: int(statement.Pos().Line()), reason: reason}
}

// programOf returns the first word of a simple command, and "" for any other statement.
func programOf(statement *syntax.Stmt) string {
	if call, isCall := statement.Cmd.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
		return call.Args[0].Lit()
	}
	return ""
}

// isHarmless reports whether a statement is a simple command that tests nothing.
func isHarmless(statement *syntax.Stmt) bool {
	harmless := []string{":", "break", "continue", "echo", "exec", "exit", "printf", "set", "shift", "sleep", "trap", "true", "umask", "unset"}
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	return isCall && (len(call.Args) == 0 || slices.Contains(harmless, programOf(statement)))
}

// isCondition reports whether a statement before "&&" only decides whether the rest runs, as "[ -e file ]" does.
func isCondition(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return command.Op == syntax.OrStmt || isCondition(command.X) && isCondition(command.Y)
	}
	return isHarmless(statement) || slices.Contains([]string{"[", "test", "command", "type", "which"}, programOf(statement))
}

// alwaysFails reports whether a statement is "exit" with a number other than 0.
func alwaysFails(statement *syntax.Stmt) bool {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	return isCall && programOf(statement) == "exit" && len(call.Args) == 2 && strings.Trim(call.Args[1].Lit(), "0") != ""
}

// readsExitCode searches the statement's text, since a walk of its tree at each level of nesting could take long.
func (c *checker) readsExitCode(statement *syntax.Stmt) bool {
	start := min(statement.Pos().Offset(), uint(len(c.script)))
	text := c.script[start:max(start, min(statement.End().Offset(), uint(len(c.script))))]
	return strings.Contains(text, "$?") || strings.Contains(text, "${?")
}
