package outage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/core/history"
	"github.com/scheduler/scheduler/internal/core/planner/catalog"
	"github.com/scheduler/scheduler/internal/core/planner/changeset"
	"github.com/scheduler/scheduler/internal/core/planner/memorysize"
	"github.com/scheduler/scheduler/internal/core/planner/plannertest"
	"github.com/scheduler/scheduler/internal/core/planner/pools"
	"github.com/scheduler/scheduler/internal/core/planner/scope"
	"github.com/scheduler/scheduler/internal/core/planner/window"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// fixture plays the ledger's part for the task "test".
type fixture struct {
	*Set
	repo     *window.Repo
	file     *spec.File
	attempts []*scope.Attempt
	events   int64
}

// newFixture has the commits "a, b a, c b, d c", and so many passes at a that three control failures are enough.
func newFixture(options Options) *fixture {
	changes := &changeset.Set{}
	files := catalog.New(memorysize.New(nil, pools.New(nil), changes))
	windows := window.NewSet(window.Options{Backfill: true}, files, changes)
	f := &fixture{Set: NewSet(options, files, windows), repo: windows.Repo("repo"), file: plannertest.File(plannertest.Task("test"))}
	f.SetTime(plannertest.Now)
	f.moveTo("a, b a, c b, d c")
	f.play(strings.Repeat("a+ ", 40))
	return f
}

var service = Options{Enabled: true, Endless: true}

func (f *fixture) moveTo(graph string) {
	var entries []window.Entry
	for _, c := range plannertest.Commits(graph) {
		entries = append(entries, window.Entry{Commit: c, File: f.file})
	}
	f.repo.SetCommits(f.now, entries)
}

func (f *fixture) begin(commit types.CommitID) *scope.Attempt {
	f.events++
	a, c := &scope.Attempt{}, f.repo.Commit(commit)
	a.Task = &types.Task{ID: types.TaskID(fmt.Sprintf("t%04d", f.events)), Created: f.now, Order: types.Order{Began: f.events}}
	a.RepoState, a.Name, a.Status = c.State(), "test", types.TaskRunning
	c.Add(f.file.Tasks[0], a)
	f.attempts = append(f.attempts, a)
	return a
}

// end ends an attempt as a word says. "+" passes and "-" fails. Letters are tests, which pass in lower case and fail in
// upper case. "*" makes the run a partial one, "!" a forced one, and "=" a reused one.
func (f *fixture) end(a *scope.Attempt, word string) {
	f.events++
	a.Order.Ended, a.Finished, a.Status, a.Reason = f.events, f.now, types.TaskSuccess, types.ReasonExit
	var tests []testresult.Test
	for _, r := range word {
		name := types.TestName(strings.ToUpper(string(r)))
		switch {
		case r == '-':
			a.Status = types.TaskFailure
		case r == '!':
			a.ForcedJob = "forced"
		case r == '=':
			a.ReusedFrom = "other"
		case r >= 'a':
			tests = append(tests, testresult.Test{Name: name, Status: testresult.Passed})
		case r >= 'A':
			a.Status, tests = types.TaskFailure, append(tests, testresult.Test{Name: name, Status: testresult.Failed})
		}
		if r >= 'A' && strings.Contains(word, "*") {
			a.OnlyTests = append(a.OnlyTests, types.SelectedTest{Name: name})
		}
	}
	if tests != nil {
		a.Tests, a.TestResults = &types.TestSummary{}, testresult.SetOf(tests...)
	}
	for _, amendment := range f.Judge(f.repo.Commit(a.Commit), a) {
		amendment.Apply()
		f.Note(amendment.Attempt.Task)
	}
}

// play runs attempts one after the other. Each word is a commit's letter, followed by a word for end.
func (f *fixture) play(words string) {
	for word := range strings.FieldsSeq(words) {
		f.end(f.begin(types.CommitID(word[:1])), word[1:])
	}
}

