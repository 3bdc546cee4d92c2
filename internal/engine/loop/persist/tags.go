package persist

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// The records of this collection have no Time, because a tag must not start its jobs again however old it is.
const tagsCollection db.Collection = "seen_tags"

// TagMark stands for one tag at one commit. How it is made is part of the stored format.
type TagMark string

// MarkOfTag returns the mark of a tag at a commit.
func MarkOfTag(tag types.Ref, commit types.CommitID) TagMark {
	sum := sha256.Sum256([]byte(string(tag) + "\x00" + string(commit)))
	return TagMark(fmt.Sprintf("%x", sum[:12]))
}

// TagPage is a part of the list of the tags that have been dealt with in one repository. The JSON names are part of
// the stored format.
type TagPage struct {
	Repo types.Repo `json:"repo"`
	// Number counts the repository's pages, from 0.
	Number int       `json:"number"`
	Marks  []TagMark `json:"marks,omitempty"`
	// Paused is set in page 0 while the repository has no job for tags, and so its new tags are not being listed.
	Paused bool `json:"paused,omitempty"`
}

// SetTagPage stores a page.
func (w *Writer) SetTagPage(page TagPage) {
	value, _ := json.Marshal(page) // texts always encode
	key := fmt.Sprintf("%x/%08d", sha256.Sum256([]byte(page.Repo)), page.Number)
	w.records = append(w.records, db.Record{Collection: tagsCollection, Key: key, Value: value})
}
