package access

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

type countingDB struct {
	db.DB
	reads atomic.Int32
	away  atomic.Bool
}

func (c *countingDB) State(ctx context.Context, only ...db.Part) (db.State, error) {
	c.reads.Add(1)
	if c.away.Load() {
		return db.State{}, errors.New("away")
	}
	return c.DB.State(ctx, only...)
}

func TestTokensFollowTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &countingDB{DB: assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))}
		defer store.Close()
		tokens := &Tokens{DB: store}
		secret, hash := NewSecret()
		set := func(token *types.Token) {
			assert.Equal(t, "storing", store.Write(t.Context(), db.Batch{State: db.State{Tokens: map[string]*types.Token{"a": token}}}), nil)
			time.Sleep(time.Millisecond)
		}
		expect := func(when, secret, want string) {
			t.Helper()
			c, err := tokens.caller(t.Context(), secret)
			assert.Equal(t, when, cmp.Or(string(c.Actor), connect.CodeOf(err).String()), want)
		}
		expect("before it is made", secret, "unauthenticated")
		set(&types.Token{Name: "a", Role: types.RoleViewer, Hash: hash, Expires: time.Now().Add(time.Hour)})
		expect("at once after", secret, "token:a")
		expect("its hash", string(hash), "unauthenticated")

		store.reads.Store(0)
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(time.Millisecond) {
			expect("a guess", "sch_guess", "unauthenticated")
		}
		assert.Equal(t, "guesses cause few reads", store.reads.Load() <= 121, true)

		store.away.Store(true)
		time.Sleep(time.Minute)
		expect("a known one while the store is away", secret, "token:a")
		expect("an unknown one then", "sch_other", "unavailable")
		store.away.Store(false)
		time.Sleep(time.Hour)
		expect("once expired", secret, "unauthenticated")
		set(&types.Token{Name: "a", Hash: hash})
		time.Sleep(tokenCacheTTL)
		expect("without an end", secret, "token:a")
		set(nil)
		time.Sleep(tokenCacheTTL)
		expect("once revoked", secret, "unauthenticated")
	})
}
