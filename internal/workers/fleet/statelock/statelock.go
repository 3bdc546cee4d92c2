// Package statelock is the lock on the fleet's state in memory, and the one way in which
// code that holds the lock gets something read from disk or written to it.
//
// Code under the lock never touches the disk. It calls Defer with two functions: one that
// does the disk operation, and one that applies the outcome to memory. Unlock releases the
// mutex first, and then carries out what was deferred. That gives three guarantees.
//
//   - A slow disk holds up only the callers that need the same record. The mutex is free
//     during every disk operation.
//   - Operations on one record run one at a time, in the order in which they were deferred.
//     That is the order of the changes in memory, so an older write cannot overtake a newer.
//   - Unlock returns only when the caller's operations are done, along with any that those
//     have deferred in turn. A method that changes state under the lock and then answers its
//     caller has therefore stored the change before the answer leaves.
//
// There is no writer goroutine. A caller that touches one record, as in the start or the end
// of a task, does the work on its own goroutine.
//
// This cannot deadlock. An operation waits only for an older one, and each goroutine carries
// out its operations oldest first, so the oldest operation of all is always free to run.
package statelock

import (
	"sync"

	"github.com/scheduler/scheduler/types"
)

// maxConcurrentOperations bounds the disk operations that are in progress. Once that many hang, all others wait too.
// Each takes a thread and a file descriptor, and thousands of workers can join or be lost at one moment.
const maxConcurrentOperations = 256

// Key names the record that an operation reads or writes. Exactly one field is set.
type Key struct {
	Task    types.TaskID
	Machine types.MachineID
}

// Lock is a mutex whose holder can defer disk operations until it is released.
type Lock struct {
	mutex sync.Mutex
	// deferred holds the operations of whoever has the mutex.
	deferred []*operation
	// newest holds the last operation of each record that has an unfinished one.
	newest map[Key]*operation
	// inProgress is a semaphore with one element for each disk operation in progress.
	inProgress chan struct{}
}

type operation struct {
	key         Key
	disk, apply func()
	// after is the done channel of the record's previous operation, or nil if that had finished.
	after <-chan struct{}
	// done is closed once apply has returned. It is made only when a later operation needs it.
	done chan struct{}
}

// New returns a lock that is not held.
func New() *Lock {
	return &Lock{newest: map[Key]*operation{}, inProgress: make(chan struct{}, maxConcurrentOperations)}
}

// Lock takes the mutex.
func (l *Lock) Lock() { l.mutex.Lock() }

// Unlock releases the mutex, and then carries out the operations that the caller has deferred.
func (l *Lock) Unlock() {
	deferred := l.release()
	// The usual case is a single operation, which needs none of run's bookkeeping.
	for len(deferred) == 1 {
		deferred = l.perform(deferred[0])
	}
	if len(deferred) > 0 {
		l.run(deferred)
	}
}

// Defer makes the caller's Unlock call disk without the mutex, and then apply with it. No other
// operation on the record runs between the two. Either may be nil. The caller holds the lock.
func (l *Lock) Defer(key Key, disk, apply func()) {
	op := &operation{key: key, disk: disk, apply: apply}
	if previous := l.newest[key]; previous != nil {
		previous.done = make(chan struct{})
		op.after = previous.done
	}
	l.newest[key] = op
	l.deferred = append(l.deferred, op)
}

// Await makes the caller's Unlock wait for the operations on a record that have been deferred so
// far, by anybody. Use it before an answer that relies on a change made by another caller.
// The caller holds the lock.
func (l *Lock) Await(key Key) {
	if l.newest[key] != nil {
		l.Defer(key, nil, nil)
	}
}

// Drain returns once no operation is unfinished. The caller must not hold the lock.
func (l *Lock) Drain() {
	for idle := false; !idle; {
		l.Lock()
		idle = len(l.newest) == 0
		for key := range l.newest {
			l.Await(key)
		}
		l.Unlock()
	}
}

// release unlocks the mutex, and hands over what was deferred under it.
func (l *Lock) release() []*operation {
	deferred := l.deferred
	l.deferred = nil
	l.mutex.Unlock()
	return deferred
}

// run carries out operations, and any further operations that they defer. It keeps the first one's
// record for this goroutine and starts a goroutine for each other operation, so that a record whose
// disk hangs does not hold up another that happened to change at the same moment.
func (l *Lock) run(todo []*operation) {
	var others sync.WaitGroup
	defer others.Wait()
	key := todo[0].key
	var own []*operation
	for {
		for _, op := range todo {
			if op.key == key {
				own = append(own, op)
			} else {
				others.Go(func() { l.run([]*operation{op}) })
			}
		}
		if len(own) == 0 {
			return
		}
		todo = l.perform(own[0])
		own = own[1:]
	}
}

// perform carries out one operation, and returns the operations that its apply function has deferred.
func (l *Lock) perform(op *operation) []*operation {
	if op.after != nil {
		<-op.after
	}
	if op.disk != nil {
		l.inProgress <- struct{}{}
		op.disk()
		<-l.inProgress
	}
	l.mutex.Lock()
	if op.apply != nil {
		op.apply()
	}
	if op.done != nil {
		close(op.done)
	} else {
		// No later operation has been deferred for the record.
		delete(l.newest, op.key)
	}
	return l.release()
}
