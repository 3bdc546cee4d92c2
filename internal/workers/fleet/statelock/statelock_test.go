package statelock

import (
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

var a, b = Key{Task: "a"}, Key{Task: "b"}

// start calls a function under the lock, on a goroutine of its own. It returns once that
// goroutine has finished or is stuck, with a flag that is set when its Unlock has returned.
func start(l *Lock, locked func()) *atomic.Bool {
	var returned atomic.Bool
	go func() {
		l.Lock()
		locked()
		l.Unlock()
		returned.Store(true)
	}()
	synctest.Wait()
	return &returned
}

func TestAHangingOperationHoldsUpOnlyItsOwnRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, disk := New(), make(chan struct{})
		var besideRan, laterRan atomic.Bool
		first := start(l, func() {
			l.Defer(a, func() { <-disk }, nil)
			l.Defer(b, func() { besideRan.Store(true) }, nil)
		})
		later := start(l, func() { l.Defer(a, func() { laterRan.Store(true) }, nil) })
		waiter := start(l, func() { l.Await(a) })
		other := start(l, func() { l.Defer(b, func() {}, nil) })
		var drained atomic.Bool
		go func() {
			l.Drain()
			drained.Store(true)
		}()
		synctest.Wait()
		held := func() []bool {
			return []bool{first.Load(), later.Load(), laterRan.Load(), waiter.Load(), drained.Load()}
		}
		assert.Equal(t, "the other record", []bool{besideRan.Load(), other.Load()}, []bool{true, true})
		assert.Equal(t, "the same record", held(), make([]bool, 5))
		close(disk)
		synctest.Wait()
		assert.Equal(t, "afterwards", held(), slices.Repeat([]bool{true}, 5))
	})
}

func TestUnlockAlsoCarriesOutWhatItsOperationsDefer(t *testing.T) {
	l := New()
	var order []string
	var otherRan bool
	note := func(step string) func() { return func() { order = append(order, step) } }
	l.Lock()
	l.Defer(a, note("first"), func() {
		l.Defer(a, note("third"), nil)
		l.Defer(b, func() { otherRan = true }, nil)
	})
	l.Defer(a, note("second"), nil)
	l.Unlock()
	assert.Equal(t, "order, the other record, records left", []any{order, otherRan, len(l.newest)}, []any{[]string{"first", "second", "third"}, true, 0})
}

func TestWritesReachTheDiskInTheOrderOfTheChanges(t *testing.T) {
	l := New()
	keys := []Key{a, b, {Machine: "a"}}
	inMemory, onDisk := make([]int, len(keys)), make([]int, len(keys))
	change := func(i int, apply func()) {
		inMemory[i]++
		version := inMemory[i]
		l.Defer(keys[i], func() {
			assert.Equal(t, "the version before", onDisk[i], version-1)
			onDisk[i] = version
		}, apply)
	}
	var writers sync.WaitGroup
	for writer := range 8 {
		writers.Go(func() {
			for n := range 200 {
				l.Lock()
				change((writer+n)%3, func() { change(writer%3, nil) })
				change(n%3, nil)
				l.Unlock()
			}
		})
	}
	writers.Wait()
	assert.Equal(t, "the last versions", onDisk, inMemory)
}

func TestOperationsInProgressAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, disk := New(), make(chan struct{})
		var begun atomic.Int32
		start(l, func() {
			for i := range 2 * maxConcurrentOperations {
				l.Defer(Key{Task: types.TaskID(rune(i))}, func() { begun.Add(1); <-disk }, nil)
			}
		})
		assert.Equal(t, "begun", begun.Load(), maxConcurrentOperations)
		close(disk)
		l.Drain()
	})
}
