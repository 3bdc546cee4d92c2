package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// These match what a backslash protects outside quotes, and between double quotes.
var (
	escaped         = regexp.MustCompile(`(?s)\\(.)`)
	escapedInQuotes = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// SplitWords splits a text at white space and removes its quotes, as sh would. It reports false if the text has
// anything that only a shell could carry out, such as a variable or "&&".
func SplitWords(text string) (words []string, isPlain bool) {
	// The parser calls itself for each bracket.
	if len(text) > maxParsedBytes || strings.Count(text, "(")+strings.Count(text, "{") > maxCheckedBrackets {
		return nil, false
	}
	for word, err := range syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).WordsSeq(strings.NewReader(text)) {
		if err != nil {
			return nil, false
		}
		unquoted, isPlain := unquote(word.Parts, escaped)
		if !isPlain {
			return nil, false
		}
		words = append(words, unquoted)
	}
	return words, true
}

func unquote(parts []syntax.WordPart, escapes *regexp.Regexp) (_ string, isPlain bool) {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escapes.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			inner, isPlain := unquote(part.Parts, escapedInQuotes)
			if !isPlain {
				return "", false
			}
			text.WriteString(inner)
		default:
			return "", false
		}
	}
	return text.String(), true
}
