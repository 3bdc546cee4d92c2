package shell

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A strict script stops at the first line or pipe that fails. The options "set -e" and "set -o pipefail" do most of
// that, but leave two gaps through which a broken commit could pass:
//
//   - Some shells, such as dash before 0.5.13, have no pipefail. There a script with a pipe is refused.
//   - "set -e" ignores a failure before "&&", and the failure of a command that starts with "!". Such a line is
//     followed by a call of a function that returns the line's status. "set -e" does act on that call, and still lets
//     it pass wherever the script tolerates failures: after "set +e", or in a function that an "if" calls.
//
// Nothing is added on a line of its own, so the shell's errors keep their line numbers.
const (
	statusFunction = `scheduler_status() { return "$1"; }; `
	statusCheck    = `; scheduler_status $?`
	allArguments   = ` "$@"`

	tryPipefail = `set -e; if (set -o pipefail) 2>/dev/null; then set -o pipefail; `
	refusePipes = `else echo 'scheduler: this shell has no pipefail, so a failure in a pipe would go unnoticed; ` +
		`install bash, or write to a file in place of the pipe' >&2; exit 1; `
)

// writtenValue stands for each value while a script is parsed, so that no value has a say in where text is added.
const writtenValue = "<(VALUE)"

// insertion is a text to add to a script, at an offset in bytes.
type insertion struct {
	offset uint
	text   string
}

// StrictScript is like Script, but the result stops at the first line or pipe that fails. If passesArguments is set
// and the script ends with a simple command, that command gets the script's arguments. needsPipefail says that the
// script may run a pipe, and so refuses to start in a shell without that option.
func (t Template) StrictScript(passesArguments bool) (script string, needsPipefail bool, err error) {
	written := t.join(func(int) string { return writtenValue })
	needsPipefail = hasBar(written)
	var arguments, checks []insertion
	if file := parseWritten(written); file != nil {
		arguments, checks = argumentsForLast(file), statusChecks(file)
		needsPipefail = needsPipefail && mayRunPipe(file)
	} else {
		arguments = []insertion{{uint(len(strings.TrimRight(written, " \t\n"))), allArguments}}
	}
	if !passesArguments {
		arguments = nil
	}
	body, err := t.with(slices.Concat(arguments, checks)).Script()
	if err != nil {
		return "", false, err
	}
	prelude := tryPipefail
	if needsPipefail {
		prelude += refusePipes
	}
	prelude += "fi; "
	if len(checks) > 0 {
		prelude += statusFunction
	}
	return prelude + body, needsPipefail, nil
}

// CanMakeStrict reports whether StrictScript closes every gap in a script. It cannot if the script may have a line
// whose failure "set -e" ignores, and cannot be parsed.
func CanMakeStrict(script string) bool {
	return !strings.Contains(script, "&&") && !strings.Contains(script, "! ") || parseWritten(script) != nil
}

// hasBar reports whether a script has a "|" that is not part of "||".
func hasBar(script string) bool { return strings.Contains(strings.ReplaceAll(script, "||", ""), "|") }

// mayRunPipe reports whether a script has a pipe, or a command that runs a text in which one could be.
func mayRunPipe(file *syntax.File) bool {
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.BinaryCmd:
			if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
				return true
			}
		case *syntax.Lit:
			if slices.Contains([]string{"alias", "eval", "source", "trap", "."}, node.Value) {
				return true
			}
		}
	}
	return false
}

// argumentsForLast returns the insertion that gives the script's arguments to its last command, if that is a simple one.
func argumentsForLast(file *syntax.File) []insertion {
	if len(file.Stmts) == 0 {
		return nil
	}
	call, isCall := lastPart(file.Stmts[len(file.Stmts)-1]).Cmd.(*syntax.CallExpr)
	if !isCall || len(call.Args) == 0 {
		return nil
	}
	return []insertion{{call.End().Offset(), allArguments}}
}

// statusChecks returns the insertions for all the lines whose failure "set -e" would ignore.
func statusChecks(file *syntax.File) (insertions []insertion) {
	syntax.Walk(file, func(node syntax.Node) bool {
		for _, statement := range bodyOf(node) {
			insertions = append(insertions, statusCheckFor(statement)...)
		}
		// Inside backquotes, the parser's offsets do not count every backslash.
		substitution, isSubstitution := node.(*syntax.CmdSubst)
		return !isSubstitution || !substitution.Backquotes
	})
	return insertions
}

