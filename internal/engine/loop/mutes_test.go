package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func muteOf(test string) testresult.Mute {
	return testresult.Mute{Repo: "repo", Test: test, Reason: "known", AddedBy: "me"}
}

// withFailingTest runs a test on a fake clock, with a task whose test "search" fails.
func withFailingTest(t *testing.T, test func(*testing.T, *reportingFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := newReportingFixture(t, "a", reportingTask, failingReport)
		f.addPool("p", f.remote)
		test(t, f)
	})
}

func (f *reportingFixture) storedChanges() (all []string) {
	for _, c := range assert.Must(f.db.State(f.t.Context())).Changes {
		all = append(all, fmt.Sprint(c.By, " ", c.Action, " ", c.Subject))
	}
	slices.Sort(all)
	return all
}

// failsOneMute refuses the first write that has an entry of the audit log.
type failsOneMute struct {
	db.CollectionStore
	refused *db.Batch
}

func (s *failsOneMute) WriteRecords(ctx context.Context, batch db.Batch, records []db.Record) error {
	if len(batch.State.Changes) > 0 && s.refused == nil {
		s.refused = &batch
		return errAway
	}
	return s.CollectionStore.WriteRecords(ctx, batch, records)
}

func TestAMuteIsStoredWithItsChangeAndItsPassOrNotAtAll(t *testing.T) {
	withFailingTest(t, func(t *testing.T, f *reportingFixture) {
		f.run()
		store := &failsOneMute{CollectionStore: f.records}
		f.config.DB = store
		f.serveFor(time.Hour, func(d *Requests) {
			_, err := d.AddMute(t.Context(), muteOf("search"), 24*time.Hour)
			assert.Equal(t, "the first is refused", errors.Is(err, ErrUnavailable), true)
			assert.Equal(t, "attempts in the refused write", len(store.refused.Tasks), 1)
			assert.Equal(t, "mutes", assert.Must(d.Mutes(t.Context())), nil)
			f.expectStored("test@a FAILURE exit")

			assert.Must(d.AddMute(t.Context(), muteOf("search"), 24*time.Hour))
		})
		f.expectStored("test@a SUCCESS exit")
		assert.Equal(t, "changes", f.storedChanges(), []string{"me mute search in every task: known"})
	})
}

func TestAMuteExpiresEvenWhileTheServiceIsDown(t *testing.T) {
	withFailingTest(t, func(t *testing.T, f *reportingFixture) {
		f.remote.machines = 0
		f.serveFor(10*time.Minute, func(d *Requests) {
			assert.Must(d.AddMute(t.Context(), muteOf("cart"), time.Minute))
			assert.Must(d.AddMute(t.Context(), muteOf("search"), time.Hour))
			time.Sleep(2 * time.Minute)
			assert.Equal(t, "mutes", len(assert.Must(d.Mutes(t.Context()))), 1)
		})
		time.Sleep(time.Hour)
		f.remote.machines, f.config.UntilIdle = 1, true
		f.run()
		f.expectStored("test@a FAILURE exit")
		assert.Equal(t, "changes", f.storedChanges()[2:], []string{
			"scheduler unmute cart in every task: the mute has expired", "scheduler unmute search in every task: the mute has expired",
		})
	})
}

func TestASingleRunKeepsTheRulesMutes(t *testing.T) {
	withFailingTest(t, func(t *testing.T, f *reportingFixture) {
		f.remote.machines = 0
		f.serveFor(time.Minute, func(d *Requests) {
			assert.Must(d.AddMute(t.Context(), testresult.Mute{Repo: "repo", Task: "test", Test: "search", AddedBy: types.TheScheduler}, time.Hour))
		})
		f.remote.machines, f.config.UntilIdle = 1, true
		f.run()
		f.expectStored("test@a SUCCESS exit")
	})
}

func TestTheNumberOfMutesIsLimited(t *testing.T) {
	withFailingTest(t, func(t *testing.T, f *reportingFixture) {
		f.serveFor(time.Minute, func(d *Requests) {
			for i := range 1000 {
				assert.Must(d.AddMute(t.Context(), muteOf(fmt.Sprint(i)), time.Hour))
			}
			_, err := d.AddMute(t.Context(), muteOf("one more"), time.Hour)
			assert.Equal(t, "another is refused", errors.Is(err, ErrLimit), true)
			assert.Must(d.AddMute(t.Context(), muteOf("0"), 2*time.Hour))
		})
	})
}

func TestAStoreWithoutCollectionsRefusesAMute(t *testing.T) {
	withFakeClock(t, "a", reportingTask, func(t *testing.T, f *fixture, _ *remote) {
		f.serveFor(time.Minute, func(d *Requests) {
			_, err := d.AddMute(t.Context(), muteOf("search"), time.Hour)
			assert.Error(t, "muting", err, "cannot keep mutes")
		})
	})
}
