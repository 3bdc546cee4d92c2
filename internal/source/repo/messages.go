package repo

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/types"
)

// The words in this file are part of the commits, which must come out the same when they are made again. After a
// change to them, an upgraded service tests the changes that wait in a queue once more.

// maxSquashedMessages is how many of its commits' messages a squash repeats.
const maxSquashedMessages = 100

var coAuthorTrailer = regexp.MustCompile(`(?im)^co-authored-by:[ \t]*(.*<.*>)[ \t]*$`)

// mergeOf returns a merge commit without its tree and committer. It has the author of the change's newest commit, so
// that a failure which begins at the merge is reported to somebody who knows the change.
func mergeOf(c Change, own []listedCommit) commit {
	written := withoutMerges(own)
	newest := written[len(written)-1]
	name := strings.TrimPrefix(strings.TrimPrefix(string(c.Ref), "refs/heads/"), "refs/")
	subject := "Merge " + cmp.Or(oneLine(name), c.Head.Short()) + ": " + cmp.Or(oneLine(c.Title), subjectOf(newest.message))
	return commit{parents: []types.CommitID{c.Onto, c.Head}, author: newest.author, message: paragraphs(subject, oneLine(c.URL))}
}

// squashOf returns a squashed commit without its tree and committer. It has the author of the change's first commit,
// and names all others as co-authors. A change of one commit keeps its message.
func squashOf(c Change, own []listedCommit) commit {
	written := withoutMerges(own)
	first := written[0]
	squash := commit{parents: []types.CommitID{c.Onto}, author: first.author, message: paragraphs(first.message)}
	if len(written) == 1 {
		return squash
	}
	parts := []string{cmp.Or(oneLine(c.Title), subjectOf(first.message)), oneLine(c.URL)}
	for _, each := range written[:min(len(written), maxSquashedMessages)] {
		parts = append(parts, "* "+coAuthorTrailer.ReplaceAllString(each.message, ""))
	}
	if len(written) > maxSquashedMessages {
		parts = append(parts, fmt.Sprintf("* %d more commits", len(written)-maxSquashedMessages))
	}
	squash.message = paragraphs(append(parts, coAuthorTrailers(written))...)
	return squash
}

// coAuthorTrailers names each author and co-author of some commits once, except for the author of the first.
func coAuthorTrailers(commits []listedCommit) string {
	var trailers []string
	seen := map[string]bool{}
	for _, each := range commits {
		people := []string{each.author[:strings.LastIndex(each.author, ">")+1]}
		for _, match := range coAuthorTrailer.FindAllStringSubmatch(each.message, -1) {
			people = append(people, match[1])
		}
		for _, person := range people {
			email := strings.ToLower(person[strings.LastIndex(person, "<")+1:])
			if len(seen) > 0 && !seen[email] {
				trailers = append(trailers, "Co-authored-by: "+oneLine(person))
			}
			seen[email] = true
		}
	}
	return strings.Join(trailers, "\n")
}

// withoutMerges leaves out the merges, unless there is nothing else.
func withoutMerges(commits []listedCommit) []listedCommit {
	if plain := slices.DeleteFunc(slices.Clone(commits), listedCommit.isMerge); len(plain) > 0 {
		return plain
	}
	return commits
}

// revertMessage begins as the message of "git revert" does, because hosts and other tools look for those words.
func revertMessage(r Revert, undone commit) string {
	reverts := "This reverts commit " + string(r.Commit)
	if len(undone.parents) > 1 {
		reverts += ", reversing\nchanges made to " + string(undone.parents[0])
	}
	return paragraphs(`Revert "`+subjectOf(undone.message)+`"`, reverts+".", oneLine(r.Reason))
}

func subjectOf(message string) string {
	subject, _, _ := strings.Cut(strings.TrimSpace(message), "\n")
	return oneLine(subject)
}

// oneLine makes a text safe for a message, to which it can then add no line and no trailer.
func oneLine(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return strings.Join(words, " ")
}

// paragraphs joins the texts that are not empty into a message.
func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		if trimmed := strings.TrimSpace(text); trimmed != "" {
			kept = append(kept, trimmed)
		}
	}
	return strings.Join(kept, "\n\n") + "\n"
}
