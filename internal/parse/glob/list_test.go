package glob

import (
	"strings"
	"testing"
)

func TestWhatAListSelects(t *testing.T) {
	paths := strings.Fields("!x a.go docs/a.md docs/api/b.go src/[id]/c.js")
	for list, want := range map[string]string{
		"":                         "",
		".":                        "!x a.go docs/a.md docs/api/b.go src/[id]/c.js",
		"*.go":                     "a.go",
		"**/*.go":                  "a.go docs/api/b.go",
		"docs":                     "docs/a.md docs/api/b.go",
		"*/**":                     "docs/a.md docs/api/b.go src/[id]/c.js",
		"docs/**/**/*.{md,js}":     "docs/a.md",
		"src/[id]/*":               "src/[id]/c.js",
		"!docs/** !**/*.js":        "!x a.go",
		"!docs docs/api a.go ./!x": "!x a.go",
	} {
		var got []string
		for _, path := range paths {
			if CompileList(strings.Fields(list)).Match(path) {
				got = append(got, path)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %q, want %q", list, got, want)
		}
	}
}

func TestAFolderMatchesIfItsContentMight(t *testing.T) {
	for list, want := range map[string]bool{"lib/**": true, "**/*.c": true, "lib": true, "src/**": false, "!lib": false, "!lib/docs": true} {
		if got := CompileList([]string{list}).MatchFolder("lib"); got != want {
			t.Errorf("%q: got %v, want %v", list, got, want)
		}
	}
}

func TestManyStarsDoNotMakeMatchingEndless(t *testing.T) {
	if CompileList([]string{strings.Repeat("**/a/", 60) + "b"}).Match(strings.Repeat("a/", 250) + "c") {
		t.Error("a path without b matches")
	}
}
