package shell

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// The reasons for which a value is refused.
var (
	errUnknownContext   = errors.New("it needs quoting, and the script around it could not be parsed; assign it to a variable on the first line, and use that")
	errNotText          = errors.New("it stands where the shell expects a number or a pattern, and is neither")
	errAfterEscape      = errors.New(`it directly follows a "\" or a "$"`)
	errLiteralHeredoc   = errors.New("it would end or change the here-document that it stands in; take the quotes off the delimiter")
	errSecondShell      = errors.New("it stands in a here-document that another shell runs, at a place where it cannot be quoted")
	errExecutorVariable = errors.New("a substituted value cannot be put into the command safely: it holds a variable that the executor replaces, such as ISOLATED_OUTDIR")
)

// Quote returns a text as one word in single quotes. Unlike syntax.Quote it takes line ends and other
// control characters, and always gives the same form, on which reuse keys depend.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// nameCharacters are the characters allowed in a shell variable's name.
const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

// isPlain reports whether a value consists of characters that need no quotes.
func isPlain(value string) bool {
	return strings.Trim(value, nameCharacters+"-+=.,:/@%") == ""
}

// isSafeAnywhere reports whether a value needs no quotes, and stands in a line that is too long or too
// varied to be the delimiter of a here-document.
func isSafeAnywhere(value, line string) bool {
	const maxDelimiterBytes = 1024
	return isPlain(value) && (len(line) > maxDelimiterBytes || !isPlain(strings.TrimLeft(line, "\t")))
}

// variableFor names the shell variable that holds a value which cannot be written in its place.
func variableFor(s Substitution) string { return "scheduler_value_" + s.Name }

// withBodyQuotes returns the substitution that the body of a here-document is to contain. A script often
// saves such a body to a file and runs it later, which cannot be seen from here. So a value always gets the
// quotes that it would need if the body were a script. Any other substitution is returned as it is.
func (c context) withBodyQuotes(s Substitution) Substitution {
	if c.asScript == nil || c.feedsShell || isPlain(s.Value) {
		return s
	}
	inScript := context{quoting: unquoted}
	if q := c.asScript.quoting; q == singleQuoted || q == doubleQuoted {
		inScript.quoting = q
	}
	s.Value = inScript.inPlace(s.Value)
	// Each form of a value needs a variable of its own.
	s.Name += "_quoted" + strconv.Itoa(int(inScript.quoting))
	return s
}

// write returns the text to put in place of a value. lines are the lines of the script that the value
// touches.
//
// Where it can, it writes the value itself, with the quotes that it needs. Otherwise it writes a
// reference to variableFor(s), which the caller must assign. A reference is safe because sh never
// parses what a variable expands to.
func (c context) write(s Substitution, lines string) (form string, isReference bool, err error) {
	endsHeredoc := c.heredoc.isEndedBy(lines)
	if isPlain(s.Value) && !endsHeredoc {
		return s.Value, false, nil
	}
	switch {
	case c.quoting == unknown:
		return "", false, errUnknownContext
	case c.quoting == notText:
		return "", false, errNotText
	case c.feedsShell:
		form, err = c.writeForSecondShell(s, lines)
		return form, false, err
	}
	lead, err := c.separator(s.Before)
	if err != nil {
		return "", false, err
	}
	if !endsHeredoc && c.canHold(s) {
		return lead + c.inPlace(s.Value), false, nil
	}

	reference := "${" + variableFor(s) + "}"
	switch {
	case c.quoting == literalHeredoc:
		return "", false, errLiteralHeredoc
	case c.quoting == singleQuoted:
		return `'"` + reference + `"'`, true, nil
	case endsWithDollar(s.Before):
		return "", false, errAfterEscape
	case c.quoting == doubleQuoted || c.quoting == expandedHeredoc:
		return lead + reference, true, nil
	}
	return `"` + reference + `"`, true, nil
}