func (f *fixture) update() {
	f.catalog.MarkAllStale()
	f.Refresh()
	f.catalog.TakeStale()
}

// summary lists the commits of the spoiled attempts, the commits that are held back, and how many outages are shown.
func (f *fixture) summary() string {
	f.update()
	var spoiled, held types.CommitID
	for _, a := range f.attempts {
		if a.Reason == types.ReasonOutage {
			spoiled += a.Commit
		}
	}
	for _, c := range f.repo.Commits() {
		if c.Role != history.Past && c.IsHeldByOutage(f.file.Tasks[0]) {
			held += c.ID
		}
	}
	return fmt.Sprintf("spoiled %s, held %s, shown %d", spoiled, held, len(f.All()))
}

// probe returns the commit where a probe is due, if any is.
func (f *fixture) probe() types.CommitID {
	f.update()
	if at, next, _ := f.Probe(f.catalog.Repo("repo").Series("test")); next != nil {
		return at.ID
	}
	return ""
}

const none = "spoiled , held , shown 0"

func TestWhatBeginsAndEndsAnOutage(t *testing.T) {
	for _, test := range []struct{ name, attempts, want string }{
		{"three control failures", "d- b- a- a- a-", "spoiled dbaaa, held abcd, shown 1"},
		{"controls at several commits", "b+ c+ a- b- c-", "spoiled abc, held abc, shown 1"},
		{"two are too few", "d- d- c- b- b- a- a-", none},
		{"a pass between them", "a- a- b+ a-", none},
		{"a reused pass between them", "a- a- b+= a-", "spoiled aaa, held abc, shown 1"},
		{"forced failures are no controls", "a-! a-! a-!", none},
		{"forced failures stay", "d-! a- a- a- c-!", "spoiled aaa, held abcd, shown 1"},
		{"a commit that was failing before", "d- c+ d- a- a- a-", "spoiled aaa, held abcd, shown 1"},
		{"a flaky task needs more", strings.Repeat("a- a+ ", 15) + "a- a- a- a- a-", none},
		{"a flaky task can have one", "a- a+ a- a+ a- a+ a- a+ a- a+ a- a+ a- a- a- a- a- a- a- a-", "spoiled aaaaaaaa, held abc, shown 1"},
		{"false alarms count as flakes", strings.Repeat("a- a- a- a+ ", 4), "spoiled aaaaaaaaa, held , shown 0"},
		{"a new head gets one attempt", "a- a- a- d-", "spoiled aaad, held abcd, shown 1"},
		{"a probe fails", "a- a- a- a-", "spoiled aaaa, held abc, shown 1"},
		{"a probe passes", "d- a- a- a- a+ d-", "spoiled daaa, held , shown 0"},
		{"a forced run passes", "a- a- a- a+!", "spoiled aaa, held , shown 0"},
		{"a reused pass ends nothing", "a- a- a- a+= d+=", "spoiled aaa, held abcd, shown 1"},
		{"a second outage", "a- a- a- a- a+ d- a- a- a-", "spoiled aaaadaaa, held abcd, shown 1"},
		{"a cure", "a- a- a- c+! a- d- d-", "spoiled aaaa, held ab, shown 0"},
		{"an outage after a cure", "a- a- a- a- c+! c- c- c-", "spoiled aaaaccc, held abc, shown 1"},
		{"the end of an outage after a cure", "a- a- a- a- c+! c- c- c- c+", "spoiled aaaaccc, held ab, shown 0"},
		{"tests", "dXy aXy aXy aXy", "spoiled daaa, held abcd, shown 1"},
		{"another test each time", "aXyz axYz axyZ", none},
		{"tests that fail only alone", "aX* aX* aX* aX*", none},
		{"partial runs and a whole one", "aX* aX* aXy", "spoiled aaa, held abc, shown 1"},
		{"partial runs that had passed", "ax* aX* aX* aX*", "spoiled aaa, held abc, shown 1"},
		{"a pass of other tests", "aXy aXy by* aXy", "spoiled aaa, held abc, shown 1"},
		{"a suite that fails anyway", "bxY bXY bXY bXY", "spoiled bbb, held abc, shown 1"},
		{"crashes in such a suite", "bxY b- b- b-", "spoiled bbb, held abc, shown 1"},
		{"their end", "bxY b- b- b- bxY", "spoiled bbb, held , shown 0"},
		{"its cure", "bxY bXY bXY bXY dxY", "spoiled bbb, held abc, shown 0"},
		{"its end", "bxY bXY bXY bXY bxY", "spoiled bbb, held , shown 0"},
	} {
		f := newFixture(service)
		f.play(test.attempts)
		assert.Equal(t, test.name, f.summary(), test.want)
	}
}

