package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/db"
)

const (
	// signOutMarkPrefix begins the key of each mark that holds the signOuts of one person or token.
	signOutMarkPrefix = "signed_out_"
	// maxSignOuts is how many ended sessions of one person or token are listed singly. One more ends all of their
	// sessions, so nobody can fill the store by signing in and out.
	maxSignOuts = 100
	// storeTimeout limits each use of the store for sessions.
	storeTimeout = 10 * time.Second
)

// Sessions keeps what the service must know about sign-in sessions: the salt for the keys of their cookies, and which
// of them have been signed out. Both are in the store, so they hold after a restart and on a standby that takes over.
//
// They are marks rather than the records of a collection. A first such record raises the store's format, and signing
// out must not prevent going back to an earlier release.
//
// Only the leader changes them, so it needs to read them only once. They then work while the store is unavailable.
type Sessions struct {
	DB db.DB

	// known is nil until the store has been read.
	known atomic.Pointer[sessionState]
	// changing lets one goroutine at a time use the store and replace known.
	changing sync.Mutex
}

// sessionState does not change once it is shared.
type sessionState struct {
	// salt is empty until Prepare has made it.
	salt     string
	signOuts map[db.Mark]signOuts
}

// signOuts lists the sessions of one person or token that have been ended, and would otherwise still be valid.
type signOuts struct {
	// Began holds the time at which each of them began, by its ID.
	Began map[string]time.Time `json:"began,omitempty"`
	// AllUntil, if set, also ends every session that began at or before that time.
	AllUntil time.Time `json:"all_until,omitzero"`
}

// withoutExpired returns a copy without the sessions that are too old to be accepted anyway.
func (o signOuts) withoutExpired() signOuts {
	kept := signOuts{Began: map[string]time.Time{}}
	for id, began := range o.Began {
		if !outlived(began) {
			kept.Began[id] = began
		}
	}
	if !outlived(o.AllUntil) {
		kept.AllUntil = o.AllUntil
	}
	return kept
}

func signOutMark(s session) db.Mark { return db.Mark(signOutMarkPrefix + hashOf(s.owner())) }

func (state *sessionState) isSignedOut(s session) bool {
	outs := state.signOuts[signOutMark(s)]
	_, listed := outs.Began[s.ID]
	return listed || !s.Began.After(outs.AllUntil)
}

// Forget drops what has been read. A standby calls it now and then, and when it takes over, since the leader may have
// changed the store.
func (s *Sessions) Forget() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.known.Store(nil)
}

// Prepare reads the store, and gives it a salt if it has none. Only the leader may call it. After that, signing in
// needs no store.
func (s *Sessions) Prepare(ctx context.Context) error {
	_, err := s.withSalt(ctx)
	return err
}

// state returns what is known, which it reads if that has not been done yet.
func (s *Sessions) state(ctx context.Context) (*sessionState, error) {
	if state := s.known.Load(); state != nil {
		return state, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.stateLocked(ctx)
}

func (s *Sessions) stateLocked(ctx context.Context) (*sessionState, error) {
	if state := s.known.Load(); state != nil {
		return state, nil
	}
	stored, err := s.DB.State(ctx, db.Marks)
	if err != nil {
		return nil, err
	}
	state := &sessionState{salt: stored.Marks[db.SessionSalt], signOuts: map[db.Mark]signOuts{}}
	for mark, text := range stored.Marks {
		if !strings.HasPrefix(string(mark), signOutMarkPrefix) {
			continue
		}
		var outs signOuts
		if json.Unmarshal([]byte(text), &outs) != nil {
			// It is unknown which sessions the damaged mark has ended, so all of them must end.
			outs = signOuts{AllUntil: time.Now()}
		}
		state.signOuts[mark] = outs
	}
	s.known.Store(state)
	return state, nil
}

// withSalt is state for a caller who is about to make a cookie.
func (s *Sessions) withSalt(ctx context.Context) (*sessionState, error) {
	state, err := s.state(ctx)
	if err != nil || state.salt != "" {
		return state, err
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	s.changing.Lock()
	defer s.changing.Unlock()
	state, err = s.stateLocked(ctx)
	if err != nil {
		return nil, err
	}
	next := &sessionState{salt: cmp.Or(state.salt, rand.Text()), signOuts: state.signOuts}
	if err := s.DB.Write(ctx, db.Batch{State: db.State{Marks: map[db.Mark]string{db.SessionSalt: next.salt}}}); err != nil {
		return nil, err
	}
	s.known.Store(next)
	return next, nil
}

// end signs a session out. If the store fails, the session is still refused until this process stops leading.
func (s *Sessions) end(ctx context.Context, ended session) error {
	// The write must not fail because the browser has gone away.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	s.changing.Lock()
	defer s.changing.Unlock()
	state, err := s.stateLocked(ctx)
	if err != nil {
		return err
	}
	mark := signOutMark(ended)
	outs := state.signOuts[mark].withoutExpired()
	outs.Began[ended.ID] = ended.Began
	if len(outs.Began) > maxSignOuts {
		outs = signOuts{AllUntil: time.Now()}
	}
	text, err := json.Marshal(outs)
	if err != nil {
		return fmt.Errorf("encode the sign-outs: %w", err)
	}
	next := &sessionState{salt: state.salt, signOuts: maps.Clone(state.signOuts)}
	next.signOuts[mark] = outs
	changes := map[db.Mark]string{mark: string(text)}
	for other, old := range next.signOuts {
		if kept := old.withoutExpired(); other != mark && len(kept.Began) == 0 && kept.AllUntil.IsZero() {
			delete(next.signOuts, other)
			changes[other] = ""
		}
	}
	s.known.Store(next)
	return s.DB.Write(ctx, db.Batch{State: db.State{Marks: changes}})
}
