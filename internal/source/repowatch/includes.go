package repowatch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/parse/glob"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// maxRememberedSearches is the number of searched folders at which a fileCache forgets them all.
const maxRememberedSearches = 200_000

// includes is all that the parser has learnt from a commit, apart from the tasks file itself. Parsing depends on nothing
// else, so its result holds for every commit that has the same tasks file and gives the same answers.
type includes struct {
	// files holds the content of each path that was asked for, or "" if there is no such file.
	files map[string]repo.ObjectID
	// matches holds the result of each pattern.
	matches map[string]search
}

// search is the result of looking for a pattern in one folder and below it.
type search struct {
	files []string
	// entries counts the files and folders that were looked at.
	entries int
	// problem is set if the search cannot be done in any commit that has this folder.
	problem error
}

func (s search) equal(other search) bool {
	return slices.Equal(s.files, other.files) && (s.problem == nil) == (other.problem == nil)
}

// searchKey identifies a search by its pattern, and by the folder's path and content.
type searchKey struct {
	pattern, path string
	content       repo.ObjectID
}

// commitTree is the tasksfile.Tree of a commit. It records its answers, and asks git each question once.
type commitTree struct {
	ctx    context.Context
	mirror *repo.Mirror
	commit types.CommitID
	// searches is shared by all commits, so that a pattern costs a new commit only the folders that it has changed.
	searches map[searchKey]search

	answers includes
	// failure is the first error of git. It says nothing about the commit, so what was parsed must not be kept.
	failure error
}

func (c *fileCache) treeOf(ctx context.Context, commit types.CommitID) *commitTree {
	if len(c.searches) > maxRememberedSearches {
		clear(c.searches)
	}
	answers := includes{files: map[string]repo.ObjectID{}, matches: map[string]search{}}
	return &commitTree{ctx: ctx, mirror: c.mirror, commit: commit, searches: c.searches, answers: answers}
}

// agreesWith reports whether the commit gives the same answers as another did.
func (t *commitTree) agreesWith(other includes) bool {
	for file, content := range other.files {
		if t.find(file) != content {
			return false
		}
	}
	for pattern, found := range other.matches {
		if !t.match(pattern).equal(found) {
			return false
		}
	}
	return true
}

func (t *commitTree) Read(file string) ([]byte, error) {
	content := t.find(file)
	if content == "" {
		return nil, fs.ErrNotExist
	}
	data, err := t.mirror.ReadFile(t.ctx, content, tasksfile.MaxIncludedBytes+1)
	t.failure = cmp.Or(t.failure, err)
	return data, err
}

func (t *commitTree) find(file string) repo.ObjectID {
	content, known := t.answers.files[file]
	if !known && t.failure == nil {
		content, t.failure = t.mirror.FindFile(t.ctx, t.commit, file)
		t.answers.files[file] = content
	}
	return content
}

func (t *commitTree) Match(pattern string) ([]string, error) {
	found := t.match(pattern)
	return found.files, found.problem
}

func (t *commitTree) match(pattern string) search {
	found, known := t.answers.matches[pattern]
	if known || t.failure != nil {
		return found
	}
	start := tasksfile.FixedFolder(pattern)
	var folder repo.ObjectID
	folder, t.failure = t.mirror.FindFolder(t.ctx, t.commit, start)
	if folder != "" {
		found = t.search(searchKey{pattern, start, folder}, glob.NewList([]string{pattern}, nil).At(start))
	}
	t.answers.matches[pattern] = found
	return found
}

// errControlCharacter refuses a name that could not be sent to git, which reads one name a line.
var errControlCharacter = errors.New("it matches a file with a control character in its name")

func (t *commitTree) search(key searchKey, cursor glob.Cursor) search {
	found, known := t.searches[key]
	if known {
		return found
	}
	if strings.Count(key.path, "/") >= tasksfile.MaxSearchedDepth {
		return search{problem: tasksfile.ErrSearchTooLarge}
	}
	entries, err := t.mirror.ListFolder(t.ctx, key.content)
	if retry.IsPermanent(err) {
		return search{problem: err}
	}
	t.failure = cmp.Or(t.failure, err, t.ctx.Err())
	found.entries = len(entries)
	for _, entry := range entries {
		if t.failure != nil || found.problem != nil {
			break
		}
		t.searchEntry(&found, key, entry, cursor.Enter(entry.Name))
		if len(found.files) > tasksfile.MaxIncludedFiles || found.entries > tasksfile.MaxSearchedEntries {
			found = search{problem: tasksfile.ErrSearchTooLarge}
		}
	}
	if t.failure == nil && len(t.searches) <= maxRememberedSearches {
		t.searches[key] = found
	}
	return found
}

// searchEntry adds what one entry of a folder has to that folder's result.
func (t *commitTree) searchEntry(found *search, folder searchKey, entry repo.FolderEntry, cursor glob.Cursor) {
	if cursor.SelectsNothing() {
		return
	}
	name := path.Join(folder.path, entry.Name)
	switch {
	case entry.Folder != "":
		below := t.search(searchKey{folder.pattern, name, entry.Folder}, cursor)
		found.files = append(found.files, below.files...)
		found.entries += below.entries
		found.problem = below.problem
	case !cursor.Selected() || !glob.MatchPath(folder.pattern, name):
	case strings.ContainsFunc(name, unicode.IsControl):
		found.problem = errControlCharacter
	default:
		found.files = append(found.files, name)
	}
}
