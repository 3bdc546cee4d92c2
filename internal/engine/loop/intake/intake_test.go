package intake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/db/sqlite"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

const (
	good   = `<testsuite><testcase classname="c" name="passes"/></testsuite>`
	secret = `hunter"2-hunter2`
)

var errAway = errors.New("away")

// executor has one log, and a content store of its own. away, if set, can fail a call.
type executor struct {
	types.TaskExecutor
	log   func() (io.Reader, error)
	blobs *cas.Store
	away  func() error
}

func (e *executor) OpenLog(context.Context, types.ExecutorTaskID, int64) (io.ReadCloser, error) {
	log, err := e.log()
	return io.NopCloser(log), err
}

func (e *executor) MissingBlobs(_ context.Context, blobs []types.Digest) (missing []types.Digest, _ error) {
	for _, d := range blobs {
		if !e.blobs.Has(d) {
			missing = append(missing, d)
		}
	}
	return missing, e.away()
}

func (e *executor) PutBlobs(_ context.Context, files map[types.Digest]string) error {
	if err := e.away(); err != nil {
		return err
	}
	for d, path := range files {
		assert.Must(e.blobs.Put(strings.NewReader(string(assert.Must(os.ReadFile(path)))), d.Size))
	}
	return nil
}

func (e *executor) GetBlobs(_ context.Context, blobs []types.Digest, dir string) error {
	err := e.away()
	for _, d := range blobs {
		var data strings.Builder
		err = errors.Join(err, e.blobs.Read(&data, d), os.WriteFile(filepath.Join(dir, d.Hash), []byte(data.String()), 0o600))
	}
	if err != nil {
		return errors.New(err.Error())
	}
	return nil
}

type fixture struct {
	t        testing.TB
	path     string
	db       db.DB
	executor *executor
	options  Options
	limits   limits
	attempt  types.Task
	result   types.TaskResult
}

func newFixture(t testing.TB, remote bool, patterns ...string) *fixture {
	f := &fixture{t: t, path: filepath.Join(t.TempDir(), "db"), result: types.TaskResult{Status: types.TaskSuccess, Reason: types.ReasonExit}}
	f.db = assert.Must(sqlite.Open(t.Context(), f.path))
	t.Cleanup(func() { _ = f.db.Close() })
	local := cas.New(t.TempDir())
	f.executor = &executor{blobs: local, away: func() error { return nil }}
	config := pool.Config{Name: "p", Executor: f.executor, CallTimeout: time.Hour, Secrets: map[string]string{"TOKEN": secret}}
	if remote {
		f.executor.blobs = cas.New(t.TempDir())
		config.Files = cas.NewRemote(local, f.executor)
	}
	f.options = Options{Blobs: local, Results: teststore.New(f.db), Pools: pool.Clients{"p": pool.NewClient(config, nil)}}
	f.limits = New(f.options).limits
	f.attempt = types.Task{ID: "a", Pool: "p", Created: time.Now(), Reports: patterns, ReportOnStdout: len(patterns) == 0}
	f.attempt.Repo, f.attempt.Name = "repo", "test"
	return f
}

func (f *fixture) blob(content string) cas.Entry {
	return cas.Entry{Digest: assert.Must(f.executor.blobs.Put(strings.NewReader(content), int64(len(content))))}
}

func (f *fixture) folder(entries cas.Folder) cas.Entry {
	return cas.Entry{Kind: cas.Directory, Digest: assert.Must(f.executor.blobs.PutFolder(entries))}
}

func (f *fixture) setReports(files cas.Folder) {
	f.result.Outputs = f.folder(cas.Folder{types.ReportsFolder: f.folder(files)}).Digest
}

func (f *fixture) take() planner.Report {
	in := New(f.options)
	in.limits = f.limits
	return assert.Must(in.Take(f.t.Context(), f.attempt, planner.Report{TaskResult: f.result}, slog.New(slog.DiscardHandler)))
}

