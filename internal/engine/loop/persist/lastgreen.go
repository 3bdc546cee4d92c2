package persist

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

// The records of this collection have no Time, because a ref may stay where it is for longer than retention reaches.
const greenRefsCollection db.Collection = "last_green"

// GreenRef says at which commits the service may have put a repository's last_green ref. The JSON names are part of the
// stored format.
type GreenRef struct {
	Repo types.Repo `json:"repo"`
	Ref  types.Ref  `json:"ref"`
	// At is where the ref was last seen, if the service had put it there.
	At types.CommitID `json:"at,omitempty"`
	// Tried holds the commits of the latest pushes, which are noted before they are sent.
	Tried []types.CommitID `json:"tried,omitempty"`
}

// SetGreenRef replaces the record of a repository.
func (w *Writer) SetGreenRef(ref GreenRef) {
	value, _ := json.Marshal(ref) // texts always encode
	w.records = append(w.records, db.Record{Collection: greenRefsCollection, Key: fmt.Sprintf("%x", sha256.Sum256([]byte(ref.Repo))), Value: value})
}
