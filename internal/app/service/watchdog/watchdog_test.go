package watchdog

import (
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestAPartThatWasNearlyStuckHoldsBackUntilALeaderHasRecovered(t *testing.T) {
	p := &watched{Part: Part{Limit: 30}}
	for tick := range 29 + recoveryTicks + 1 {
		p.answered.Store(tick >= 29)
		p.count()
	}
	assert.Equal(t, "stuck, and held back", []bool{p.isStuck(), p.holdBack > 0}, []bool{false, true})
}

func TestAPartThatStaysSlowRecoversInTime(t *testing.T) {
	p := &watched{Part: Part{Limit: 30}}
	answerEvery := func(period, ticks int) bool {
		for tick := range ticks {
			p.answered.Store(tick%period == period-1)
			p.count()
		}
		return p.isStuck()
	}
	assert.Equal(t, "stuck while it is only slow", answerEvery(10, 100), false)
	assert.Equal(t, "stuck while it answers less often than its limit", answerEvery(40, 200), true)
	assert.Equal(t, "stuck soon after it is only slow again", answerEvery(10, 30), true)
	assert.Equal(t, "stuck a minute after", answerEvery(10, 30), false)
}