// writeForSecondShell quotes a value for the shell that runs a here-document, and then escapes the
// result for the shell that passes it on. The second shell cannot see the first one's variables.
func (c context) writeForSecondShell(s Substitution, lines string) (string, error) {
	form, isReference, err := c.asScript.write(s, lines)
	if err != nil || isReference || c.heredoc.isEndedBy(lines) || strings.Contains(s.Value, "\n") {
		return "", errSecondShell
	}
	if c.inSubstitution && strings.ContainsAny(s.Value, specialInNestedHeredoc) {
		return "", errSecondShell
	}
	if c.quoting == literalHeredoc {
		return form, nil
	}
	if strings.HasSuffix(s.Before, `\`) || strings.HasSuffix(s.Before, "$") {
		return "", errAfterEscape
	}
	return strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`").Replace(form), nil
}

// specialInNestedHeredoc are the characters that can end a command substitution from within a
// here-document. Bash 3, which is sh on macOS, looks for the closing bracket before it parses the body.
const specialInNestedHeredoc = "'\"`\\()#"

// simpleQuotedWord matches one word in single quotes that holds no quote or backslash. Where no other quote is
// open, even Bash 3 skips it as a whole.
var simpleQuotedWord = regexp.MustCompile("^'[^'\"`\\\\]*'$")

// isUnquoted reports whether a context is known to be outside of all quotes. c may be nil.
func (c *context) isUnquoted() bool { return c != nil && c.quoting == unquoted && !c.inComment }

// canHold reports whether inPlace keeps a value as text in this context.
func (c context) canHold(s Substitution) bool {
	special := ""
	if c.inBackquotes {
		// The shell finds the closing backquote and removes backslashes before it looks at any quotes.
		special += "`\\\""
	}
	inBody := c.quoting == expandedHeredoc || c.quoting == literalHeredoc
	skippedAsAWhole := c.asScript.isUnquoted() && simpleQuotedWord.MatchString(s.Value)
	if inBody && c.inSubstitution && !skippedAsAWhole {
		special += specialInNestedHeredoc
	}
	if c.quoting == expandedHeredoc {
		special += "$`\\"
	}
	if c.inComment || c.heredoc != nil && !inBody {
		special += "\n"
	}
	switch {
	case c.inQuotedExpansion, strings.ContainsAny(s.Value, special):
		return false
	case c.heredoc.stripsAnyTabs() && (strings.HasPrefix(s.Value, "\t") || strings.Contains(s.Value, "\n\t")):
		return false
	case c.quoting == expandedHeredoc:
		// After "$name", the start of the value would be read as more of the name.
		return !endsInVariable(s.Before)
	case c.quoting == unquoted && !c.inComment:
		// Bash would read $'...' as a string with escapes.
		return !endsWithDollar(s.Before)
	}
	return true
}

// inPlace returns a value with the quotes that it needs. Inside quotes it closes them, gives the value
// its own, and opens them again.
func (c context) inPlace(value string) string {
	switch c.quoting {
	case singleQuoted:
		return "'" + Quote(value) + "'"
	case doubleQuoted:
		return `"` + Quote(value) + `"`
	case expandedHeredoc, literalHeredoc:
		return value
	}
	return Quote(value)
}

// separator returns the text that must come between the script's text and a value, so that a
// backslash at the end of the text does not escape the value's opening quote.
func (c context) separator(before string) (string, error) {
	switch {
	case c.inBackquotes && (strings.HasSuffix(before, `\`) || strings.HasSuffix(before, "$")):
		return "", errAfterEscape
	case !endsWithEscape(before) || c.inComment || c.quoting == singleQuoted || c.quoting == literalHeredoc:
		return "", nil
	case c.quoting == doubleQuoted || c.quoting == expandedHeredoc:
		// Before an ordinary character the backslash would be literal, as it does when doubled.
		return `\`, nil
	}
	return "", errAfterEscape
}

// endsWithEscape reports whether a text ends with a backslash that is not itself escaped.
func endsWithEscape(text string) bool { return (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 }

// endsWithDollar reports whether a text ends with a "$" that is not escaped.
func endsWithDollar(text string) bool {
	rest, found := strings.CutSuffix(text, "$")
	return found && !endsWithEscape(rest)
}

// endsInVariable reports whether a text ends with "$" or "$name", so that letters after it would be part of a name.
func endsInVariable(text string) bool { return endsWithDollar(strings.TrimRight(text, nameCharacters)) }

// isEndedBy reports whether one of the lines would end this here-document or one around it. h may be nil.
func (h *heredoc) isEndedBy(lines string) bool {
	stripsTabs := h.stripsAnyTabs()
	for ; h != nil; h = h.outer {
		for line := range strings.SplitSeq(lines, "\n") {
			if line == h.delimiter || stripsTabs && strings.TrimLeft(line, "\t") == h.delimiter {
				return true
			}
		}
	}
	return false
}

// stripsAnyTabs reports whether this here-document or one around it strips tabs. h may be nil.
func (h *heredoc) stripsAnyTabs() bool { return h != nil && (h.stripsTabs || h.outer.stripsAnyTabs()) }
