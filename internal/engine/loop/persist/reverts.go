package persist

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/revert"
)

// revertsCollection's records have no Time, since a culprit can outlast retention and must not be reverted twice.
const revertsCollection db.Collection = "reverts"

// ReadReverts returns all stored reverts.
func ReadReverts(ctx context.Context, store db.DB) ([]revert.Revert, error) {
	collections, err := db.Collections(store)
	if err != nil {
		return nil, err
	}
	return readAll[revert.Revert](ctx, collections, revertsCollection)
}

// SetRevert stores a revert, or deletes it if r is nil.
func (w *Writer) SetRevert(key revert.Key, r *revert.Revert) {
	record := db.Record{Collection: revertsCollection, Key: fmt.Sprintf("%x/%s", sha256.Sum256([]byte(key.Repo)), key.Commit), Delete: r == nil}
	if r != nil {
		record.Value, _ = json.Marshal(r) // texts, and times near the present, always encode
	}
	w.records = append(w.records, record)
}
