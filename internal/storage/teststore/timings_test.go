package teststore

import (
	"fmt"
	"testing"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestACommitKeepsItsTimingsForAsLongAsOneOfItsShardsIsStored(t *testing.T) {
	records := openSQLite(t)
	s, age := New(records), time.Duration(0)
	shardAt := func(commit types.CommitID, name types.TaskName) *types.Task {
		age += time.Minute
		attempt := newAttempt(types.TaskID(fmt.Sprint(age)), name, age)
		attempt.Commit, attempt.Reports = commit, []string{"r.xml"}
		return attempt
	}
	timingsOf := func(attempt *types.Task) string { return string(assert.Must(s.ShardTimings(t.Context(), attempt, 2))) }
	run := func(duration time.Duration) {
		results := passing(1)
		results.Cases[0].Duration = duration
		for range timedRuns {
			save(t, s, shardAt("other", "test[shard=1]"), results)
		}
	}
	const format = `[{"name":"shop::TestCase000000","selector":"TestCase000000","file":"shop_test.go","ms":%d}]`

	assert.Equal(t, "without a history", timingsOf(shardAt("c0", "test[shard=1]")), "[]")
	run(time.Second)
	first := shardAt("c1", "test[shard=1]")
	assert.Equal(t, "the first shard", timingsOf(first), fmt.Sprintf(format, 1000))
	run(1050 * time.Millisecond)
	assert.Equal(t, "after a little drift", timingsOf(shardAt("c2", "test[shard=1]")), fmt.Sprintf(format, 1000))
	run(5 * time.Second)
	assert.Equal(t, "after much drift", timingsOf(shardAt("c3", "test[shard=1]")), fmt.Sprintf(format, 5000))

	age += 30 * 24 * time.Hour
	survivors := NewSurvivors()
	survivors.Add(first)
	assert.Must(records.DeleteOldRecords(t.Context(), epoch.Add(age), assert.Must(s.Keep(t.Context(), survivors))))
	assert.Equal(t, "the copies that are left", len(assert.Must(records.ListRecords(t.Context(), db.RecordQuery{Collection: timingsCollection}))), 1)
	s = New(records)
	assert.Equal(t, "the second shard, a month later", timingsOf(shardAt("c1", "test[shard=2]")), fmt.Sprintf(format, 1000))

	// That shard now keeps the pin alive, though the first is swept.
	assert.Must(records.DeleteOldRecords(t.Context(), epoch.Add(age), nil))
	assert.Equal(t, "the first shard again", timingsOf(shardAt("c1", "test[shard=1]")), fmt.Sprintf(format, 1000))
}
