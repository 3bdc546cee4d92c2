// Package alarm has the fleet's timers. They differ from time.AfterFunc in four ways: an alarm
// rings under the fleet's lock, it never rings after it was stopped or reset, it does not
// ring while the service is unsure that it is still the leader (the one instance that schedules),
// and it does not count the time in which the service was frozen.
//
// Everything here needs the fleet's lock.
package alarm

import (
	"sync"
	"time"
)

// maxPostponement is the longest that an alarm waits once the service is sure again that it leads.
const maxPostponement = 2 * time.Minute

// Alarm is one timer. The zero value is not set.
type Alarm struct{ timer *time.Timer }

// IsSet reports whether the alarm has yet to ring.
func (a *Alarm) IsSet() bool { return a.timer != nil }

// Stop prevents the alarm from ringing.
func (a *Alarm) Stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// Clock sets alarms.
type Clock struct {
	lock   sync.Locker
	leads  func() (time.Duration, bool)
	closed bool
	// freezes is watched from the first Set on.
	freezes freezes
}

// NewClock returns a clock whose alarms ring under the lock. The function leads reports for how
// long the service has been sure that it leads, and whether it is sure.
func NewClock(lock sync.Locker, leads func() (time.Duration, bool)) *Clock {
	return &Clock{lock: lock, leads: leads}
}

// Close prevents every alarm from ringing, including alarms that are set later.
func (c *Clock) Close() {
	c.closed = true
	c.freezes.stop()
}

// Set has ring called after a delay, in place of whatever the alarm was set to do.
//
// A service that is unsure of its lease turns its workers away, and must not blame them for
// that silence. So the alarm also waits until the service has been sure for the whole delay,
// or for maxPostponement if that is less. A service that was frozen has not heard its workers either, and
// gives them the same time to call again.
func (c *Clock) Set(a *Alarm, delay time.Duration, ring func()) {
	a.Stop()
	if c.closed {
		return
	}
	c.freezes.watch(c.lock)
	grace, runningAtSet := min(delay, maxPostponement), c.freezes.runningTime()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		c.lock.Lock()
		defer c.lock.Unlock()
		// The alarm may have been stopped or reset while this waited for the lock.
		if a.timer != timer || c.closed {
			return
		}
		sureFor, sure := c.leads()
		if !sure || sureFor < grace {
			timer.Reset(time.Second)
			return
		}
		// The grace is granted only once, so that a service which freezes often still notices a lost worker.
		ran := c.freezes.runningTime() - runningAtSet
		if left := max(delay-ran, min(grace-c.freezes.sinceLast(), delay+grace-ran)); left > 0 {
			timer.Reset(left)
			return
		}
		a.timer = nil
		ring()
	})
	a.timer = timer
}