// bodyOf returns the statements that a node runs one after the other. It leaves out conditions.
func bodyOf(node syntax.Node) []*syntax.Stmt {
	switch node := node.(type) {
	case *syntax.File:
		return node.Stmts
	case *syntax.Block:
		return node.Stmts
	case *syntax.Subshell:
		return node.Stmts
	case *syntax.IfClause:
		return node.Then
	case *syntax.WhileClause:
		return node.Do
	case *syntax.ForClause:
		return node.Do
	case *syntax.CaseItem:
		return node.Stmts
	}
	return nil
}

// statusCheckFor returns the insertions that make a statement's failure count. It leaves alone the two forms in which
// "&&" stands for "if": "[ -e file ] && command" and "command && break".
func statusCheckFor(statement *syntax.Stmt) []insertion {
	chain := splitAtAnd(statement)
	// A line that has nothing but tests guards no command, and so asserts all of them.
	conditions := max(0, slices.IndexFunc(chain, func(part *syntax.Stmt) bool { return !isTest(part) }))
	commands := chain[conditions:]
	isNegated := commands[0].Negated || lastPart(commands[0]).Negated
	switch {
	case statement.Background, len(commands) == 1 && !isNegated, len(commands) > 1 && endsInJump(chain[len(chain)-1]):
		return nil
	case conditions == 0:
		return []insertion{{endOfWords(statement), statusCheck}}
	}
	return []insertion{{commands[0].Pos().Offset(), "{ "}, {endOfWords(statement), statusCheck + "; }"}}
}

// splitAtAnd returns the parts of a statement such as "a && b && c". Any other statement is its own only part.
func splitAtAnd(statement *syntax.Stmt) (parts []*syntax.Stmt) {
	for {
		command, isBinary := statement.Cmd.(*syntax.BinaryCmd)
		if !isBinary || command.Op != syntax.AndStmt {
			parts = append(parts, statement)
			slices.Reverse(parts)
			return parts
		}
		parts = append(parts, command.Y)
		statement = command.X
	}
}

// isTest reports whether a statement does nothing but ask a question, as "[ -e file ]" does.
func isTest(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return isTest(command.Y) && isTest(command.X)
	case *syntax.CallExpr:
		program := programOf(statement)
		return slices.Contains([]string{"[", "test", "type", "which"}, program) ||
			program == "command" && len(command.Args) > 1 && command.Args[1].Lit() == "-v"
	}
	return false
}

// endsInJump reports whether a statement leaves the loop, the function or the script.
func endsInJump(statement *syntax.Stmt) bool {
	if block, isBlock := statement.Cmd.(*syntax.Block); isBlock && len(block.Stmts) > 0 {
		return endsInJump(block.Stmts[len(block.Stmts)-1])
	}
	return slices.Contains([]string{"break", "continue", "exit", "return"}, programOf(statement))
}

// lastPart returns the statement with which a chain, a pipe or their like ends.
func lastPart(statement *syntax.Stmt) *syntax.Stmt {
	var inner *syntax.Stmt
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		inner = command.Y
	case *syntax.TimeClause:
		inner = command.Stmt
	case *syntax.CoprocClause:
		inner = command.Stmt
	case *syntax.FuncDecl:
		inner = command.Body
	}
	if inner == nil {
		return statement
	}
	return lastPart(inner)
}

// endOfWords returns the offset after a statement's last word. Unlike Stmt.End, that is before any ";", and before the
// body of a here-document.
func endOfWords(statement *syntax.Stmt) (end uint) {
	last := lastPart(statement)
	if last.Cmd != nil {
		end = last.Cmd.End().Offset()
	}
	for _, redirect := range last.Redirs {
		end = max(end, redirect.Word.End().Offset())
	}
	return end
}

// with returns the template with the insertions made. Their offsets count each value as writtenValue. Those at one
// offset stay in their order.
func (t Template) with(insertions []insertion) Template {
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })
	// start is the offset of the next piece of text.
	start := 0
	insertInto := func(text string) string {
		var out strings.Builder
		copied := 0
		for len(insertions) > 0 && int(insertions[0].offset) <= start+len(text) {
			offset := max(copied, int(insertions[0].offset)-start)
			out.WriteString(text[copied:offset] + insertions[0].text)
			copied, insertions = offset, insertions[1:]
		}
		start += len(text) + len(writtenValue)
		return out.String() + text[copied:]
	}
	substitutions := slices.Clone(t.Substitutions)
	for i, s := range substitutions {
		substitutions[i].Before = insertInto(s.Before)
	}
	return Template{Substitutions: substitutions, Tail: insertInto(t.Tail)}
}
