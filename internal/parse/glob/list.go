package glob

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// AnyFolders is the name in a pattern that matches any number of folders.
const AnyFolders = "**"

// List selects paths by a list of patterns. It is the syntax of a task's inputs, outputs and paths, and of a cache's key:
//
//   - A pattern is matched against a whole path from the root. One that matches a folder selects all that is in it.
//   - The name "**" matches any number of folders. At the end of a pattern it matches all that is in a folder.
//   - Any other name matches itself, and what Compile or CompileAlternatives would have it match.
//   - An exclusion takes away what it matches, wherever it stands in the list.
//   - A list that has only exclusions selects everything else.
//
// The zero value selects nothing. A List is safe for concurrent use.
type List struct{ root Cursor }

// CompileList compiles a list in which the entries that start with "!" are exclusions. A path that itself starts with
// "!" is written as "./!name".
func CompileList(entries []string) List { return NewList(SplitList(entries)) }

// SplitList separates the entries of a list into patterns and exclusions, which lose their "!". All are cleaned.
func SplitList(entries []string) (patterns, exclusions []string) {
	for _, entry := range entries {
		if exclusion, found := strings.CutPrefix(entry, "!"); found {
			exclusions = append(exclusions, path.Clean(exclusion))
		} else {
			patterns = append(patterns, path.Clean(entry))
		}
	}
	return patterns, exclusions
}

// NewList compiles a list that has been split already, so "!" is an ordinary character here.
func NewList(patterns, exclusions []string) List {
	if len(patterns) == 0 && len(exclusions) > 0 {
		patterns = []string{"."}
	}
	return List{Cursor{include: startMatching(patterns), exclude: startMatching(exclusions)}}
}

// CheckPath returns an error for a pattern of a List that cannot mean what its author had in mind.
func CheckPath(pattern string) error {
	for name := range strings.SplitSeq(pattern, "/") {
		if name != AnyFolders && strings.Contains(name, AnyFolders) {
			return errors.New(`"**" must stand alone between slashes, as in "**/*.js" or "docs/**"`)
		}
	}
	return nil
}

// Match reports whether the list selects the file at a clean relative path.
func (l List) Match(file string) bool { return l.At(file).Selected() }

// MatchFolder reports whether the list may select a folder or anything in it. Use it where the folder's content is
// unknown, as a submodule's is.
func (l List) MatchFolder(folder string) bool { return !l.At(folder).SelectsNothing() }

// At returns the cursor for a clean relative path, which is "." for the root.
func (l List) At(relative string) Cursor {
	cursor := l.root
	if relative == "." {
		return cursor
	}
	for name := range strings.SplitSeq(relative, "/") {
		cursor = cursor.Enter(name)
	}
	return cursor
}

// Cursor says what a List makes of one path. A walk of a tree uses it to skip the folders that it need not read.
type Cursor struct{ include, exclude progress }

// Enter returns the cursor for an entry of the folder that c is at.
func (c Cursor) Enter(name string) Cursor {
	return Cursor{include: c.include.enter(name, true), exclude: c.exclude.enter(name, true)}
}

// EnterByName is Enter for only those patterns that spell out the name. A walk that follows symlinks only in this way
// cannot go round in a circle, because each such step uses up a part of a pattern.
func (c Cursor) EnterByName(name string) Cursor {
	return Cursor{include: c.include.enter(name, false), exclude: c.exclude.enter(name, true)}
}

// Selected reports whether the path is selected. If it is a folder, some of its content may still be excluded.
func (c Cursor) Selected() bool { return c.include.matched && !c.exclude.matched }

// SelectsAll reports whether the path and all that may be below it are selected.
func (c Cursor) SelectsAll() bool { return c.Selected() && len(c.exclude.next) == 0 }

// SelectsNothing reports whether neither the path nor anything below it can be selected.
func (c Cursor) SelectsNothing() bool {
	return c.exclude.matched || !c.include.matched && len(c.include.next) == 0
}

// step is one name of a pattern.
type step struct {
	text                string
	plain, alternatives Pattern
	// next is nil for the last name, which is never AnyFolders.
	next *step
}

// progress is how far some patterns have come along a path. All ways to match are followed at once, so the cost of a
// name is bounded by the size of the patterns, however many "**" they have.
type progress struct {
	// matched is set if a pattern has matched the path, or a folder above it.
	matched bool
	// next holds the steps that the next name is compared with. It is empty once matched is set.
	next []*step
}

// Names returns the names of a pattern for a List. The last one is never "**", and the root has none.
func Names(pattern string) []string {
	if path.Clean(pattern) == "." {
		return nil
	}
	names := slices.CompactFunc(strings.Split(path.Clean(pattern), "/"), func(a, b string) bool { return a == AnyFolders && b == AnyFolders })
	if last := len(names) - 1; names[last] == AnyFolders {
		names[last] = "*" // A folder that matches brings all that is in it.
	}
	return names
}

func startMatching(patterns []string) progress {
	var start progress
	for _, pattern := range patterns {
		var first *step
		for _, name := range slices.Backward(Names(pattern)) {
			first = &step{text: name, next: first}
			if !IsLiteral(name) {
				first.plain, first.alternatives = Compile(name), CompileAlternatives(name)
			}
		}
		start.reach(first)
	}
	return start
}

// reach records that a pattern has come to a step, which is nil at the pattern's end.
func (p *progress) reach(s *step) {
	switch {
	case s == nil || p.matched:
		*p = progress{matched: true}
	case !slices.Contains(p.next, s):
		p.next = append(p.next, s)
		if s.text == AnyFolders {
			p.reach(s.next)
		}
	}
}

func (p progress) enter(name string, useWildcards bool) progress {
	after := progress{matched: p.matched}
	for _, s := range p.next {
		switch {
		case s.text == AnyFolders:
			if useWildcards {
				after.reach(s)
			}
		case s.text == name, useWildcards && (s.plain.Match(name) || s.alternatives.Match(name)):
			after.reach(s.next)
		}
	}
	return after
}
