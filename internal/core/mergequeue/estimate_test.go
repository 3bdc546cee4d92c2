package mergequeue_test

import (
	"slices"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/testing/assert"
)

func TestAnEstimateRestsOnRecentLandings(t *testing.T) {
	now := time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)
	ended := func(state mergequeue.State, ago time.Duration, minutes ...time.Duration) (all []mergequeue.Entry) {
		for _, took := range minutes {
			all = append(all, mergequeue.Entry{State: state, Enqueued: now.Add(-ago - took*time.Minute), Ended: now.Add(-ago)})
		}
		return all
	}
	usual := ended(mergequeue.Landed, time.Hour, 10, 9, 11, 30, 600)
	for name, c := range map[string]struct {
		ended        []mergequeue.Entry
		waited, want []time.Duration
	}{
		"no landings":                         {nil, []time.Duration{0}, nil},
		"two landings":                        {usual[:2], []time.Duration{0}, nil},
		"the median, less the wait":           {usual, []time.Duration{4, 0}, []time.Duration{7, 11}},
		"only the landings that took longer":  {usual, []time.Duration{10}, []time.Duration{20}},
		"overdue, and so are those behind":    {usual, []time.Duration{11, 0}, nil},
		"not before an urgent change ahead":   {usual, []time.Duration{0, 8}, []time.Duration{11, 11}},
		"a clock that has been set back":      {usual, []time.Duration{-5}, []time.Duration{11}},
		"rejections say nothing":              {ended(mergequeue.Rejected, time.Hour, 5, 5, 5), []time.Duration{0}, nil},
		"old landings say nothing":            {ended(mergequeue.Landed, 8*24*time.Hour, 5, 5, 5), []time.Duration{0}, nil},
		"the newest landings displace others": {slices.Concat(slices.Repeat(usual, 9), slices.Repeat(ended(mergequeue.Landed, 0, 2), 20)), []time.Duration{0}, []time.Duration{2}},
	} {
		var waiting []mergequeue.Entry
		for _, minutes := range c.waited {
			waiting = append(waiting, mergequeue.Entry{Enqueued: now.Add(-minutes * time.Minute)})
		}
		var got []time.Duration
		for _, remaining := range mergequeue.Estimate(now, waiting, c.ended) {
			got = append(got, remaining/time.Minute)
		}
		assert.Equal(t, name, got, c.want)
	}
}
