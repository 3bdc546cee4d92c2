package db_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

// This example stores a few records, and reads one branch's records in pages of two.
func ExampleCollectionStore() {
	ctx := context.Background()
	dir := assert.Must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	store := assert.Must(sqlite.Open(ctx, filepath.Join(dir, "store.db")))
	defer store.Close()

	collections, err := db.Collections(store)
	if err != nil {
		fmt.Println("the queue is not available:", err)
		return
	}
	err = collections.WriteRecords(ctx, db.Batch{}, []db.Record{
		{Collection: "queue", Key: "main/003", Value: []byte("third")},
		{Collection: "queue", Key: "main/001", Value: []byte("first")},
		{Collection: "queue", Key: "main/002", Value: []byte("second")},
		{Collection: "queue", Key: "release/001", Value: []byte("elsewhere")},
	})
	if err != nil {
		fmt.Println(err)
		return
	}

	query := db.RecordQuery{Collection: "queue", Prefix: "main/", Limit: 2}
	for {
		page := assert.Must(collections.ListRecords(ctx, query))
		for _, record := range page {
			fmt.Printf("%s %s\n", record.Key, record.Value)
		}
		if len(page) < query.Limit {
			break
		}
		query.After = page[len(page)-1].Key
	}
	// Output:
	// main/001 first
	// main/002 second
	// main/003 third
}
