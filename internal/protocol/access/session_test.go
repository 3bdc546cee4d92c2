package access

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func emptyStore(t *testing.T) db.DB {
	store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "store.db")))
	t.Cleanup(func() { assert.Equal(t, "closing the store", store.Close(), nil) })
	return store
}

// gateOn returns the gate of a newly started service. It knows the tokens "one" and "two".
func gateOn(store db.DB) *Gate {
	return &Gate{Tokens: &Tokens{DB: store}, Sessions: &Sessions{DB: store}, Configured: map[types.Fingerprint]*types.Token{
		hashOf("one"): {Name: "one", Role: types.RoleEditor}, hashOf("two"): {Name: "two", Role: types.RoleViewer},
	}}
}

// requestAfter returns a request to a URL, with the cookies that a response has set.
func requestAfter(response *httptest.ResponseRecorder, url string) *http.Request {
	r := httptest.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	for _, cookie := range response.Result().Cookies() {
		r.AddCookie(cookie)
	}
	return r
}

func signInWith(t *testing.T, g *Gate, token string) *http.Request {
	w := httptest.NewRecorder()
	assert.Equal(t, "signing in", g.SignIn(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil), token), nil)
	return requestAfter(w, "/")
}

func signOut(t *testing.T, g *Gate, browser *http.Request) {
	assert.Equal(t, "signing out", g.SignOut(httptest.NewRecorder(), browser), nil)
}

func rolesOf(g *Gate, browsers ...*http.Request) (roles []types.Role) {
	for _, r := range browsers {
		roles = append(roles, assert.Must(g.Admit(r, Anyone)).Role)
	}
	return roles
}

func TestSigningOutEndsOneSessionOnEveryInstance(t *testing.T) {
	store := emptyStore(t)
	leader, standby := gateOn(store), gateOn(store)
	left, stays := signInWith(t, leader, "one"), signInWith(t, leader, "one")
	assert.Equal(t, "before", rolesOf(standby, left, stays), []types.Role{"editor", "editor"})
	signOut(t, leader, left)
	standby.Sessions.Forget()
	for what, g := range map[string]*Gate{"at once": leader, "after a takeover": standby, "after a restart": gateOn(store)} {
		assert.Equal(t, what, rolesOf(g, left, stays), []types.Role{"", "editor"})
	}
	leader.Configured[hashOf("one")].Role = types.RoleWorker
	assert.Equal(t, "once the token is a worker's", rolesOf(leader, stays), []types.Role{""})
}

func TestSessionsExpireAndSignOutsTakeBoundedRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := emptyStore(t)
		g := gateOn(store)
		first, idle, other := signInWith(t, g, "one"), signInWith(t, g, "one"), signInWith(t, g, "two")
		signOut(t, g, first)
		for range maxSignOuts {
			signOut(t, g, signInWith(t, g, "one"))
		}
		time.Sleep(time.Second)
		later := signInWith(t, g, "one")
		assert.Equal(t, "after too many", rolesOf(gateOn(store), first, idle, other, later), []types.Role{"", "", "viewer", "editor"})

		time.Sleep(sessionLifetime + time.Second)
		assert.Equal(t, "after their lifetime", rolesOf(g, other, later), []types.Role{"", ""})
		signOut(t, g, signInWith(t, g, "two"))
		assert.Equal(t, "marks, which are the salt and the last sign-out", len(assert.Must(store.State(t.Context())).Marks), 2)
	})
}

type readOnlyStore struct{ db.DB }

func (readOnlyStore) Write(context.Context, db.Batch) error { return errors.New("the disk is full") }

func TestASignOutThatCannotBeStoredSaysSoAndStillHolds(t *testing.T) {
	store := emptyStore(t)
	assert.Equal(t, "preparing", gateOn(store).Sessions.Prepare(t.Context()), nil)
	g := gateOn(readOnlyStore{store})
	browser := signInWith(t, g, "one")
	assert.Error(t, "signing out", g.SignOut(httptest.NewRecorder(), browser), "the store fails")
	assert.Equal(t, "afterwards", rolesOf(g, browser), []types.Role{""})
}

func TestACopyOfTheStoreIsNotEnoughToMakeAPersonsCookie(t *testing.T) {
	g := gateOn(emptyStore(t))
	g.OIDC = &OIDC{secret: "secret", settings: Provider{Editors: []string{"sub:1"}}}
	salt := assert.Must(g.Sessions.withSalt(t.Context())).salt
	sealed := assert.Must(newCodec(salt).Encode(sessionCookie, session{ID: "id", Began: time.Now(), Person: &identity{Subject: "1"}}))
	for _, value := range []string{sealed, tokenSessionPrefix + sealed} {
		r := requestAfter(httptest.NewRecorder(), "/")
		r.AddCookie(&http.Cookie{Name: sessionCookie, Value: value})
		assert.Equal(t, "the role", rolesOf(g, r), []types.Role{""})
	}
}
