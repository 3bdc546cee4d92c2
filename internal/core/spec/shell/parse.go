package shell

import (
	"errors"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// carriageReturn stands in for "\r" while a script is parsed. The library takes that for white space,
// whereas to sh it is a character like any other.
const carriageReturn = "\uE000"

// parse returns the syntax tree of as much of a script as can be parsed. The library is stricter than
// sh, so an error does not mean that the script cannot run.
func parse(script string, dialect syntax.LangVariant) *syntax.File {
	script = strings.ReplaceAll(strings.ToValidUTF8(script, "_"), "\r", carriageReturn)
	parser := syntax.NewParser(syntax.Variant(dialect), syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(script), "")
	if delimiter, found := missingDelimiter(script, err); found {
		// To sh, the end of the script also ends a here-document.
		script += "\n" + delimiter + "\n"
		file, err = parser.Parse(strings.NewReader(script), "")
	}
	if err == nil {
		return file
	}
	// A shell runs each command before it reads the next, so the commands before the error still count.
	file = &syntax.File{}
	for statement, err := range parser.StmtsSeq(strings.NewReader(script)) {
		if err == nil {
			file.Stmts = append(file.Stmts, statement)
		}
	}
	return file
}

var heredocOperator = regexp.MustCompile(`^\d*<<-?`)

// missingDelimiter returns the delimiter of the here-document that a parse error points at, if it does.
func missingDelimiter(script string, err error) (delimiter string, found bool) {
	failure, isParseError := errors.AsType[syntax.ParseError](err)
	if !isParseError {
		return "", false
	}
	rest := script[min(int(failure.Pos.Offset()), len(script)):]
	operator := heredocOperator.FindString(rest)
	if operator == "" {
		return "", false
	}
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(rest[len(operator):])) {
		if err == nil {
			delimiter, _ = unquoteDelimiter(word)
		}
		break
	}
	return delimiter, delimiter != ""
}

// unquoteDelimiter returns the line that ends a here-document, and whether any of it was quoted.
func unquoteDelimiter(word *syntax.Word) (delimiter string, quoted bool) {
	for node := range syntax.Preorder(word) {
		switch node := node.(type) {
		case *syntax.Lit:
			delimiter += strings.ReplaceAll(node.Value, `\`, "")
			quoted = quoted || strings.Contains(node.Value, `\`)
		case *syntax.SglQuoted:
			delimiter += node.Value
			quoted = true
		case *syntax.DblQuoted:
			quoted = true
		}
	}
	return strings.ReplaceAll(delimiter, carriageReturn, "\r"), quoted
}
