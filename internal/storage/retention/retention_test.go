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
				items = append(items, item)
				total += item.Bytes
			}
			removed, left := assert.Must(Sweep(t.Context(), limit, spareSince, slices.Values(items))), total
			slices.SortFunc(items, func(a, b Item) int { return a.Used.Compare(b.Used) })
			for _, item := range items {
				if item.Used.Before(spareSince) && (left > limit.Size || limit.Age > 0 && time.Since(item.Used) > limit.Age) {
					want = append(want, item.Used)
					left -= item.Bytes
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
	const count = 3 * pageSize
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
				task.Status = types.TaskSuccess
				if hours == 600 {
					task.Status, job.Status = types.TaskRunning, types.JobInProgress
				}
				batch.Tasks = append(batch.Tasks, task)
				batch.Jobs = append(batch.Jobs, job)
				// The attempt and the job of 600 hours ago are unfinished, and the ones of 400 hours ago are in use.
				if hours <= c.wantOldest || hours == 600 || hours == 400 {
					want = append(want, id)
				}
			}
			assert.Equal(t, "writing", store.Write(t.Context(), batch), nil)
			removed := assert.Must(SweepRecords(t.Context(), store, c.limit, time.Now().Add(-c.spare), func(p RepoCommit) bool { return p == RepoCommit{"r", "400"} }))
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

func TestRecordsOfCollectionsGoWithTheTasksOfTheirTime(t *testing.T) {
	all := []string{"1h", "2h", "3h", "no time"}
	for name, c := range map[string]struct {
		limit              Limit
		spare              time.Duration
		withoutCollections bool
		want               []string
		wantRemoved        int64
	}{
		"none":                {limit: None(), want: all},
		"age":                 {limit: Limit{Age: 150 * time.Minute, Size: 9}, want: []string{"1h", "2h", "no time"}, wantRemoved: 2},
		"number of tasks":     {limit: Limit{Size: 1}, want: []string{"1h", "no time"}, wantRemoved: 4},
		"spared":              {limit: Limit{Age: time.Minute, Size: 9}, spare: 4 * time.Hour, want: all},
		"without collections": {limit: Limit{Age: time.Minute, Size: 9}, withoutCollections: true, want: all, wantRemoved: 3},
	} {
		t.Run(name, func(t *testing.T) {
			store := assert.Must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db")))
			defer store.Close()
			collections := assert.Must(db.Collections(store))
			var batch db.Batch
			records := []db.Record{{Collection: "c", Key: "no time"}}
			for _, age := range all[:3] {
				created := time.Now().Add(-assert.Must(time.ParseDuration(age)))
				batch.Tasks = append(batch.Tasks, &types.Task{ID: types.TaskID(age), Created: created, TaskResult: types.TaskResult{Status: types.TaskSuccess}})
				records = append(records, db.Record{Collection: "c", Key: age, Time: created})
			}
			assert.Equal(t, "writing", collections.WriteRecords(t.Context(), batch, records), nil)

			swept := store
			if c.withoutCollections {
				swept = struct{ db.DB }{store}
			}
			removed := assert.Must(SweepRecords(t.Context(), swept, c.limit, time.Now().Add(-c.spare), func(RepoCommit) bool { return false }))
			var left []string
			for _, record := range assert.Must(collections.ListRecords(t.Context(), db.RecordQuery{Collection: "c"})) {
				left = append(left, record.Key)
			}
			assert.Equal(t, "records", left, c.want)
			assert.Equal(t, "the count, with tasks", removed, c.wantRemoved)
		})
	}
}
