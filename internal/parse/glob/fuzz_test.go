package glob

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/scheduler/scheduler/internal/testing/fuzztest"
)

// isName reports whether a text could be a path in a commit, or the name of a branch.
func isName(text string) bool {
	return utf8.ValidString(text) && !strings.Contains(text, "\x00") && text == path.Clean(text) && text != "." && !path.IsAbs(text)
}

func FuzzPatternsMatchAsInTheStandardLibrary(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("release/*", "release/1/fix")
	fuzz.Add("*.[ch]", "é.c")
	fuzz.Add(`[!a-c]?\*{a,b}`, "bx*{a,b}")
	fuzz.Add("src/**/[^a]*", "src/x/main.go")
	fuzz.Add("refs/*/head", "refs/pull/1/head")
	fuzz.Fuzz(func(t *testing.T, pattern, name string) {
		if !isName(name) || !utf8.ValidString(pattern) || strings.Contains(pattern, "\x00") {
			return
		}
		matches, _ := path.Match(pattern, name)
		if Compile(pattern).Match(name) != matches {
			t.Errorf("as a path: want %v", matches)
		}
		if IsLiteral(pattern) && matches != (pattern == name) {
			t.Errorf("the pattern is called literal, but its match is %v", matches)
		}
		if want := matchesBranch(pattern, name); MatchBranch(pattern, name) != want {
			t.Errorf("as a branch: want %v", want)
		}
		asRef := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if want := asRef.MatchString(name); MatchRef(pattern, name) != want {
			t.Errorf("as a ref: want %v", want)
		}
	})
}

func FuzzAlternativesMatchWhatEitherWouldMatch(f *testing.F) {
	fuzz := fuzztest.New(f)
	fuzz.Add("go.", "mod", "sum", "", "go.sum")
	fuzz.Add("*.", "c", "h*", "", "a.hpp")
	fuzz.Add("a*", "", "*b", "?.txt", "abc.txt")
	fuzz.Fuzz(func(t *testing.T, before, first, second, after, name string) {
		// These characters would change where an alternative begins or ends. A pattern with braces is for one name.
		all := before + first + second + after
		if !isName(name) || !utf8.ValidString(all) || strings.ContainsAny(all, `{},[\/`) || strings.Contains(name, "/") {
			return
		}
		want := slices.ContainsFunc([]string{first, second}, func(alternative string) bool {
			matches, _ := path.Match(before+alternative+after, name)
			return matches
		})
		if CompileAlternatives(before+"{"+first+","+second+"}"+after).Match(name) != want {
			t.Errorf("want %v", want)
		}
	})
}
