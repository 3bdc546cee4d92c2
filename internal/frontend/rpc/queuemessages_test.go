package rpc

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAnEstimateIsGivenOnlyWhileAChangeTakesTheUsualWay(t *testing.T) {
	const usual = "about 10 minutes"
	for name, c := range map[string]struct {
		change func(*loop.QueueView)
		want   []string
	}{
		"nothing is wrong":   {func(*loop.QueueView) {}, []string{usual, usual, usual}},
		"one is merged":      {func(v *loop.QueueView) { v.Waiting[1].Hold.Kind = mergequeue.HoldMerging }, []string{usual, usual, usual}},
		"one is a suspect":   {func(v *loop.QueueView) { v.Waiting[1].Wait.Kind = mergequeue.WaitSuspect }, []string{usual, "", ""}},
		"one has a conflict": {func(v *loop.QueueView) { v.Waiting[2].Hold.Kind = mergequeue.HoldConflict }, []string{usual, usual, ""}},
		"the target fails":   {func(v *loop.QueueView) { v.Waiting[0].Wait.Kind = mergequeue.WaitTargetFails }, []string{"", "", ""}},
		"it is paused":       {func(v *loop.QueueView) { v.Pause = &types.Pause{} }, []string{"", "", ""}},
		"the remote is away": {func(v *loop.QueueView) { v.Trouble = "no answer" }, []string{"", "", ""}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var view loop.QueueView
			for range 3 {
				view.Ended = append(view.Ended, mergequeue.Entry{State: mergequeue.Landed, Enqueued: time.Now().Add(-12 * time.Minute), Ended: time.Now()})
				view.Waiting = append(view.Waiting, loop.WaitingEntry{
					Position: mergequeue.Position{Entry: mergequeue.Entry{Enqueued: time.Now().Add(-2 * time.Minute)}},
					Wait:     mergequeue.Wait{Kind: mergequeue.WaitTesting},
				})
			}
			c.change(&view)
			var got []string
			for _, message := range waitingMessages(view) {
				got = append(got, format.Estimate(message))
			}
			assert.Equal(t, name, got, c.want)
		})
	}
}
