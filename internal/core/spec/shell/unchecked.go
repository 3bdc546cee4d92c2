package shell

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxCheckedBrackets bounds the nesting of the scripts that IgnoredFailure parses. It runs for every task of a tasks
// file, which anyone may have written, and the parser is slow on deep nesting.
const maxCheckedBrackets = 1000

// errexit matches the options that make a shell stop at a failed command, in the arguments of "set".
var errexit = regexp.MustCompile(`^(-[a-zA-Z]*e[a-zA-Z]*|errexit)$`)

// IgnoredFailure finds the first command of a script whose failure would go unnoticed, because sh carries on with
// the next line and reports only the exit code of the last command. It returns that command's line, counted from 1.
// It returns 0 if there is none, or if the script cannot be parsed.
func IgnoredFailure(script string) (line int) {
	brackets := strings.Count(script, "(") + strings.Count(script, "{") + strings.Count(script, "[")
	if !strings.Contains(strings.TrimSpace(script), "\n") || len(script) > maxParsedBytes || brackets > maxCheckedBrackets {
		return 0
	}
	// In Bash's syntax, a substitution such as <(REVISION) is a valid word.
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(script), "")
	if err != nil {
		return 0
	}
	for i := 0; i < len(file.Stmts)-1; i++ {
		statement, next := file.Stmts[i], file.Stmts[i+1]
		if stopsAtFailures(statement) {
			return 0
		}
		// Whoever joins commands with ";" on one line has chosen to go on.
		if next.Pos().Line() > statement.End().Line() && mayFailUnchecked(statement) && !readsExitCode(next) {
			return int(statement.Pos().Line())
		}
	}
	return 0
}

func stopsAtFailures(statement *syntax.Stmt) bool {
	call, isCall := statement.Cmd.(*syntax.CallExpr)
	return isCall && len(call.Args) > 0 && call.Args[0].Lit() == "set" &&
		slices.ContainsFunc(call.Args[1:], func(word *syntax.Word) bool { return errexit.MatchString(word.Lit()) })
}

// mayFailUnchecked leaves out the statements that test nothing, and those that handle a failure themselves.
func mayFailUnchecked(statement *syntax.Stmt) bool {
	if statement.Background {
		return false
	}
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		harmless := []string{":", "echo", "printf", "set", "trap", "true", "umask", "unset"}
		return len(command.Args) > 0 && !slices.Contains(harmless, command.Args[0].Lit())
	case *syntax.BinaryCmd:
		return command.Op != syntax.OrStmt
	case *syntax.ForClause, *syntax.Subshell, *syntax.Block, *syntax.TimeClause:
		return true
	}
	return false
}

func readsExitCode(statement *syntax.Stmt) bool {
	for node := range syntax.Preorder(statement) {
		if expansion, is := node.(*syntax.ParamExp); is && expansion.Param != nil && expansion.Param.Value == "?" {
			return true
		}
	}
	return false
}
