package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestAProcessCanExitFromAnyPhaseOnce(t *testing.T) {
	for phase, want := range map[Phase][2]Ending{
		Initializing: {NeverScheduled, NeverScheduled}, Queued: {NeverScheduled, NeverScheduled},
		Matched: {NeverScheduled, StatusLost}, Created: {NeverScheduled, StatusLost}, Started: {ProcessEnded, StatusLost},
	} {
		for i, lost := range []bool{false, true} {
			var p Process
			p.Enter(phase, time.Now())
			assert.Equal(t, fmt.Sprint(phase, lost), []any{p.Exit(lost, time.Now()), p.Exit(!lost, time.Now()), p.Enter(Started, time.Now()), p.Ending}, []any{true, false, false, want[i]})
		}
	}
}

func TestNewsInAnyOrderGivesEachPhaseOnceInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for range 1000 {
		var p Process
		at := func() time.Time { return time.Unix(1e9+random.Int64N(1000), 0) }
		for range random.IntN(8) {
			p.Enter(beforeExit()[random.IntN(5)], at())
		}
		p.Exit(false, at())
		var phases []Phase
		for _, transition := range p.Transitions {
			phases = append(phases, transition.Phase)
		}
		assert.Equal(t, "phases", phases, append(beforeExit()[:len(phases)-1], Exited))
		assert.Equal(t, "times rise", slices.IsSortedFunc(p.Transitions, func(a, b Transition) int { return a.Time.Compare(b.Time) }), true)
	}
}

func TestValuesKeepTheNewestWithinTheirLimits(t *testing.T) {
	var values Values
	for _, v := range []Value{{"b", "1", 1}, {"a", "2", 2}, {"b", "3", 3}, {"b", "1", 1}} {
		values = assert.Must(values.With(v))
	}
	assert.Equal(t, "values", values, Values{{"a", "2", 2}, {"b", "3", 3}})
	for i := range MaxValues - 2 {
		values = assert.Must(values.With(Value{Key: fmt.Sprint("k", i)}))
	}
	for _, v := range []Value{{Key: "more"}, {Key: "a b"}, {Key: ""}, {"a", "\xff", 9}, {"a", strings.Repeat("x", MaxTextBytes+1), 9}} {
		if after, err := values.With(v); err == nil || !slices.Equal(after, values) {
			t.Errorf("%.40q was taken", v.Key+"="+v.Value)
		}
	}
}
