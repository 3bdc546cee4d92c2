package hostbridge

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/types"
)

// CursorCollection has one record for each repository, whose key is the repository's name.
const CursorCollection db.Collection = "host_requests"

const (
	// maxClockLag is how far the host's clock may be behind ours before requests are missed.
	maxClockLag = 10 * time.Minute
	// maxDisorder is how much later than a newer request an older one may first be listed.
	maxDisorder = 30 * time.Second
	// maxRequestAge is how old a request may be when it is first read, as after a long outage.
	maxRequestAge = 24 * time.Hour
)

// cursor says which requests are done with. It is stored, so that a restart neither repeats nor skips one.
type cursor struct {
	// Since is on the host's clock. All requests before it are done with.
	Since time.Time `json:"since"`
	// Handled holds the time of each later request that is done with.
	Handled map[githost.RequestID]time.Time `json:"handled,omitempty"`
}

// loadCursor begins at the present if nothing is stored, so that a new queue does not act on old comments.
func loadCursor(ctx context.Context, store db.CollectionStore, repo types.Repo) (*cursor, error) {
	c := &cursor{Since: time.Now().Add(-maxDisorder), Handled: map[githost.RequestID]time.Time{}}
	records, err := store.GetRecords(ctx, CursorCollection, string(repo))
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return c, c.save(ctx, store, repo)
	}
	if err := json.Unmarshal(records[0].Value, c); err != nil {
		return nil, fmt.Errorf("read the record of %s in %s: %w", repo, CursorCollection, err)
	}
	return c, nil
}

func (c *cursor) save(ctx context.Context, store db.CollectionStore, repo types.Repo) error {
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return store.WriteRecords(ctx, db.Batch{}, []db.Record{{Collection: CursorCollection, Key: string(repo), Value: value}})
}

func (c *cursor) isDone(request githost.Request) bool {
	_, handled := c.Handled[request.ID]
	return handled || request.Time.Before(c.Since)
}

// advance moves on after a poll that began at a time and listed some requests, but not past one that is still to be handled.
func (c *cursor) advance(began time.Time, listed []githost.Request) {
	since := began.Add(-maxClockLag)
	for _, request := range listed {
		since = later(since, request.Time.Add(-maxDisorder))
	}
	for _, request := range listed {
		if !c.isDone(request) && request.Time.Before(since) {
			since = request.Time
		}
	}
	c.skipTo(since)
}

// skipTo gives up all requests before a time.
func (c *cursor) skipTo(since time.Time) {
	c.Since = later(c.Since, since)
	maps.DeleteFunc(c.Handled, func(_ githost.RequestID, made time.Time) bool { return made.Before(c.Since) })
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
