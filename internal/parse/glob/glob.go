// Package glob matches the patterns that users write for inputs, branches and refs.
//
// The matching is done by doublestar. Its syntax is wider than the one that users' files rely on, which
// is the syntax of path.Match: there "**" is the same as "*", "[!a]" matches "!" or "a", and braces are
// ordinary characters. This package translates a pattern so that it keeps that meaning.
package glob

import (
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxAlternatives bounds the combinations that the braces of one pattern expand to, since each is tried in turn.
const maxAlternatives = 1024

// Pattern is a compiled pattern. The zero value matches nothing.
type Pattern struct {
	// translated is in doublestar's syntax.
	translated string
}

// Valid reports whether a pattern is well formed.
func Valid(pattern string) bool {
	_, err := path.Match(pattern, "")
	return err == nil
}

// IsLiteral reports whether a text can match nothing but itself.
func IsLiteral(text string) bool {
	return !strings.ContainsAny(text, `*?[\`) && !HasAlternatives(text)
}

// HasAlternatives reports whether a text has braces with a comma in them, as in "go.{mod,sum}".
func HasAlternatives(text string) bool {
	_, afterBrace, _ := strings.Cut(text, "{")
	_, afterComma, _ := strings.Cut(afterBrace, ",")
	return strings.Contains(afterComma, "}")
}

// Compile returns a pattern in which "*", "?" and "[...]" match within one name, and braces are
// ordinary characters. A pattern that is not Valid matches nothing.
func Compile(pattern string) Pattern { return translate(pattern, `\`) }

// CompileAlternatives is like Compile, except that "{a,b}" matches either a or b. A pattern without
// alternatives, or with too many, matches nothing.
func CompileAlternatives(pattern string) Pattern {
	combinations := 1
	for group := range strings.SplitSeq(pattern, "{") {
		combinations = min(combinations*(1+strings.Count(group, ",")), maxAlternatives+1)
	}
	compiled := translate(pattern, "")
	if !HasAlternatives(pattern) || combinations > maxAlternatives || !doublestar.ValidatePattern(compiled.translated) {
		return Pattern{}
	}
	return compiled
}

// token matches an escaped character, a character class, a run of stars, or a brace.
var token = regexp.MustCompile(`(?s)\\.|\[(\\.|[^\]\\])*\]|\*+|[{}]`)

// translate rewrites a pattern for doublestar. It puts beforeBrace in front of each brace.
func translate(pattern, beforeBrace string) Pattern {
	if !Valid(pattern) {
		return Pattern{}
	}
	if !strings.ContainsAny(pattern, "[{}") && !strings.Contains(pattern, "**") {
		return Pattern{translated: pattern} // This is the usual case, and is reached for every ref at every poll.
	}
	return Pattern{translated: token.ReplaceAllStringFunc(pattern, func(text string) string {
		switch {
		case text == "{" || text == "}":
			return beforeBrace + text
		case strings.HasPrefix(text, "**"):
			return "*"
		case strings.HasPrefix(text, "[!"):
			return `[\!` + text[len("[!"):]
		}
		return text
	})}
}

// Match reports whether the pattern matches a whole name or path.
func (p Pattern) Match(name string) bool {
	return p.translated != "" && doublestar.MatchUnvalidated(p.translated, name)
}

// MatchPath reports whether a pattern selects a clean relative path. A name "**" matches any number of folders. Any
// other name of the pattern matches itself, and what Compile or CompileAlternatives would have it match.
func MatchPath(pattern, name string) bool {
	names := strings.Split(name, "/")
	// matched[i] says whether the parts of the pattern so far match the first i names.
	matched := make([]bool, len(names)+1)
	matched[0] = true
	for part := range strings.SplitSeq(path.Clean(pattern), "/") {
		if part == "**" {
			for i := range names {
				matched[i+1] = matched[i+1] || matched[i]
			}
			continue
		}
		plain, alternatives := Compile(part), CompileAlternatives(part)
		for i := len(names) - 1; i >= 0; i-- {
			matched[i+1] = matched[i] && (part == names[i] || plain.Match(names[i]) || alternatives.Match(names[i]))
		}
		matched[0] = false
	}
	return matched[len(names)]
}

// MatchBranch reports whether a pattern selects a branch. A final "*" also matches slashes, so that
// "release/*" selects "release/1/fix".
func MatchBranch(pattern, branch string) bool {
	compiled := Compile(pattern)
	if compiled.Match(branch) {
		return true
	}
	return compiled.translated != "" && strings.HasSuffix(pattern, "*") && doublestar.MatchUnvalidated(compiled.translated+"/**", branch)
}

// onlyStars escapes every special character in a pattern except "*", and hides its slashes.
var onlyStars = strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`, "/", "\x00")

// MatchRef reports whether a pattern selects a ref. As in git's refspecs, only "*" is special, and it
// matches any text, slashes included.
func MatchRef(pattern, ref string) bool {
	// A "*" stops at a slash, so both sides get NUL, which no ref holds, in place of each.
	return Compile(onlyStars.Replace(pattern)).Match(strings.ReplaceAll(ref, "/", "\x00"))
}
