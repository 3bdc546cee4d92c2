package rpc

import (
	"context"
	"sync"

	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/types"
)

// maxCachedMessages is the size past which the cache of culprits' messages is emptied.
const maxCachedMessages = 2000

// culpritMessages reads the message that goes with a culprit from the store, and caches it, because every open page
// asks for it again and again. It is safe for concurrent use.
type culpritMessages struct {
	results *teststore.Store

	// mutex guards cache. It is not held while the store is read.
	mutex sync.Mutex
	cache map[messageKey]string
}

type messageKey struct {
	attempt   types.TaskID
	firstTest types.TestName
}

// of returns why the first of some tests failed in an attempt or, given no tests, the first thing that failed outside
// any test. It is empty if there is no such message, or if the store cannot be read at the moment.
func (m *culpritMessages) of(ctx context.Context, attempt types.TaskID, tests []types.TestName) string {
	key := messageKey{attempt: attempt}
	if len(tests) > 0 {
		key.firstTest = tests[0]
	}
	m.mutex.Lock()
	message, known := m.cache[key]
	m.mutex.Unlock()
	if known {
		return message
	}

	messages, err := m.results.Messages(ctx, attempt)
	if err != nil && !teststore.IsPermanent(err) {
		return ""
	}
	failures := messages.Errors
	if len(tests) > 0 {
		failures = messages.Of(tests)
	}
	if len(failures) > 0 {
		message = failures[0].Message
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.cache == nil || len(m.cache) >= maxCachedMessages {
		m.cache = map[messageKey]string{}
	}
	m.cache[key] = message
	return message
}

// CulpritMessage returns the message of a culprit's first test in the attempt that shows its failure, or "".
func (a *API) CulpritMessage(ctx context.Context, attempt types.TaskID, tests []types.TestName) string {
	return a.messages.of(ctx, attempt, tests)
}
