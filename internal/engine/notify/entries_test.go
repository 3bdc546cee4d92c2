package notify

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/mergequeue"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestAFollowerHearsHowEachEntryStandsAfterARestart(t *testing.T) {
	story(t, func(t *testing.T, f *fixture) {
		var heard []string
		isAway := true
		options := Options{DB: f.DB, Log: f.Log, EntryFollowers: map[types.Repo]EntryFollower{"r": func(_ context.Context, e mergequeue.Entry) error {
			if isAway {
				return errors.New("the host is away")
			}
			heard = append(heard, fmt.Sprint(e.ID, " ", e.State))
			return nil
		}}}
		f.Outbox = New(options)
		for _, e := range []mergequeue.Entry{
			{ID: "a", State: mergequeue.Waiting}, {ID: "b", State: mergequeue.Waiting},
			{ID: "a", State: mergequeue.Waiting, PushedAs: []types.CommitID{"c"}}, {ID: "a", State: mergequeue.Landed},
		} {
			e.Repo = "r"
			f.queue(t, f.ReportEntry(e)...)
		}
		assert.Equal(t, "notices while the host is away", f.runFor(t, time.Hour), 2)

		isAway, f.Outbox = false, New(options)
		f.Send(assert.Must(f.DB.State(t.Context())).Notices)
		assert.Equal(t, "notices that are left", f.runFor(t, time.Minute), 0)
		assert.Equal(t, "what it has heard", heard, []string{"b waiting", "a landed"})
	})
}
