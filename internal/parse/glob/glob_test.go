package glob

import (
	"math/rand/v2"
	"path"
	"regexp"
	"strings"
	"testing"
)

func randomText(random *rand.Rand, pieces ...string) string {
	var text strings.Builder
	for range 1 + random.IntN(5) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

// matchesBranch is the definition of MatchBranch in terms of the standard library.
func matchesBranch(pattern, branch string) bool {
	for folder := branch; folder != "."; folder = path.Dir(folder) {
		matched, _ := path.Match(pattern, folder)
		if matched && (folder == branch || strings.HasSuffix(pattern, "*")) {
			return true
		}
	}
	return false
}

func TestPatternsMeanWhatTheyDoToTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		pattern := randomText(random, "a", "b", "/", "*", "*", "**", "?", "[", "]", "[!a]", "[^a]", "[!-a]", "[{*]", "-", "!", `\`, "{", "}", "{a,b}", ",")
		asRef := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		compiled := Compile(pattern)
		for range 20 {
			name := path.Clean("a/" + randomText(random, "a", "a", "b", "b", "/", "!", "{", "}", "{a,b}", "]", "-"))
			name = strings.TrimPrefix(name, "a/")
			if want, _ := path.Match(pattern, name); compiled.Match(name) != want {
				t.Fatalf("%q against %q: want %v", pattern, name, want)
			}
			if want := matchesBranch(pattern, name); MatchBranch(pattern, name) != want {
				t.Fatalf("%q against the branch %q: want %v", pattern, name, want)
			}
			if want := asRef.MatchString(name); MatchRef(pattern, name) != want {
				t.Fatalf("%q against the ref %q: want %v", pattern, name, want)
			}
		}
	}
}

func TestAlternatives(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{"go.{mod,sum}", "go.sum", true},
		{"*.{c,h{,pp}}", "a.hpp", true},
		{"go.{mod,sum}", "go.work", false},
		{"{id}", "id", false},
		{"{a,b}}", "a}", false},
		{strings.Repeat("{,}", 100) + "a", "a", false},
	} {
		if got := CompileAlternatives(c.pattern).Match(c.name); got != c.want {
			t.Errorf("%q against %q: got %v", c.pattern, c.name, got)
		}
	}
}

func TestMatchPath(t *testing.T) {
	for pattern, want := range map[string]bool{
		"a/b/[c].xml": true, "./a/*/*.xml": true, "**/*.xml": true, "a/**/b/**/*.{xml,tap}": true, "a/**": true,
		"*.xml": false, "a/b": false, "**/a/*.xml": false, "b/**": false,
	} {
		if got := MatchPath(pattern, "a/b/[c].xml"); got != want {
			t.Errorf("%q: got %v", pattern, got)
		}
	}
}
