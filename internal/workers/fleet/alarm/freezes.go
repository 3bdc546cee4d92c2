package alarm

import (
	"sync"
	"time"
)

const (
	// pulseInterval is how often the service checks that it is running.
	pulseInterval = time.Second
	// minFreeze is the shortest gap between two such checks that counts as a freeze.
	minFreeze = 3 * time.Second
)

// freezes notices when the whole service has stood still, as after a SIGSTOP, in a paused virtual
// machine, or under heavy swapping. Its methods need the fleet's lock.
type freezes struct {
	pulse *time.Timer
	// began is when the watching began, and checked when the service was last seen running.
	began, checked time.Time
	// total is the length of all freezes so far. The latest one ended at thawed.
	total  time.Duration
	thawed time.Time
}

// watch starts the checks, unless they have been started.
func (f *freezes) watch(lock sync.Locker) {
	if f.pulse != nil {
		return
	}
	f.began = time.Now()
	f.checked = f.began
	f.pulse = time.AfterFunc(pulseInterval, func() {
		lock.Lock()
		defer lock.Unlock()
		if f.pulse != nil {
			f.check()
			f.pulse.Reset(pulseInterval)
		}
	})
}

func (f *freezes) stop() {
	if f.pulse != nil {
		f.pulse.Stop()
		f.pulse = nil
	}
}

func (f *freezes) check() {
	now := time.Now()
	if gap := now.Sub(f.checked); gap >= minFreeze {
		f.total += gap
		f.thawed = now
	}
	f.checked = now
}

// runningTime returns for how long the service has run, without its freezes. It checks for a freeze
// itself, because after one the overdue timers fire in any order.
func (f *freezes) runningTime() time.Duration {
	f.check()
	return f.checked.Sub(f.began) - f.total
}

// sinceLast returns how long ago the latest freeze ended. If there was none, that is very long.
func (f *freezes) sinceLast() time.Duration { return f.checked.Sub(f.thawed) }
