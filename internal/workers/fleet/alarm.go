package fleet

import "time"

// alarm is a timer whose function runs under the executor's mutex, and never after it was stopped or set anew.
type alarm struct{ timer *time.Timer }

func (e *Executor) setAlarm(a *alarm, after time.Duration, ring func()) {
	if a.stop(); e.closed {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		e.mutex.Lock()
		defer e.mutex.Unlock()
		// No worker is blamed for a silence that was the service's own.
		if lasted, sure := e.Leads(); a.timer == timer && (!sure || lasted < min(after, defaultTimeout)) {
			if !e.closed {
				timer.Reset(time.Second)
			}
		} else if a.timer == timer {
			a.timer = nil
			ring()
		}
	})
	a.timer = timer
}

func (a *alarm) isSet() bool { return a.timer != nil }

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