func TestEachBadReportGivesAWarningAndTheOthersAreRead(t *testing.T) {
	absent := types.Digest{Hash: strings.Repeat("ab", 32), Size: 10}
	for _, remote := range []bool{false, true} {
		f := newFixture(t, remote, "good.xml", "**/b*.xml")
		for want, entry := range map[string]cas.Entry{
			`report "**/b*.xml" is missing`:                     f.folder(nil),
			`report "bad.xml": the report is empty`:             f.blob(""),
			`report "bad.xml": line 2: `:                        f.blob("<testsuite>\n<testca"),
			`report "bad.xml": blob abab`:                       {Digest: absent},
			`report "bad.xml": blob ababab`:                     {Kind: cas.Directory, Digest: absent},
			`report "bad.xml" is not read: it is a symbolic`:    {Kind: cas.Symlink, Target: "good.xml"},
			`report "bad.xml" is not read: it has 2.0 GiB`:      {Digest: types.Digest{Hash: absent.Hash, Size: 2 << 30}},
			`report "bad.xml/b\x1b***.xml": the report is empt`: f.folder(cas.Folder{"b\x1b" + secret + ".xml": f.blob("")}),
		} {
			f.setReports(cas.Folder{"good.xml": f.blob(good), "bad.xml": entry})
			report := f.take()
			if w := report.Tests.Warnings; len(w) != 1 || !strings.HasPrefix(w[0], want) {
				t.Errorf("remote %v: got the warnings %q, want %q", remote, w, want)
			}
			assert.Equal(t, want, []any{report.Tests.Passed, report.Tests.Incomplete, report.Outputs}, []any{1, true, types.Digest{}})
		}
	}
}

func TestTheNumberOfFilesAndOfWarningsIsLimited(t *testing.T) {
	f := newFixture(t, false, "**/*.xml")
	f.limits.files = 100
	repeat := func(count int, entry cas.Entry) cas.Folder {
		folder := cas.Folder{}
		for i := range count {
			folder[fmt.Sprintf("%03d.xml", i)] = entry
		}
		return folder
	}
	f.setReports(repeat(11, f.folder(repeat(10, f.blob(good)))))
	summary := f.take().Tests
	assert.Equal(t, "passed", summary.Passed, 100)
	assert.Equal(t, "warnings", summary.Warnings, []string{`report "010.xml/000.xml" and any after it are not read: an attempt may have at most 100 report files`})

	deep := f.blob(good)
	for range 8 {
		deep = f.folder(repeat(100, deep))
	}
	f.setReports(cas.Folder{"deep": deep})
	assert.Error(t, "a huge tree", errors.New(f.take().Tests.Warnings[0]), "more than 100000 files and folders")

	f.setReports(repeat(30, f.blob("")))
	summary = f.take().Tests
	assert.Equal(t, "the last warning", summary.Warnings[maxListed-1:], []string{"21 more warnings about reports are not shown"})
	assert.Equal(t, "results", summary.Results, "")
}

func TestNoFileIsReadOnceThereAreTooManyCases(t *testing.T) {
	f := newFixture(t, false, "*")
	f.limits.cases = 2
	half := f.blob(good)
	f.setReports(cas.Folder{"a": half, "b": half, "c": half})
	summary := f.take().Tests
	assert.Equal(t, "passed", summary.Passed, 2)
	assert.Equal(t, "warnings", summary.Warnings, []string{`report "c" and any after it are not read: the reports before it have 2 cases or more`})
}

func TestAPartialRunNeedsOnlyOneReport(t *testing.T) {
	f := newFixture(t, false, "a.xml", "b.xml")
	f.attempt.OnlyTests = []types.SelectedTest{{Name: "c::passes"}}
	assert.Equal(t, "warnings without any", len(f.take().Tests.Warnings), 2)
	f.setReports(cas.Folder{"a.xml": f.blob(good)})
	assert.Equal(t, "incomplete with one", f.take().Tests.Incomplete, false)
}

func TestSecretsAreMasked(t *testing.T) {
	f := newFixture(t, false, "r.xml")
	escaped := strings.ReplaceAll(secret, `"`, "&quot;")
	f.setReports(cas.Folder{"r.xml": f.blob(`<testsuite><testcase name="login ` + escaped + `"><failure>bad ` + escaped + `</failure></testcase></testsuite>`)})
	assert.Equal(t, "names", f.take().Tests.FirstFailures, []types.TestName{"login ***"})
	assert.Equal(t, "messages", assert.Must(f.options.Results.Messages(t.Context(), "a")).ByTest, map[types.TestName]string{"login ***": "bad ***"})
}

func TestHowTheCommandEndedDecidesWhatIsRead(t *testing.T) {
	f := newFixture(t, false, "r.xml")
	f.attempt.SkipExitCodes = []int{125}
	for _, c := range []struct {
		result types.TaskResult
		want   string
	}{
		{types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 1}, "complete"},
		{types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonTimeout}, "incomplete"},
		{types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonIOTimeout}, "incomplete"},
		{types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonOutOfMemory}, "incomplete"},
		{types.TaskResult{Status: types.TaskFailure, Reason: types.ReasonExit, ExitCode: 125}, "none"},
		{types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonCanceled}, "none"},
		{types.TaskResult{Status: types.TaskMishap, Reason: types.ReasonSetupFailed}, "none"},
	} {
		f.result = c.result
		assert.Equal(t, "needed without outputs", Needed(&f.attempt, f.result), c.want != "none")
		f.setReports(cas.Folder{"r.xml": f.blob(good)})
		assert.Equal(t, "needed with outputs", Needed(&f.attempt, f.result), true)
		report, got := f.take(), "none"
		if report.Tests != nil {
			got = map[bool]string{false: "complete", true: "incomplete"}[report.Tests.Incomplete]
		}
		assert.Equal(t, fmt.Sprint(c.result), []any{got, report.Outputs}, []any{c.want, types.Digest{}})
	}
}

