package shell

import (
	"crypto/sha256"
	"encoding/hex"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxParsedBytes bounds the scripts that are parsed, because the parser uses stack space for each
// level of nesting. Linux passes no longer argument to a program.
const maxParsedBytes = 128 << 10

// quoting is the innermost construct around a value, which decides which characters are special in it.
type quoting int

const (
	// unknown means that the script could not be parsed as far as the value, or that shells disagree on it.
	unknown quoting = iota
	// unquoted is a word of a command, or a comment.
	unquoted
	singleQuoted
	doubleQuoted
	// expandedHeredoc is the body of a here-document whose delimiter has no quotes.
	expandedHeredoc
	// literalHeredoc is the body of a here-document whose delimiter is quoted.
	literalHeredoc
	// quotedExpansion is the word in ${name:-word} or its like, inside double quotes or a here-document.
	// Single quotes do not reliably quote there.
	quotedExpansion
	// notText is where sh expects something other than text, such as arithmetic or a delimiter.
	notText
)

// context describes the place of a value in a script.
type context struct {
	quoting quoting
	// inSubstitution is set anywhere inside $(...) or backquotes, and inBackquotes inside the latter.
	inSubstitution, inBackquotes bool
	// inComment is set in a comment, which a line end in the value would close.
	inComment bool
	// inQuotedExpansion stays set inside quotes that are nested in a quotedExpansion.
	inQuotedExpansion bool
	// heredoc is the innermost here-document around the value, or nil.
	heredoc *heredoc
	// asScript is set if the value is in the body of a here-document. It is the value's context when that
	// body is read as a script.
	asScript *context
	// feedsShell is set if the body goes straight to another shell, and so is certain to be run.
	feedsShell bool
}

// heredoc describes a here-document.
type heredoc struct {
	// delimiter is the line that ends it, without the quotes that it was declared with.
	delimiter string
	// stripsTabs is set for "<<-", which removes the tabs at the start of each line.
	stripsTabs bool
	// outer is the here-document that this one is nested in, or nil.
	outer *heredoc
}

// openDelimiter matches a text that ends within the delimiter after "<<".
var openDelimiter = regexp.MustCompile(`<<-?[ \t]*["'\\]?[\w.-]*$`)

// findContexts returns the contexts of a template's values, by their index. It leaves out the values
// that are safe anywhere. lines holds the lines around each value.
func findContexts(t Template, lines []string) map[int]context {
	if len(t.join(func(int) string { return "<(X)" })) > maxParsedBytes {
		return nil
	}
	// A text cannot contain its own hash, so nothing in the script can be mistaken for a marker.
	hash := sha256.Sum256([]byte(t.Unquoted()))
	prefix := "v" + hex.EncodeToString(hash[:8])
	// A script may build a delimiter from a value, as in <<END_<(TASK_ID). That value is meant to end the
	// here-document, so it must stand in the parsed text as it is.
	inDelimiter := map[string]bool{}
	for _, s := range t.Substitutions {
		if isPlain(s.Value) && openDelimiter.MatchString(s.Before) {
			inDelimiter[s.Name] = true
		}
	}
	marked := t.join(func(i int) string {
		s := t.Substitutions[i]
		marker := prefix + strconv.Itoa(i) + "_"
		switch {
		case inDelimiter[s.Name] || isSafeAnywhere(s.Value, lines[i]):
			return s.Value
		case endsInVariable(s.Before):
			return "." + marker // The dot ends the variable's name.
		}
		return marker
	})
	return finder{markerPrefix: prefix}.findInBothDialects(marked)
}

// finder walks a script's syntax tree, and records the context of each marker in it.
type finder struct {
	// markerPrefix starts each marker. The value's index and "_" follow it.
	markerPrefix string
	// inSecondShell is set while the script is itself the body of a here-document.
	inSecondShell bool
	found         map[int]context
}

// findInBothDialects parses a script as POSIX and as Bash, since a machine's sh may be either. A
// marker's context is known if one of them reaches the marker and the other does not contradict it.
func (f finder) findInBothDialects(script string) map[int]context {
	contexts := f.find(script, syntax.LangPOSIX)
	for i, inBash := range f.find(script, syntax.LangBash) {
		inPOSIX, reached := contexts[i]
		if reached && !reflect.DeepEqual(inPOSIX, inBash) {
			contexts[i] = context{quoting: unknown, heredoc: inPOSIX.heredoc}
		} else {
			contexts[i] = inBash
		}
	}
	return contexts
}

func (f finder) find(script string, dialect syntax.LangVariant) map[int]context {
	f.found = map[int]context{}
	f.walk(parse(script, dialect), context{quoting: unquoted}, false)
	return f.found
}

// walk records the markers in and below a node that stands in context c. feedsShell is set inside a
// command or a pipeline that starts a shell.
func (f finder) walk(node syntax.Node, c context, feedsShell bool) {
	switch node := node.(type) {
	case *syntax.Lit:
		f.record(node.Value, c)
	case *syntax.Comment:
		c.quoting = unquoted
		c.inComment = true
		f.record(node.Text, c)
	case *syntax.SglQuoted:
		c = c.inside(singleQuoted)
		// In $'...' a backslash can hide a quote from some shells and not from others.
		if node.Dollar && (strings.Contains(node.Value, `\'`) || strings.Contains(node.Value, `\`+f.markerPrefix)) {
			c.quoting = unknown
		}
		f.record(node.Value, c)
	case *syntax.DblQuoted:
		c = c.inside(doubleQuoted)
	case *syntax.CmdSubst:
		c = context{quoting: unquoted, inSubstitution: true, inBackquotes: c.inBackquotes || node.Backquotes, heredoc: c.heredoc}
		feedsShell = false
	case *syntax.ProcSubst:
		c.inSubstitution = true
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.CStyleLoop, *syntax.ExtGlob:
		c.quoting = notText
	case *syntax.ParamExp:
		f.walkExpansion(node, c)
		return
	case *syntax.Stmt:
		feedsShell = feedsShell || startsShell(node)
	case *syntax.Redirect:
		if node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc {
			f.walkHeredoc(node, c, feedsShell)
			return
		}
	}
	syntax.Walk(node, func(child syntax.Node) bool {
		if child != node && child != nil {
			f.walk(child, c, feedsShell)
		}
		return child == node
	})
}

// inside returns the context within quotes that open in c.
func (c context) inside(quotes quoting) context {
	switch {
	case c.quoting == notText:
	case c.inQuotedExpansion && quotes == singleQuoted:
		c.quoting = unknown
	default:
		c.quoting = quotes
	}
	return c
}

// walkExpansion visits the parts of ${...} that are text. A marker in any other part stays unknown.
func (f finder) walkExpansion(expansion *syntax.ParamExp, c context) {
	if c.quoting == doubleQuoted || c.quoting == expandedHeredoc {
		c.quoting = quotedExpansion
		c.inQuotedExpansion = true
	}
	var words []*syntax.Word
	if expansion.Exp != nil {
		words = append(words, expansion.Exp.Word)
	}
	if expansion.Repl != nil {
		words = append(words, expansion.Repl.Orig, expansion.Repl.With)
	}
	for _, word := range words {
		if word != nil {
			f.walk(word, c, false)
		}
	}
}

// walkHeredoc visits the body of a here-document. A marker in its delimiter stays unknown.
func (f finder) walkHeredoc(redirect *syntax.Redirect, c context, feedsShell bool) {
	if redirect.Hdoc == nil {
		return
	}
	delimiter, quoted := unquoteDelimiter(redirect.Word)
	c.heredoc = &heredoc{delimiter: delimiter, stripsTabs: redirect.Op == syntax.DashHdoc, outer: c.heredoc}
	c.quoting = expandedHeredoc
	if quoted {
		c.quoting = literalHeredoc
	}
	f.walk(redirect.Hdoc, c, false)

	body := bodyAsScript(redirect.Hdoc, quoted)
	var inSecondShell map[int]context
	if !f.inSecondShell {
		inSecondShell = finder{markerPrefix: f.markerPrefix, inSecondShell: true}.findInBothDialects(body)
	}
	for _, i := range f.markersIn(body) {
		c.asScript = new(inSecondShell[i])
		c.feedsShell = feedsShell
		f.found[i] = c
	}
}

func (f finder) record(text string, c context) {
	for _, i := range f.markersIn(text) {
		f.found[i] = c
	}
}

// markersIn returns the indexes of the values whose markers are in a text.
func (f finder) markersIn(text string) []int {
	var indexes []int
	for _, rest := range strings.Split(text, f.markerPrefix)[1:] {
		digits, _, _ := strings.Cut(rest, "_")
		if i, err := strconv.Atoi(digits); err == nil {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// bodyAsScript returns the text that a here-document passes on. A word stands in for each expansion,
// whose result is not known before the script runs.
func bodyAsScript(body *syntax.Word, quoted bool) string {
	unescape := strings.NewReplacer(`\\`, `\`, `\$`, `$`, "\\`", "`")
	var script strings.Builder
	for _, part := range body.Parts {
		literal, isLiteral := part.(*syntax.Lit)
		switch {
		case !isLiteral:
			script.WriteString("expansion")
		case quoted:
			script.WriteString(literal.Value)
		default:
			script.WriteString(unescape.Replace(literal.Value))
		}
	}
	return script.String()
}

// startsShell reports whether a command, or the one that it is piped into, names a shell in any of its
// words, as "sudo bash" and "ssh host" do. Such a command is taken to run its input as a script.
func startsShell(statement *syntax.Stmt) bool {
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return (command.Op == syntax.Pipe || command.Op == syntax.PipeAll) && startsShell(command.Y)
	case *syntax.CallExpr:
		return slices.ContainsFunc(command.Args, func(word *syntax.Word) bool {
			return slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "zsh", "ssh"}, path.Base(word.Lit()))
		})
	}
	return false
}
