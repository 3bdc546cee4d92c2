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
