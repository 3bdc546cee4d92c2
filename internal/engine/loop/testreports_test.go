package loop

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

const (
	passingReport = "1..2\nok 1 - cart\nok 2 - search\n"
	failingReport = "1..2\nok 1 - cart\nnot ok 2 - search\n"
	reportingTask = "tasks: {test: {command: x, max_attempts: 1}}"
)

// awayRecords fails the reads and writes of collections while it is away.
type awayRecords struct {
	db.CollectionStore
	away atomic.Bool
}

func (a *awayRecords) GetRecords(ctx context.Context, collection db.Collection, keys ...string) ([]db.Record, error) {
	if a.away.Load() {
		return nil, errAway
	}
	return a.CollectionStore.GetRecords(ctx, collection, keys...)
}

// reportingFixture has tasks that exit with 0, and leave a report among their outputs.
type reportingFixture struct {
	*fixture
	remote  *remote
	records *awayRecords
	// program is the tree of the outputs other than the report.
	program types.Digest
}

func newReportingFixture(t *testing.T, commits, tasks, report string) *reportingFixture {
	f := &reportingFixture{fixture: newFixture(t, commits, tasks), remote: newRemote("p", 1)}
	f.records = &awayRecords{CollectionStore: assert.Must(db.Collections(f.db.DB))}
	f.config.DB, f.config.Planner.Search = f.records, false
	for _, task := range f.source.file.Tasks {
		task.Reports = []string{"*.tap"}
	}
	store := f.config.Store
	file := func(path, content string) types.Digest {
		return assert.Must(store.Nest(path, cas.Entry{Digest: assert.Must(store.Put(strings.NewReader(content), int64(len(content))))}))
	}
	f.program = file("program", "code")
	outputs := assert.Must(store.Union(f.program, file(types.ReportsFolder+"/report.tap", report)))
	f.remote.result = func(_ *types.TaskRequest, result *types.TaskResult) { result.Outputs = outputs }
	return f
}

// expectFailingReport checks that the only attempt was judged by failingReport.
func (f *reportingFixture) expectFailingReport() {
	f.t.Helper()
	f.expectStored("test@a FAILURE exit")
	task := f.tasks()[0]
	assert.Equal(f.t, "summary", *task.Tests, types.TestSummary{Passed: 1, Failed: 1, FirstFailures: []types.TestName{"search"}, Results: task.Tests.Results})
	assert.Equal(f.t, "outputs", task.Outputs, f.program)
	assert.Equal(f.t, "stored tests", len(assert.Must(teststore.New(f.records).Load(f.t.Context(), task)).Cases), 2)
	assert.Equal(f.t, "attempts in the history", f.history(), 1)
	assert.Equal(f.t, "ends", f.ends[task.ID], 1)
}

func (f *reportingFixture) history() int {
	return len(assert.Must(teststore.New(f.records).Attempts(f.t.Context(), teststore.Query{Repo: "repo", Suite: "test"})))
}

func TestReportsAreTakenInHoweverTheResultArrives(t *testing.T) {
	for name, run := range map[string]func(*reportingFixture){
		"by poll": func(f *reportingFixture) {
			f.addPool("p", f.remote)
			f.run()
		},
		"by hint": func(f *reportingFixture) {
			f.addPool("p", hintingRemote{f.remote}).PollInterval = 24 * time.Hour
			f.run()
		},
		"with the answer to a repeated trigger": func(f *reportingFixture) {
			f.remote.after = first(2, "TriggerTask", hang)
			f.addPool("p", f.remote)
			f.run()
		},
		"after a restart without the definition": func(f *reportingFixture) {
			f.addPool("p", f.remote)
			f.runFor(runTime / 2)
			f.source.commits, f.source.file = "", assert.Must(tasksfile.Parse("tasks.yaml", []byte("tasks: {other: {command: x}}"), "p")).File
			f.run()
		},
		"as the loop stops": func(f *reportingFixture) {
			f.addPool("p", f.remote).PollInterval = 24 * time.Hour
			f.runFor(2 * runTime)
		},
		"while the store is away": func(f *reportingFixture) {
			f.addPool("p", f.remote)
			f.records.away.Store(true)
			time.AfterFunc(time.Hour, func() { f.records.away.Store(false) })
			f.run()
		},
		"after a stop while the store was away": func(f *reportingFixture) {
			f.addPool("p", f.remote)
			f.records.away.Store(true)
			f.runFor(time.Hour)
			assert.Equal(f.t, "ended", f.tasks()[0].Status.Done(), false)
			f.records.away.Store(false)
			f.run()
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newReportingFixture(t, "a", reportingTask, failingReport)
				run(f)
				f.expectFailingReport()
			})
		})
	}
}

