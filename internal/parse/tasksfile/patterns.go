package tasksfile

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/parse/glob"
)

// This file reads lists of patterns, whose syntax is that of glob.List.

// maxPatterns bounds the entries of a list that has "**" or an exclusion, since each is tried on every name in a tree.
const maxPatterns = 1000

// patternListType is a list of patterns and exclusions. Its entries are clean, and in the form that glob.CompileList takes.
var patternListType = document.NewType(document.Texts.Schema, readPatternList)

func readPatternList(r *document.Reader, n *document.Node, what string) []string {
	return readPathList(r, n, what, checkPattern)
}

// readPathList reads paths that may be exclusions, and calls check for each.
func readPathList(r *document.Reader, n *document.Node, what string, check func(r *document.Reader, n *document.Node, what string)) []string {
	items := r.Items(n, what)
	var entries []string
	for _, item := range items {
		entries = append(entries, readPathEntry(r, item, "each of "+what))
		warnOfReferenceInPath(r, item, what)
		check(r, item, what)
	}
	isCostly := func(entry string) bool { return isExclusion(entry) || strings.Contains(entry, glob.AnyFolders) }
	if len(entries) > maxPatterns && slices.ContainsFunc(entries, isCostly) {
		r.Errorf(n.Line, `%s has more than the limit of %d entries for a list with "**" or an exclusion`, what, maxPatterns)
		return entries
	}
	warnOfExcludedEntries(r, items, entries, what)
	return entries
}

func isExclusion(entry string) bool { return strings.HasPrefix(entry, "!") }

func readPathEntry(r *document.Reader, n *document.Node, what string) string {
	// A lone "!" can only be the name of a file.
	if n.Kind == document.Scalar && isExclusion(n.Text) && n.Text != "!" {
		excluded := *n
		excluded.Text = n.Text[len("!"):]
		return "!" + readLocalPath(r, &excluded, "an exclusion")
	}
	clean := readLocalPath(r, n, what)
	if isExclusion(clean) {
		return "./" + clean
	}
	return clean
}

// warnOfExcludedEntries is for people who expect a later entry to bring back what an exclusion has taken away.
func warnOfExcludedEntries(r *document.Reader, items []*document.Node, entries []string, what string) {
	_, exclusions := glob.SplitList(entries)
	if len(exclusions) == 0 {
		return
	}
	kept := glob.NewList(nil, exclusions)
	for i, entry := range entries {
		named := namedPart(entry)
		// An exclusion such as "docs/**" leaves the folder itself, but takes any name in it.
		isEmptied := named != path.Clean(entry) && !kept.MatchFolder(path.Join(named, "\x00"))
		if !isExclusion(entry) && (isEmptied || !kept.MatchFolder(named)) {
			r.Warnf(items[i].Line, "%q in %s has no effect, because an exclusion takes it away wherever that stands in the list", entry, what)
		}
	}
}

// namedPart returns the part of a pattern before its first wildcard, which holds all that the pattern can select.
func namedPart(pattern string) string {
	names := strings.Split(pattern, "/")
	if i := slices.IndexFunc(names, func(name string) bool { return !glob.IsLiteral(name) }); i >= 0 {
		names = names[:i]
	}
	return path.Join(".", path.Join(names...))
}

var (
	spaceInBraces = regexp.MustCompile(`\{[^{}]*(, | ,)[^{}]*\}`)
	rangeInBraces = regexp.MustCompile(`\{\w+\.\.\w+\}`)
)

func checkPattern(r *document.Reader, n *document.Node, what string) {
	if err := glob.CheckPath(strings.TrimPrefix(n.Text, "!")); err != nil {
		r.Strictf(n.Line, "%q in %s: %v", n.Text, what, err)
	}
	if glob.HasAlternatives(n.Text) && !slices.ContainsFunc(strings.Split(n.Text, "/"), glob.HasAlternatives) {
		r.Warnf(n.Line, `a pattern in %s matches within one name, so braces around a "/" are taken as text; list each path`, what)
	}
	// These are not errors, because a file may have such a name. But a path that matches nothing is silently left out.
	switch {
	case strings.HasPrefix(n.Text, "! "):
		r.Warnf(n.Line, `the space after the "!" in %q is part of the file's name; remove it`, n.Text)
	case spaceInBraces.MatchString(n.Text):
		r.Warnf(n.Line, "a space beside a comma in %q is part of the file's name; remove it", n.Text)
	case rangeInBraces.MatchString(n.Text):
		r.Warnf(n.Line, "%s has no ranges in braces, so %q is taken as text; write {1,2,3} or [1-3]", what, n.Text)
	}
}
