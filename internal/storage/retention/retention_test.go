package retention

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

func TestASweepEqualsDeletingTheOldestOneByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for seed := range uint64(500) {
			random := rand.New(rand.NewPCG(seed, 0))
			ago := func() time.Duration { return time.Duration(random.Int64N(int64(10 * time.Minute))) }
			limit, spareSince := Limit{Age: ago() * time.Duration(random.IntN(3)), Size: random.Int64N(2000)}, time.Now().Add(-ago()/3)
			var items []Item
			var total int64
			var got, want []time.Time
			for range random.IntN(40) {
				used := time.Now().Add(-ago())
				item := Item{Used: used, Bytes: 1 + random.Int64N(100), Remove: func() (bool, error) { got = append(got, used); return true, nil }}
				items, total = append(items, item), total+item.Bytes
			}
			removed, left := assert.Must(Sweep(t.Context(), limit, spareSince, slices.Values(items))), total
			slices.SortFunc(items, func(a, b Item) int { return a.Used.Compare(b.Used) })
			for _, item := range items {
				if item.Used.Before(spareSince) && (left > limit.Size || limit.Age > 0 && time.Since(item.Used) > limit.Age) {
					want, left = append(want, item.Used), left-item.Bytes
				}
			}
			slices.SortFunc(got, time.Time.Compare)
			assert.Equal(t, fmt.Sprint("seed ", seed), []any{got, removed}, []any{want, Removed{int64(len(want)), total - left}})
		}
	})
}

func TestOnlyMatchingFilesThatHaveNotChangedSinceAreRemoved(t *testing.T) {
	root := filepath.Join(t.TempDir(), "odd[name")
	gittest.WriteFiles(t, root, gittest.Files{"aa/old": "", "bb/used": "", "bb/deeper/file": "", "other/file": ""})
	for item := range slices.Values(slices.Collect(Files(root, "??"))) {
		assert.Equal(t, "using one", os.Chtimes(filepath.Join(root, "bb/used"), time.Time{}, time.Now().Add(time.Minute)), nil)
		assert.Must(item.Remove())
	}
	left := gittest.ReadFiles(t, root)
	for name, want := range map[string]bool{"aa/old": false, "bb/used": true, "bb/deeper/file": true, "other/file": true} {
		_, exists := left[name]
		assert.Equal(t, name, exists, want)
	}
}

func TestRecordsGoByAgeAndByNumberUnlessInUse(t *testing.T) {
	const count = 3 * page
	for name, c := range map[string]struct {
		limit      Limit
		spare      time.Duration
		wantOldest int
	}{
		"none":   {None(), 0, count},
		"age":    {Limit{Age: 100*time.Hour + time.Minute, Size: count}, 0, 100},
		"number": {Limit{Age: 200 * time.Hour, Size: 50}, 0, 50},
		"both":   {Limit{Age: 20*time.Hour + time.Minute, Size: 50}, 0, 20},
		"spared": {Limit{Size: 1}, 70*time.Hour + time.Minute, 70},
	} {
		t.Run(name, func(t *testing.T) {
			store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
			defer store.Close()
			var batch db.Batch
			var want []string
			for hours := count; hours > 0; hours-- {
				id, created := fmt.Sprint(hours), time.Now().Add(-time.Duration(hours)*time.Hour)
				state := types.RepoState{Repo: "r", Commit: types.CommitID(id)}
				task := &types.Task{ID: types.TaskID(id), TaskKey: types.TaskKey{RepoState: state}, Created: created, Discarded: hours%2 == 0}
				job := &types.Job{ID: types.JobID(id), RepoState: state, Kind: types.JobForced, Created: created, Status: types.JobSuccess}
				if task.Status = types.TaskSuccess; hours == 600 {
					task.Status, job.Status = types.TaskRunning, types.JobInProgress
				}
				if batch.Tasks, batch.Jobs = append(batch.Tasks, task), append(batch.Jobs, job); hours <= c.wantOldest || hours == 600 || hours == 400 {
					want = append(want, id)
				}
			}
			assert.Equal(t, "writing", store.Write(t.Context(), batch), nil)
			removed := assert.Must(SweepRecords(t.Context(), store, c.limit, time.Now().Add(-c.spare), func(p Place) bool { return p == Place{"r", "400"} }))
			var tasks, jobs []string
			for _, task := range assert.Must(store.Tasks(t.Context(), db.TaskQuery{WithDiscarded: true})) {
				tasks = append(tasks, string(task.ID))
			}
			for _, job := range assert.Must(store.Jobs(t.Context(), db.JobQuery{})) {
				jobs = append(jobs, string(job.ID))
			}
			assert.Equal(t, "tasks, jobs and the count", []any{tasks, jobs, int(removed)}, []any{want, want, 2 * (count - len(want))})
		})
	}
}