func TestNothingHappensWhileItIsOff(t *testing.T) {
	f := newFixture(Options{})
	f.play("a- a- a- a-")
	assert.Equal(t, "summary", f.summary(), none)
}

func TestAttemptsThatOverlapAnOutageAreSpoiled(t *testing.T) {
	f := newFixture(service)
	early := f.begin("b")
	f.play("a+")
	f.end(early, "-")
	during, late, passing := f.begin("c"), f.begin("d"), f.begin("b")
	f.play("a- a- a-")
	f.end(during, "-")
	f.end(passing, "+")
	assert.Equal(t, "after a pass that began before it", f.summary(), "spoiled bcaaa, held abc, shown 1")
	f.play("a+")
	f.end(late, "-")
	assert.Equal(t, "at the end", f.summary(), "spoiled bcdaaa, held , shown 0")
}

func TestAnOutageWithoutAControlInTheWindowIsVoid(t *testing.T) {
	for _, graph := range []string{"[a], b a, c b, d c", "b, c b, d c"} {
		f := newFixture(service)
		f.play("d- a- a- a-")
		f.update()
		f.moveTo(graph)
		assert.Equal(t, graph, f.summary(), "spoiled daaa, held , shown 0")
	}
}

func TestAnOutageStaysOverWhenTheCommitThatEndedItLeaves(t *testing.T) {
	f := newFixture(service)
	f.play("b+ a- b- a- a+")
	f.moveTo("b, c b, d c")
	assert.Equal(t, "summary", f.summary(), "spoiled aba, held , shown 0")
}

func TestProbesBackOff(t *testing.T) {
	for options, want := range map[Options]string{
		service:         "[15s 30s 1m0s 2m0s 4m0s 8m0s 16m0s 32m0s 1h0m0s 1h0m0s]",
		{Enabled: true}: "[15s 30s 1m0s 2m0s 4m0s 8m0s 16m0s 32m0s]",
	} {
		f := newFixture(options)
		f.play("b+ a- b- a-")
		var waits []time.Duration
		for last := f.now; len(waits) < 10 && f.now.Sub(last) < 2*time.Hour; {
			f.update()
			if changed := f.SetTime(f.now.Add(15 * time.Second)); changed {
				assert.Equal(t, "the commit", f.probe(), "b")
				waits, last = append(waits, f.now.Sub(last)), f.now
				f.play("b-")
			}
		}
		assert.Equal(t, "waits", fmt.Sprint(waits), want)
		assert.Equal(t, "since", f.All()[0].Since, plannertest.Now)
	}
}

func TestOneProbeIsDueAfterARestartAndAfterACure(t *testing.T) {
	f := newFixture(Options{Enabled: true})
	f.play("a- a- a-")
	probes := []types.CommitID{f.probe()}
	for _, a := range f.attempts {
		a.Forgiven = true
	}
	for _, next := range []string{"", "a-", "d+", "a-", "d+"} {
		f.play(next)
		probes = append(probes, f.probe())
	}
	assert.Equal(t, "probes", probes, []types.CommitID{"", "a", "", "a", "", ""})
}
