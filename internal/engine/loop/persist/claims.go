package persist

import (
	"context"
	"encoding/json"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
)

// The records of this collection have no Time, because a failure may outlast retention. Package claims deletes them.
const claimsCollection db.Collection = "claims"

// SetClaim stores a claim, or deletes it if claim is nil.
func (w *Writer) SetClaim(id string, claim *planner.Claim) {
	record := db.Record{Collection: claimsCollection, Key: id, Delete: claim == nil}
	if claim != nil {
		record.Value, _ = json.Marshal(claim) // texts and a current time always encode
	}
	w.records = append(w.records, record)
}

// StoredClaims is what the store holds about claims.
type StoredClaims struct {
	// Supported is false for a store without collections, which cannot keep a claim.
	Supported bool
	Claims    []planner.Claim
}

func readClaims(ctx context.Context, store db.DB) (StoredClaims, error) {
	collections, ok := store.(db.CollectionStore)
	if !ok {
		return StoredClaims{}, nil
	}
	claims, err := readAll[planner.Claim](ctx, collections, claimsCollection)
	return StoredClaims{Supported: true, Claims: claims}, err
}
