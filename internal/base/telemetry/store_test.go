package telemetry

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/dbtest"
	"github.com/scheduler/scheduler/db/sqlite"
)

func TestAnInstrumentedStorePassesTheContract(t *testing.T) {
	dbtest.Run(t, func(t *testing.T) func() (db.DB, error) {
		path := filepath.Join(t.TempDir(), "store.db")
		return func() (db.DB, error) {
			store, err := sqlite.Open(t.Context(), path)
			if err != nil {
				return nil, err
			}
			// The suite would skip the tests of collections if the wrapper hid them.
			return db.Collections(NewMetrics().InstrumentStore("sqlite", store))
		}
	})
}

func TestInstrumentingAStoreGivesItNoCollections(t *testing.T) {
	store := NewMetrics().InstrumentStore("other", struct{ db.DB }{})
	if _, err := db.Collections(store); !errors.Is(err, db.ErrNoCollections) {
		t.Errorf("got %v, want ErrNoCollections", err)
	}
}
