// Package intake takes in the test reports of an attempt that has ended. It reads them from the attempt's outputs
// (files.go) or from its log (log.go), saves what they say, and adds a summary to the report for the planner. It also reads
// the numbers that the attempt's task measures (measures.go).
//
// Everything here blocks, and is called from background goroutines. The attempt stays unfinished in the store until
// the planner has that report, so after a crash the next session simply takes the same reports in again.
//
// There are two kinds of trouble. A report that is bad or gone would be so on every try, and gives a warning. A store
// or an executor that is away says nothing about the report, so the whole intake is repeated until it is back. A warning
// would leave the verdict to the exit code, and could let failed tests pass.
package intake

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"golang.org/x/sync/semaphore"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
	"github.com/scheduler/scheduler/internal/parse/testreport"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxAtOnce is how many attempts have their reports parsed and held in memory at once.
	maxAtOnce = 2
	// maxDiskTries is how often an intake is tried while this machine's disk gives errors. They may pass, as when
	// the disk is full, or they may concern one file for good.
	maxDiskTries = 10
	// storeTimeout is the deadline for saving or loading one attempt's results.
	storeTimeout = 5 * time.Minute
)

// limits hold for all reports of one attempt together. The manual states them.
type limits struct {
	files int
	bytes int64
	// entries bounds the files and folders that are looked at. A tree can be far larger than its blobs, because equal
	// folders share one.
	entries int
	// cases is the number at which no further report is read.
	cases int
}

// Options holds the dependencies of an Intake.
type Options struct {
	Blobs   *cas.Store
	Results *teststore.Store
	Pools   pool.Clients
}

// Intake takes in reports. It is safe for concurrent use.
type Intake struct {
	options Options
	limits  limits
	// slots bounds the intakes that read from this machine's disk.
	slots *semaphore.Weighted
	// remoteLogSlots bounds those that read a log from a pool's executor. Each pool has its own, so that an executor
	// that hangs holds up no other pool.
	remoteLogSlots map[types.Pool]*semaphore.Weighted
}

// New returns the intake of one session.
func New(options Options) *Intake {
	in := &Intake{options: options, slots: semaphore.NewWeighted(maxAtOnce), remoteLogSlots: map[types.Pool]*semaphore.Weighted{}}
	in.limits = limits{files: 10_000, bytes: testreport.MaxBytes, entries: 100_000, cases: 1_000_000}
	for name := range options.Pools {
		in.remoteLogSlots[name] = semaphore.NewWeighted(maxAtOnce)
	}
	return in
}

// Needed reports whether a result must go through Take before the planner gets it. It does not block.
func Needed(attempt *types.Task, result types.TaskResult) bool {
	return hasReportsToTake(attempt, result) || givesNumbers(attempt, result)
}

func hasReportsToTake(attempt *types.Task, result types.TaskResult) bool {
	return attempt.HasReports() && result.Status.Done() && (gaveResults(attempt, result) || !result.Outputs.IsEmpty())
}

// gaveResults reports whether the command has run, and has ended in a way that says something about its tests.
func gaveResults(attempt *types.Task, result types.TaskResult) bool {
	if result.Status == types.TaskFailure && slices.Contains(attempt.SkipExitCodes, result.ExitCode) {
		return false
	}
	return result.Status == types.TaskSuccess || result.Failed() || result.Reason == types.ReasonOutOfMemory
}

// Take returns the report of an attempt's end with its tests, and without the report files in its outputs. The attempt
// is a copy of the unfinished record. If the report is that of a reuse, its Tests are the earlier attempt's.
// Take fails only if ctx ends.
func (in *Intake) Take(ctx context.Context, attempt types.Task, report planner.Report, log *slog.Logger) (_ planner.Report, err error) {
	ctx, span := telemetry.Tracer().Start(ctx, "test_reports")
	defer func() { telemetry.End(span, err) }()
	attempt.TaskResult, attempt.ReusedFrom = report.TaskResult, report.ReusedFrom
	var taken planner.Report
	diskFailures := 0
	err = pool.Backoff().Do(ctx, func() (err error) {
		t := &try{Intake: in, attempt: &attempt, pool: in.options.Pools[attempt.Pool], lastDiskTry: diskFailures == maxDiskTries-1}
		t.mask = maskFor(t.pool, &attempt)
		taken, err = t.run(ctx, report)
		if err != nil && !errors.As(err, new(awayError)) {
			diskFailures++
		}
		return err
	}, func(err error, wait time.Duration) {
		pool.WarnOfRetry(ctx, log, "cannot take in a task's test reports", err, wait)
	})
	if err != nil || ctx.Err() != nil {
		return planner.Report{}, errors.Join(err, ctx.Err())
	}
	for _, m := range taken.Measurements {
		if m.Warning != "" {
			log.WarnContext(ctx, "a task has given no number", "measure", m.Name, "cause", m.Warning)
		}
	}
	if s := taken.Tests; s != nil {
		span.SetAttributes(attribute.Int("tests", s.Passed+s.Failed+s.Skipped), attribute.Int("failed", s.Failed), attribute.Int("warnings", len(s.Warnings)))
	}
	return taken, nil
}

// maskFor returns the function that hides the pool's secrets. Untrusted code is given no secrets, and could check its
// guesses of them by seeing what is masked.
func maskFor(p *pool.Client, attempt *types.Task) func(string) string {
	if attempt.IsUntrusted() {
		return process.MaskFunc(nil)
	}
	return process.MaskFunc(slices.Sorted(maps.Values(p.Secrets)))
}
