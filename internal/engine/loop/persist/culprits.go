package persist

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/planner"
)

// culpritsCollection has one record for each task with a known culprit. The records have no Time, because a
// culprit must outlast retention for as long as its task fails. The planner deletes them.
const culpritsCollection db.Collection = "culprits"

// culpritsValue is the stored form of one task's culprits.
type culpritsValue struct {
	planner.Series
	Culprits []planner.KnownCulprit `json:"culprits"`
}

// ReadCulprits returns the stored culprits. A store without collections has none.
func ReadCulprits(ctx context.Context, store db.DB) (planner.KnownCulprits, error) {
	collections, ok := store.(db.CollectionStore)
	if !ok {
		return nil, nil
	}
	values, err := readAll[culpritsValue](ctx, collections, culpritsCollection)
	if err != nil {
		return nil, err
	}
	culprits := planner.KnownCulprits{}
	for _, value := range values {
		culprits[value.Series] = value.Culprits
	}
	return culprits, nil
}

// culpritRecords encodes changed culprits. Those of a task are not kept if they are too large for a record, which
// takes ranges of over ten thousand commits.
func culpritRecords(changed planner.KnownCulprits) (records []db.Record) {
	for series, culprits := range changed {
		name := fmt.Appendf(nil, "%s\n%s", series.Repo, series.Task)
		if series.OfTests {
			name = append(name, "\ntests"...)
		}
		key := sha256.Sum256(name)
		record := db.Record{Collection: culpritsCollection, Key: fmt.Sprintf("%x", key)}
		value, err := json.Marshal(culpritsValue{series, culprits})
		if err != nil || len(culprits) == 0 || len(value) > db.MaxValueBytes {
			record.Delete = true
		} else {
			record.Value = value
		}
		records = append(records, record)
	}
	return records
}
