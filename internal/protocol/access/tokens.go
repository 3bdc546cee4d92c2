package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

const (
	tokenPrefix = "sch_"
	// tokenLife is how long a revoked token may still work.
	tokenLife = 5 * time.Second
	// readPause bounds the reads of the store that wrong tokens can cause.
	readPause = 500 * time.Millisecond
)

// NewSecret returns a token's secret, which is shown once, and the hash that is kept.
func NewSecret() (string, types.Fingerprint) {
	secret := tokenPrefix + strings.ToLower(rand.Text())
	return secret, hashOf(secret)
}

func hashOf(secret string) types.Fingerprint {
	return types.Fingerprint(fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
}

// leastSecret is the length of a token that somebody else has made.
const leastSecret = 20

// ReadTokens returns a configuration's tokens by their hashes.
func ReadTokens(configured []ConfiguredToken) (map[types.Fingerprint]*types.Token, error) {
	all := map[types.Fingerprint]*types.Token{}
	for _, t := range configured {
		secret, err := t.Secret.Read()
		secret = strings.TrimSpace(secret)
		switch other := all[hashOf(secret)]; {
		case err != nil:
			return nil, err
		case len(secret) < leastSecret || strings.HasPrefix(secret, GuestPrefix) || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf(`the token %q must be one word of at least %d characters that does not begin with %q, as from "openssl rand -hex 20"`, t.Name, leastSecret, GuestPrefix)
		case other != nil:
			return nil, fmt.Errorf("the tokens %q and %q have the same secret", other.Name, t.Name)
		}
		all[hashOf(secret)] = &types.Token{Name: t.Name, Role: t.Role, Pools: t.Pools}
	}
	return all, nil
}

func callerWith(t *types.Token) Caller {
	return Caller{Actor: types.Actor("token:" + t.Name), Role: t.Role, Pools: t.Pools}
}

// Tokens are those of a store, which other processes may change.
type Tokens struct {
	DB db.DB

	known   atomic.Pointer[tokenList]
	reading sync.Mutex
}

type tokenList struct {
	byHash map[types.Fingerprint]*types.Token
	read   time.Time
	// err is set if the store failed, and byHash is from before.
	err error
}

func expired(t *types.Token) bool { return !t.Expires.IsZero() && time.Now().After(t.Expires) }

// Any reports whether some token would be taken.
func (t *Tokens) Any(ctx context.Context) (bool, error) {
	list := t.refresh(ctx, time.Now())
	return slices.ContainsFunc(slices.Collect(maps.Values(list.byHash)), func(t *types.Token) bool { return !expired(t) }), list.err
}

func (t *Tokens) caller(ctx context.Context, secret string) (Caller, error) {
	list, hash := t.known.Load(), hashOf(secret)
	if list == nil || time.Since(list.read) > tokenLife || list.byHash[hash] == nil && strings.HasPrefix(secret, tokenPrefix) {
		list = t.refresh(ctx, time.Now())
	}
	switch token := list.byHash[hash]; {
	case token == nil && list.err != nil:
		return Caller{}, refusal(connect.CodeUnavailable, "the token cannot be checked, since the store fails")
	case token == nil:
		return Caller{}, refusal(connect.CodeUnauthenticated, "the token is unknown, or has been revoked")
	case expired(token):
		return Caller{}, refusal(connect.CodeUnauthenticated, "the token %q has expired", token.Name)
	default:
		return callerWith(token), nil
	}
}

// refresh returns a list that was read since a time. Callers that come together share a read.
func (t *Tokens) refresh(ctx context.Context, since time.Time) *tokenList {
	t.reading.Lock()
	defer t.reading.Unlock()
	list := &tokenList{}
	if old := t.known.Load(); old != nil && !old.read.Before(since) {
		return old
	} else if old != nil {
		list.byHash = old.byHash
		time.Sleep(time.Until(old.read.Add(readPause)))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tokenLife)
	defer cancel()
	list.read = time.Now()
	state, err := t.DB.State(ctx, db.Tokens)
	if list.err = err; err == nil {
		list.byHash = map[types.Fingerprint]*types.Token{}
		for _, token := range state.Tokens {
			list.byHash[token.Hash] = token
		}
	} else {
		list.read = time.Now()
	}
	t.known.Store(list)
	return list
}