// printingRemote is a remote whose tasks all have the same log.
type printingRemote struct {
	*remote
	log string
}

func (p printingRemote) OpenLog(context.Context, types.ExecutorTaskID, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(p.log)), nil
}

func TestReportsAreTakenInAfterTheSearchForLackOfMemory(t *testing.T) {
	for log, incomplete := range map[string]bool{failingReport: false, failingReport + "cannot allocate memory\n": true} {
		synctest.Test(t, func(t *testing.T) {
			f := newReportingFixture(t, "a", "tasks: {test: {command: x, max_attempts: 1, resources: {memory: 1Gi}}}", "")
			f.source.file.Tasks[0].Reports, f.source.file.Tasks[0].ReportOnStdout = nil, true
			f.remote.result = func(_ *types.TaskRequest, result *types.TaskResult) {
				result.Status, result.ExitCode = types.TaskFailure, 1
			}
			f.addPool("p", printingRemote{f.remote, log}).Limits.Memory = spec.MemoryRetry{ErrorKeys: []string{"cannot allocate memory"}}
			f.run()
			summary := f.tasks()[0].Tests
			assert.Equal(t, "failed and incomplete", []any{summary.Failed, summary.Incomplete}, []any{1, incomplete})
		})
	}
}

func TestAReuseTakesTheEarlierResultsAndIsNoRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newReportingFixture(t, "ab", "tasks: {test: {command: x, idempotent: true}}", passingReport)
		f.addPool("p", f.remote)
		f.run()
		tasks := f.tasks()
		assert.Equal(t, "reused from", tasks[1].ReusedFrom, tasks[0].ID)
		assert.Equal(t, "summary", tasks[1].Tests, tasks[0].Tests)
		assert.Equal(t, "outputs", tasks[1].Outputs, f.program)
		assert.Equal(t, "its own results", len(assert.Must(teststore.New(f.records).Load(t.Context(), tasks[1])).Cases), 2)
		assert.Equal(t, "attempts in the history", f.history(), 1)
		assert.Equal(t, "the executor may reuse", f.remote.requests[0].Idempotent, false)
	})
}

func TestASuccessThatNoReportHasJudgedIsNotReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newReportingFixture(t, "a", "tasks: {test: {command: x, idempotent: true, max_attempts: 1}}", "")
		f.addPool("p", printingRemote{f.remote, failingReport})
		f.source.file.Tasks[0].Reports = nil
		f.run()
		f.source.commits, f.source.file.Tasks[0].ReportOnStdout = "ab", true
		f.run()
		f.expectStored("test@a SUCCESS exit", "test@b FAILURE exit")
	})
}

func TestAnAttemptThatNeverRanHasNoSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newReportingFixture(t, "a", reportingTask, passingReport)
		f.remote.before = first(100, "TriggerTask", func(context.Context) error { return types.ErrRejected })
		f.addPool("p", f.remote)
		f.run()
		assert.Equal(t, "reason", f.tasks()[0].Reason, types.ReasonSetupFailed)
		assert.Equal(t, "summary", f.tasks()[0].Tests, nil)
	})
}
