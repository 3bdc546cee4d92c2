package access

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/types"
)

const (
	// tokenPrefix begins the secret of every token that NewSecret makes.
	tokenPrefix = "sch_"
	// tokenCacheTTL is how long the tokens that were read from the store are used, and so how long a revoked token
	// may still work.
	tokenCacheTTL = 5 * time.Second
	// minReadInterval is the least time between two reads of the store. It bounds the load that wrong tokens can
	// cause.
	minReadInterval = 500 * time.Millisecond
)

// NewSecret returns a new secret for a token, and its hash. The secret is shown to the user once, and only the hash
// is stored.
func NewSecret() (string, types.Fingerprint) {
	secret := tokenPrefix + strings.ToLower(rand.Text())
	return secret, hashOf(secret)
}

func hashOf(secret string) types.Fingerprint {
	return types.Fingerprint(fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
}

// minSecretLength is the least length of the secret of a configured token, which the user chooses.
const minSecretLength = 20

// ReadTokens reads and checks the secrets of the configured tokens, and returns the tokens by the hashes of their
// secrets.
func ReadTokens(configured []ConfiguredToken) (map[types.Fingerprint]*types.Token, error) {
	all := map[types.Fingerprint]*types.Token{}
	for _, t := range configured {
		secret, err := t.Secret.Read()
		secret = strings.TrimSpace(secret)
		other := all[hashOf(secret)]
		switch {
		case err != nil:
			return nil, err
		case len(secret) < minSecretLength || strings.HasPrefix(secret, GuestPrefix) || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
			return nil, fmt.Errorf(`the token %q must be one word of at least %d characters that does not begin with %q, as from "openssl rand -hex 20"`, t.Name, minSecretLength, GuestPrefix)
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

// Tokens checks secrets against the tokens in a store. Other processes create and revoke tokens, so it reads them
// again every few seconds, and when it sees a secret that may be a new token's. While the store fails, the tokens that
// were last read go on working.
type Tokens struct {
	DB db.DB

	// known is the result of the last read, or nil before the first.
	known atomic.Pointer[tokenList]
	// reading lets one goroutine at a time read the store.
	reading sync.Mutex
}

// tokenList is the result of one read of the store. It does not change once it is shared.
type tokenList struct {
	byHash map[types.Fingerprint]*types.Token
	// readAt is when the read began or, if it failed, when it ended.
	readAt time.Time
	// err is set if the read failed. byHash then holds the tokens of the last read that succeeded.
	err error
}

func expired(t *types.Token) bool { return !t.Expires.IsZero() && time.Now().After(t.Expires) }

// Roles returns the role of each of the store's tokens that has not expired.
func (t *Tokens) Roles(ctx context.Context) (roles []types.Role, _ error) {
	list := t.refresh(ctx, time.Now())
	for _, token := range list.byHash {
		if !expired(token) {
			roles = append(roles, token.Role)
		}
	}
	return roles, list.err
}

func (t *Tokens) caller(ctx context.Context, secret string) (Caller, error) {
	list, hash := t.known.Load(), hashOf(secret)
	if list == nil || time.Since(list.readAt) > tokenCacheTTL || list.byHash[hash] == nil && strings.HasPrefix(secret, tokenPrefix) {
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

// refresh returns a list that was read at or after the given time. Callers that wait for the lock together share the
// next read.
func (t *Tokens) refresh(ctx context.Context, since time.Time) *tokenList {
	t.reading.Lock()
	defer t.reading.Unlock()
	list := &tokenList{}
	if old := t.known.Load(); old != nil {
		if !old.readAt.Before(since) {
			return old
		}
		list.byHash = old.byHash
		time.Sleep(time.Until(old.readAt.Add(minReadInterval)))
	}
	// Other callers will use the result, so it must not fail because this caller has gone away.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tokenCacheTTL)
	defer cancel()
	list.readAt = time.Now()
	state, err := t.DB.State(ctx, db.Tokens)
	if err != nil {
		// The callers that queued up behind a read which hung share its failure, and do not each wait for another.
		list.err = err
		list.readAt = time.Now()
	} else {
		list.byHash = map[types.Fingerprint]*types.Token{}
		for _, token := range state.Tokens {
			list.byHash[token.Hash] = token
		}
	}
	t.known.Store(list)
	return list
}
