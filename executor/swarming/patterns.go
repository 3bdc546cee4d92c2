package swarming

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/types"
)

// selection tells wrapperScript which files to copy. The zero value selects none.
type selection struct {
	// folders are where to look. Each begins with ".".
	folders []string
	// expressions are extended regular expressions. A file is selected if one of them matches its path, which begins with "./".
	expressions []string
}

func (s selection) folderLines() string { return strings.Join(s.folders, "\n") }

// expressionLines returns the expressions as grep takes them.
func (s selection) expressionLines() string { return strings.Join(s.expressions, "\n") }

func selectReports(patterns []string) (reports selection) {
	for _, pattern := range patterns {
		pattern = "./" + path.Clean(pattern)
		reports.expressions = append(reports.expressions, "^"+reportExpression(pattern)+"$")
		if wildcard := strings.IndexAny(pattern, "*?"); wildcard >= 0 {
			pattern = pattern[:strings.LastIndex(pattern[:wildcard], "/")]
		}
		reports.folders = append(reports.folders, pattern)
	}
	return reports
}

// wildcards turns the wildcards of a quoted pattern into an extended regular expression.
var wildcards = strings.NewReplacer(`/\*\*/`, `/(.*/)?`, `\*`, `[^/]*`, `\?`, `[^/]`)

func reportExpression(pattern string) string {
	if folder, all := strings.CutSuffix(pattern, "/**"); all {
		pattern = folder + "/**/*"
	}
	return wildcards.Replace(regexp.QuoteMeta(pattern))
}

// needsOutputPatterns reports whether a task's outputs are more than a list of paths, which is all that a bot takes.
func needsOutputPatterns(r *types.TaskRequest) bool {
	return len(r.OutputPatterns) > 0 || len(r.Outputs) > 0 && len(r.OutputExcludes) > 0
}

// selectOutputs returns all of a task's outputs, plain paths included, and what is to be left out of them.
func selectOutputs(r *types.TaskRequest) (outputs, excluded selection, _ error) {
	for _, entry := range slices.Concat(r.Outputs, r.OutputPatterns, r.OutputExcludes) {
		if strings.Contains(entry, "\n") {
			return outputs, excluded, fmt.Errorf("the output %q has a line break, which a Swarming bot cannot combine with patterns", entry)
		}
	}
	for _, output := range r.Outputs {
		outputs.addPath(output)
	}
	for _, pattern := range r.OutputPatterns {
		if err := outputs.addPattern(pattern); err != nil {
			return outputs, excluded, err
		}
	}
	// On other machines, a cache without a path is not in the task's folder at all.
	excluded.addPath(cacheFolder)
	for _, pattern := range r.OutputExcludes {
		if err := excluded.addPattern(pattern); err != nil {
			return outputs, excluded, err
		}
	}
	return outputs, excluded, nil
}

// addPath selects a file, or a folder with all that is in it.
func (s *selection) addPath(at string) {
	at = strings.TrimSuffix("./"+path.Clean(at), "/.")
	s.folders = append(s.folders, at)
	s.expressions = append(s.expressions, "^"+regexp.QuoteMeta(at)+"(/|$)")
}

// addPattern selects what a pattern of a glob.List does.
func (s *selection) addPattern(pattern string) error {
	folder, expression, isPlain := ".", `^\.`, true
	for _, name := range glob.Names(pattern) {
		isPlain = isPlain && glob.IsLiteral(name)
		if isPlain {
			folder += "/" + name
		}
		part, ok := nameExpression(name)
		if !ok {
			return fmt.Errorf(`a Swarming bot cannot match the output pattern %q; it knows "*", "**", "?", "[a-z]" and "{a,b}", without nesting or backslashes`, pattern)
		}
		expression += part
	}
	s.folders = append(s.folders, folder)
	s.expressions = append(s.expressions, expression+"(/|$)")
	return nil
}

var (
	// nameToken matches the next part of a name in a pattern: a class of letters and digits, or else one character.
	nameToken = regexp.MustCompile(`(?s)\[\^?([[:alnum:]_.](-[[:alnum:]])?)+\]|.`)
	// flatBraces matches a name whose braces are in pairs, and not nested.
	flatBraces = regexp.MustCompile(`^[^{}]*(\{[^{}]*\}[^{}]*)*$`)
)

// nameExpression returns the expression for a slash and one name of a pattern. As in a glob.List, the name matches
// itself, what it matches if braces are ordinary characters, and what it matches if they enclose alternatives.
func nameExpression(name string) (_ string, ok bool) {
	switch {
	case name == "**":
		return "(/[^/]+)*", true
	case glob.IsLiteral(name):
		return "/" + regexp.QuoteMeta(name), true
	case glob.HasAlternatives(name) && !flatBraces.MatchString(name):
		return "", false
	}
	var plain, alternatives string
	inBraces := false
	for _, token := range nameToken.FindAllString(name, -1) {
		translated := regexp.QuoteMeta(token)
		switch {
		case token == "[", token == `\`:
			return "", false
		case token == "*":
			translated = "[^/]*"
		case token == "?":
			translated = "[^/]"
		case token[0] == '[':
			translated = strings.Replace(token, "[^", "[^/", 1)
		}
		plain += translated
		// POSIX allows no empty alternative, so each begins with a slash that is repeated zero times.
		switch {
		case token == "{":
			inBraces, translated = true, "(/{0}"
		case token == "}":
			inBraces, translated = false, ")"
		case token == "," && inBraces:
			translated = "|/{0}"
		}
		alternatives += translated
	}
	ways := []string{regexp.QuoteMeta(name), plain}
	if glob.HasAlternatives(name) {
		ways = append(ways, alternatives)
	}
	return "/(" + strings.Join(ways, "|") + ")", true
}
