package alarm

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestWhenAnAlarmRings(t *testing.T) {
	for name, c := range map[string]struct {
		// sureAfter is when the service becomes sure that it leads.
		sureAfter, delay time.Duration
		then             func(*Clock, *Alarm)
		want             []time.Duration
	}{
		"after its delay":            {delay: time.Minute, want: []time.Duration{time.Minute}},
		"not once stopped":           {delay: time.Minute, then: func(_ *Clock, a *Alarm) { a.Stop() }},
		"not once set anew":          {delay: time.Minute, then: func(c *Clock, a *Alarm) { c.Set(a, time.Second, func() {}) }},
		"not once closed":            {delay: time.Minute, then: func(c *Clock, _ *Alarm) { c.Close() }},
		"a whole delay after doubt":  {sureAfter: time.Hour, delay: time.Minute, want: []time.Duration{time.Hour + time.Minute}},
		"sooner if the delay is big": {sureAfter: time.Hour, delay: time.Hour, want: []time.Duration{time.Hour + maxPostponement}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mutex sync.Mutex
			var a Alarm
			var rang []time.Duration
			began := time.Now()
			clock := NewClock(&mutex, func() (time.Duration, bool) {
				sureFor := time.Since(began) - c.sureAfter
				return sureFor, sureFor >= 0
			})
			mutex.Lock()
			clock.Set(&a, c.delay, func() { rang = append(rang, time.Since(began)) })
			if c.then != nil {
				c.then(clock, &a)
			}
			mutex.Unlock()
			time.Sleep(2 * time.Hour)
			mutex.Lock()
			defer mutex.Unlock()
			assert.Equal(t, name, rang, c.want)
		})
	}
}

// channelLock lets the fake clock go on while goroutines wait for it, which a mutex does not.
type channelLock chan struct{}

func (l channelLock) Lock()   { l <- struct{}{} }
func (l channelLock) Unlock() { <-l }

func TestAnAlarmGivesWorkersTimeAfterAFreeze(t *testing.T) {
	for name, c := range map[string]struct {
		// spells are the times for which the service runs and is frozen, in turns.
		spells []time.Duration
		want   time.Duration
	}{
		"frozen past the deadline":    {[]time.Duration{10, 600}, 670},
		"frozen until just before it": {[]time.Duration{10, 49}, 119},
		"held up only briefly":        {[]time.Duration{10, 1}, 60},
		"frozen again and again":      {[]time.Duration{50, 10, 50, 10, 50, 10}, 140},
	} {
		synctest.Test(t, func(t *testing.T) {
			lock, began, rang := make(channelLock, 1), time.Now(), make(chan time.Duration, 1)
			clock := NewClock(lock, func() (time.Duration, bool) { return time.Hour, true })
			lock.Lock()
			clock.Set(&Alarm{}, time.Minute, func() { rang <- time.Since(began) })
			for i, seconds := range c.spells {
				if i%2 == 0 {
					lock.Unlock()
				} else {
					synctest.Wait()
					lock.Lock()
				}
				time.Sleep(seconds * time.Second)
			}
			lock.Unlock()
			assert.Equal(t, name, <-rang, c.want*time.Second)
			lock.Lock()
			clock.Close()
			lock.Unlock()
		})
	}
}
