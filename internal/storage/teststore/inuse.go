package teststore

import (
	"runtime"
	"sync"
	"weak"
)

// inUse finds the values that somebody still holds, by their hash. It keeps none of them alive, so it needs no limit.
type inUse[T any] struct {
	mu     sync.Mutex
	byHash map[hash]weak.Pointer[T]
}

// get returns the value with a hash, or nil.
func (u *inUse[T]) get(h hash) *T {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byHash[h].Value()
}

// share returns the value with a hash that is in use already. If there is none, the given value becomes that one.
func (u *inUse[T]) share(h hash, value *T) *T {
	u.mu.Lock()
	defer u.mu.Unlock()
	if known := u.byHash[h].Value(); known != nil {
		return known
	}
	if u.byHash == nil {
		u.byHash = map[hash]weak.Pointer[T]{}
	}
	u.byHash[h] = weak.Make(value)
	runtime.AddCleanup(value, u.forget, h)
	return value
}

func (u *inUse[T]) forget(h hash) {
	u.mu.Lock()
	defer u.mu.Unlock()
	// An equal value may have been shared since the old one was collected.
	if u.byHash[h].Value() == nil {
		delete(u.byHash, h)
	}
}