func TestARemoteStoreThatIsAwayIsWaitedForAndGetsTheRemainingOutputs(t *testing.T) {
	for failFrom := range 8 {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, true, "out/*.xml")
			program := f.blob("program")
			f.result.Outputs = f.folder(cas.Folder{"bin": program, types.ReportsFolder: f.folder(cas.Folder{"out": f.folder(cas.Folder{"r.xml": f.blob(good)})})}).Digest
			calls, back := 0, time.Now().Add(time.Hour)
			f.executor.away = func() error {
				calls++
				if calls > failFrom && time.Now().Before(back) {
					return errAway
				}
				return nil
			}
			report := f.take()
			assert.Equal(t, "summary", *report.Tests, types.TestSummary{Passed: 1, Results: report.Tests.Results})
			assert.Equal(t, "the remote outputs", assert.Must(f.executor.blobs.Folder(report.Outputs)), cas.Folder{"bin": program})
			assert.Equal(t, "the program was fetched", f.options.Blobs.Has(program.Digest), false)
		})
	}
}

func TestReportsInTheLog(t *testing.T) {
	event := func(action, test string) string {
		return fmt.Sprintf(`{"Action":%q,"Package":"p","Test":%q}`+"\n", action, test)
	}
	start := strings.Repeat("building\n", 200) + event("run", "TestA") + event("pass", "TestA") + event("run", "TestB")
	end := event("pass", "TestB") + event("pass", "")
	cut := start + `{"Act` + process.LogGapNotice + "the log is cut here]\n" + event("pass", "")
	for name, c := range map[string]struct {
		// first is the answer to the first call, and later calls get the whole log.
		first   io.Reader
		err     error
		passed  int
		warning string
	}{
		"whole":            {first: strings.NewReader(start + end), passed: 2},
		"away":             {err: errAway, passed: 2},
		"breaks off":       {first: io.MultiReader(strings.NewReader(start), iotest.ErrReader(errAway)), passed: 2},
		"cut":              {first: strings.NewReader(cut), passed: 1, warning: "the log was cut"},
		"cut, in pieces":   {first: iotest.OneByteReader(strings.NewReader(cut)), passed: 1, warning: "the log was cut"},
		"cut, and long":    {first: strings.NewReader(strings.Repeat("noise\n", 50_000) + cut), passed: 1, warning: "the log was cut"},
		"without a report": {first: strings.NewReader("hello\n"), warning: "the log has neither"},
		"gone":             {err: types.ErrUnknownTask, warning: "does not know the task"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, false)
			f.executor.log = func() (io.Reader, error) {
				f.executor.log = func() (io.Reader, error) { return strings.NewReader(start + end), nil }
				return c.first, c.err
			}
			summary := f.take().Tests
			assert.Equal(t, name, []any{summary.Passed, summary.Failed, summary.Incomplete}, []any{c.passed, 0, c.warning != ""})
			if c.warning != "" {
				assert.Error(t, name, errors.New(strings.Join(summary.Warnings, "\n")), c.warning)
			}
		})
	}
}

func TestOnlyAFewReportsAreReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, false)
		var open atomic.Int32
		release := make(chan struct{})
		f.executor.log = func() (io.Reader, error) {
			open.Add(1)
			<-release
			return strings.NewReader("1..1\nok 1\n"), nil
		}
		in := New(f.options)
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() {
				assert.Must(in.Take(t.Context(), f.attempt, planner.Report{TaskResult: f.result}, slog.Default()))
			})
		}
		synctest.Wait()
		assert.Equal(t, "open logs", open.Load(), maxAtOnce)
		close(release)
		all.Wait()
	})
}

func TestAStoreWithoutCollectionsGivesAWarning(t *testing.T) {
	f := newFixture(t, false, "r.xml")
	f.options.Results = teststore.New(struct{ db.DB }{f.db})
	f.setReports(cas.Folder{"r.xml": f.blob(good)})
	assert.Equal(t, "summary", *f.take().Tests, types.TestSummary{
		Passed: 1, Incomplete: true, Warnings: []string{"the test results cannot be stored: " + db.ErrNoCollections.Error()},
	})
}
