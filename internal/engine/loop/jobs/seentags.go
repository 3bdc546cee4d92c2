package jobs

import (
	"slices"

	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/types"
)

// marksPerPage bounds the record that is written again for each new tag.
const marksPerPage = 1000

// seenTags is the stored set of one repository's tags that have been dealt with, each at one commit. A tag stays in
// the set when it is deleted. So one that is pushed again, or that a mirror lacks for a while, does not become new.
type seenTags struct {
	repo   types.Repo
	writer *persist.Writer
	pages  []persist.TagPage
	marks  map[persist.TagMark]bool
}

func newSeenTags(repo types.Repo, writer *persist.Writer, stored []persist.TagPage) *seenTags {
	s := &seenTags{repo: repo, writer: writer, marks: map[persist.TagMark]bool{}}
	for _, page := range stored {
		if page.Repo != repo {
			continue
		}
		s.pages = append(s.pages, page)
		for _, mark := range page.Marks {
			s.marks[mark] = true
		}
	}
	return s
}

func (s *seenTags) has(tag types.Ref, commit types.CommitID) bool {
	return s.marks[persist.MarkOfTag(tag, commit)]
}

// isFollowing reports whether the set has been kept up to date, so that any tag which it lacks is new.
func (s *seenTags) isFollowing() bool { return len(s.pages) > 0 && !s.pages[0].Paused }

// setFollowing changes what isFollowing reports.
func (s *seenTags) setFollowing(following bool) {
	if len(s.pages) == 0 {
		s.pages = []persist.TagPage{{Repo: s.repo}}
	}
	s.pages[0].Paused = !following
	s.writer.SetTagPage(s.pages[0])
}

// add adds tags to the set. setFollowing must have been called at some time before.
func (s *seenTags) add(tags map[types.Ref]types.CommitID) {
	firstChanged := -1
	for tag, commit := range tags {
		mark := persist.MarkOfTag(tag, commit)
		if s.marks[mark] {
			continue
		}
		s.marks[mark] = true
		if len(s.pages[len(s.pages)-1].Marks) >= marksPerPage {
			s.pages = append(s.pages, persist.TagPage{Repo: s.repo, Number: len(s.pages)})
		}
		last := &s.pages[len(s.pages)-1]
		last.Marks = append(last.Marks, mark)
		if firstChanged < 0 {
			firstChanged = last.Number
		}
	}
	if firstChanged >= 0 {
		for _, page := range s.pages[firstChanged:] {
			s.writer.SetTagPage(page)
		}
	}
}

// remove makes a tag new again.
func (s *seenTags) remove(tag types.Ref, commit types.CommitID) {
	mark := persist.MarkOfTag(tag, commit)
	delete(s.marks, mark)
	for i := range s.pages {
		if page := &s.pages[i]; slices.Contains(page.Marks, mark) {
			page.Marks = slices.DeleteFunc(page.Marks, func(other persist.TagMark) bool { return other == mark })
			s.writer.SetTagPage(*page)
		}
	}
}
