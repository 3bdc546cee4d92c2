package intake

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/teststore"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// sampleTest has a name that compresses about as badly as real ones, and a duration that differs from run to run.
type sampleTest struct {
	group, name string
	seconds     float64
	failed      bool
}

func newSampleTest(id int, noise *rand.Rand) sampleTest {
	fixed := rand.New(rand.NewPCG(uint64(id), 0))
	// The usual durations are spread from 1 ms to 10 s, and each run is up to half slower or faster.
	seconds := math.Pow(10, -3+4*fixed.Float64()) * (0.5 + noise.Float64())
	return sampleTest{
		group:   fmt.Sprintf("com.example.shop.module%d.Feature%dTest", id%20, id%500),
		name:    fmt.Sprintf("TestHandles_%x_WhenTheCartIsEmpty", fixed.Uint64()),
		seconds: seconds,
	}
}

var sampleFormats = map[string]struct {
	start, end string
	write      func(io.Writer, sampleTest)
}{
	"junit": {"<testsuite>\n", "</testsuite>\n", func(w io.Writer, t sampleTest) {
		_, _ = fmt.Fprintf(w, `<testcase classname=%q name=%q time="%.3f">`, t.group, t.name, t.seconds)
		if t.failed {
			_, _ = fmt.Fprintf(w, `<failure message="wrong total">%1000s</failure>`, "at Cart.total")
		}
		_, _ = fmt.Fprintln(w, "</testcase>")
	}},
	"go": {"", `{"Action":"fail","Package":"example.com/shop"}` + "\n", func(w io.Writer, t sampleTest) {
		event := func(action, more string) {
			_, _ = fmt.Fprintf(w, `{"Time":"2026-03-01T10:00:00.123456789Z","Action":%q,"Package":"example.com/shop","Test":%q%s}`+"\n", action, t.name, more)
		}
		event("run", "")
		event("output", fmt.Sprintf(`,"Output":"=== RUN   %s\n"`, t.name))
		action, word := "pass", "PASS"
		if t.failed {
			action, word = "fail", "FAIL"
			event("output", fmt.Sprintf(`,"Output":"%1000s\n"`, "wrong total"))
		}
		event("output", fmt.Sprintf(`,"Output":"--- %s: %s (%.2fs)\n"`, word, t.name, t.seconds))
		event(action, fmt.Sprintf(`,"Elapsed":%.2f`, t.seconds))
	}},
}

// setSampleReport writes the report through a file, so that making it adds nothing to the peak memory.
func (f *fixture) setSampleReport(format string, count int, test func(int) sampleTest) (bytes int64) {
	file := assert.Must(os.Create(filepath.Join(filepath.Dir(f.path), "report")))
	defer file.Close()
	w, sample := bufio.NewWriter(file), sampleFormats[format]
	_, _ = fmt.Fprint(w, sample.start)
	for i := range count {
		sample.write(w, test(i))
	}
	_, _ = fmt.Fprint(w, sample.end)
	assert.Equal(f.t, "flush", w.Flush(), nil)
	bytes = assert.Must(file.Seek(0, io.SeekCurrent))
	f.setReports(cas.Folder{"report": {Digest: assert.Must(f.options.Blobs.Put(io.NewSectionReader(file, 0, bytes), bytes))}})
	return bytes
}

func usage(b *testing.B) (cpu time.Duration, peakBytes int64) {
	var u syscall.Rusage
	assert.Equal(b, "getrusage", syscall.Getrusage(syscall.RUSAGE_SELF, &u), nil)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), int64(u.Maxrss) << 10 //nolint:unconvert // the type depends on the processor
}

// BenchmarkLargeReport reads, merges and saves a report of 100,000 tests, of which one in a hundred fails. Each round
// has an empty store. The peak memory is that of the whole process, so run one format at a time.
func BenchmarkLargeReport(b *testing.B) {
	const tests = 100_000
	for _, format := range []string{"junit", "go"} {
		b.Run(format, func(b *testing.B) {
			var cpu time.Duration
			var bytes int64
			for b.Loop() {
				b.StopTimer()
				f, noise := newFixture(b, false, "report"), rand.New(rand.NewPCG(1, 1))
				bytes = f.setSampleReport(format, tests, func(i int) sampleTest {
					test := newSampleTest(i, noise)
					test.failed = i%100 == 0
					return test
				})
				before, _ := usage(b)
				b.StartTimer()
				report := f.take()
				after, _ := usage(b)
				cpu += after - before
				assert.Equal(b, "tests, failures and warnings", []int{report.TestResults.Len(), report.Tests.Failed, len(report.Tests.Warnings)}, []int{tests, tests / 100, 0})
			}
			_, peak := usage(b)
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
			b.ReportMetric(float64(peak)/(1<<20), "peak-MiB")
			b.ReportMetric(float64(bytes)/1e6, "report-MB")
		})
	}
}

// BenchmarkStoreGrowth saves 10,000 passing tests at each of 1,000 commits, which are 20 minutes apart, and measures the
// SQLite file once it is closed. It parses only the first report, and then changes the results themselves.
func BenchmarkStoreGrowth(b *testing.B) {
	const tests, commits = 10_000, 1000
	for name, addsTests := range map[string]bool{"same-tests": false, "a-new-test-each": true} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f, noise := newFixture(b, false, "report"), rand.New(rand.NewPCG(1, 1))
				f.setSampleReport("junit", tests, func(i int) sampleTest { return newSampleTest(i, noise) })
				f.attempt.Tests = f.take().Tests
				usual := assert.Must(f.options.Results.Load(b.Context(), &f.attempt)).Cases
				var cases []testresult.Case
				for commit := 1; commit < commits; commit++ {
					if addsTests {
						at := noise.IntN(len(usual))
						added := usual[at]
						added.Name += types.TestName(fmt.Sprintf("_%04d", commits-commit))
						usual = slices.Insert(usual, at+1, added)
					}
					cases = append(cases[:0], usual...)
					for i := range cases {
						cases[i].Duration = time.Duration(float64(cases[i].Duration) * (0.5 + noise.Float64()))
					}
					f.attempt.ID, f.attempt.Commit = types.TaskID(fmt.Sprintf("%036d", commit)), types.CommitID(fmt.Sprintf("%040d", commit))
					f.attempt.Created = f.attempt.Created.Add(20 * time.Minute)
					_, set, err := f.options.Results.Save(b.Context(), &f.attempt, teststore.Results{Cases: cases})
					if err != nil || set.Len() != len(usual) {
						b.Fatalf("commit %d is not saved whole: %v", commit, err)
					}
				}
				assert.Equal(b, "closing", f.db.Close(), nil)
				b.ReportMetric(float64(assert.Must(os.Stat(f.path)).Size())/1e6, "store-MB")
			}
		})
	}
}
