package mergequeue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// In these tests a change is named by a letter, and a commit by the letters of all changes that it has, after a dot.

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type driver struct {
	*Queue
	// head is the target's head on the remote.
	head types.CommitID
	// stored mirrors the store.
	stored map[EntryID]Entry
	// outcomes holds what git says of a change, if it does not merge it. orders counts what git was asked.
	outcomes map[EntryID]Outcome
	orders   int
}

func newDriver(names ...string) *driver {
	d := &driver{Queue: New(Target{"repo", "refs/heads/main"}, nil, nil), head: ".", stored: map[EntryID]Entry{}, outcomes: map[EntryID]Outcome{}}
	for _, name := range names {
		d.add(name, Normal)
	}
	return d
}

// add queues a change. Any letters after its first name the changes that it contains.
func (d *driver) add(name string, priority Priority) {
	e := Entry{ID: EntryID(name[:1]), Ref: types.Ref(name[:1]), Head: types.CommitID(name[:1]), Priority: priority}
	for _, letter := range name {
		e.Commits = append(e.Commits, types.CommitID(letter))
	}
	assert.Must(d.Add(now, e))
}

// settle does all that the queue wants done, and returns the last commit of its line.
func (d *driver) settle() string {
	d.SetHead(now, d.head, nil)
	for {
		if lookup, wanted := d.NextLookup(); wanted {
			d.Found(now, lookup, slices.DeleteFunc(slices.Clone(lookup.Commits), func(c types.CommitID) bool { return !strings.HasPrefix(string(d.head), string(c)) }))
			continue
		}
		order, wanted := d.NextOrder()
		if !wanted {
			break
		}
		outcome, special := d.outcomes[order.Entry.ID]
		if !special {
			outcome = Outcome{Commit: order.Parent + order.Entry.Head}
		}
		d.orders++
		d.Built(now, order, outcome)
	}
	line, _ := d.Line()
	if len(line.Steps) == 0 {
		return ""
	}
	return string(line.Steps[len(line.Steps)-1].Commit)
}

// begin starts the push of the whole line, and stores its intent.
func (d *driver) begin(t *testing.T) Push {
	t.Helper()
	d.settle()
	line, _ := d.Line()
	push, allowed := d.Decide(now, Verdict{Passed: len(line.Steps)})
	if !allowed || !d.BeginPush(push) {
		t.Fatalf("no push is allowed: %+v", d.Positions())
	}
	for _, e := range d.TakeChanges() {
		d.stored[e.ID] = e
	}
	return push
}

// push offers the whole line to a host that refuses the commits with any of some letters.
func (d *driver) push(t *testing.T, refused string) (wait time.Duration) {
	t.Helper()
	push := d.begin(t)
	if strings.ContainsAny(string(push.To()), refused) {
		return d.EndPush(now, PushRefused, "no")
	}
	d.head = push.To()
	return d.EndPush(now, PushDone, "")
}

func (d *driver) restart() {
	var entries []Entry
	for _, e := range d.stored {
		entries = append(entries, e)
	}
	d.Queue = New(d.Target(), nil, entries)
}

// states lists the waiting entries in order, and then the ended ones from the oldest.
func (d *driver) states() string {
	var all []string
	for _, p := range d.Positions() {
		all = append(all, strings.TrimSpace(fmt.Sprint(p.ID, " ", p.Hold.Kind)))
	}
	for _, e := range slices.Backward(d.Ended()) {
		all = append(all, fmt.Sprint(e.ID, " ", e.State))
	}
	return strings.Join(all, ", ")
}

func TestOnlyTheStepsBehindAChangeAreMergedAgain(t *testing.T) {
	d := newDriver("a", "b", "c", "d")
	assert.Equal(t, "the line", d.settle(), ".abcd")
	d.Remove(now, "c", "")
	assert.Equal(t, "the line without c", d.settle(), ".abd")
	assert.Equal(t, "merges", d.orders, 5)

	push, _ := d.Decide(now, Verdict{Passed: 1})
	d.BeginPush(push)
	d.head = push.To()
	d.EndPush(now, PushDone, "")
	assert.Equal(t, "the line once a has landed", d.settle(), ".abd")
	assert.Equal(t, "merges", d.orders, 5)
}

func TestAnUrgentChangeGoesFirstButOvertakesNoPush(t *testing.T) {
	d := newDriver("a")
	d.begin(t)
	d.add("b", Normal)
	d.add("c", Normal)
	d.add("u", Urgent)
	d.add("c", Urgent)
	assert.Equal(t, "the line", d.settle(), ".acub")
}

func TestAnOutdatedAnswerIsIgnored(t *testing.T) {
	d := newDriver("a")
	d.SetHead(now, ".", nil)
	order, _ := d.NextOrder()
	d.head = ".x"
	d.SetHead(now, d.head, nil)
	d.Built(now, order, Outcome{Kind: Unmergeable})
	assert.Equal(t, "the line", d.settle(), ".xa")
}

func TestAPushIsCalledOffByWhatHappensBeforeItsIntent(t *testing.T) {
	for name, happen := range map[string]func(*driver){
		"a removal":        func(d *driver) { d.Remove(now, "a", "") },
		"a pause":          func(d *driver) { d.SetPause(&types.Pause{}) },
		"an urgent change": func(d *driver) { d.add("u", Urgent) },
		"a moved target":   func(d *driver) { d.head = ".x" },
	} {
		d := newDriver("a", "b")
		d.settle()
		push, allowed := d.Decide(now, Verdict{Passed: 2})
		happen(d)
		d.settle()
		assert.Equal(t, "whether it is allowed before and after "+name, []bool{allowed, d.BeginPush(push)}, []bool{true, false})
	}
}

func TestOnlyTheFirstRejectionCounts(t *testing.T) {
	d := newDriver("a", "b", "c")
	d.settle()
	push, _ := d.Decide(now, Verdict{Passed: 1, Rejections: []Rejection{{Entry: "c"}, {Entry: "b"}}})
	assert.Equal(t, "the push", push.To(), ".a")
	assert.Equal(t, "the line", d.settle(), ".ac")
	_, allowed := d.Decide(now, Verdict{Passed: 2, Rejections: []Rejection{{Entry: "c"}}})
	assert.Equal(t, "whether a rejected change may be pushed", allowed, false)
}

func TestTheTargetTellsWhatBecameOfAPush(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		for head, want := range map[types.CommitID]string{".ab": "a landed, b landed", ".abx": "a landed, b landed", ".": "b, a removed", ".x": "b, a removed"} {
			d := newDriver("a", "b")
			d.begin(t)
			if restarts {
				d.restart()
			} else {
				d.EndPush(now, PushUnsure, "")
			}
			d.Remove(now, "a", "its branch is gone")
			assert.Equal(t, "while nothing is known", d.states(), "a pushing, b pushing")
			d.head = head
			d.settle()
			assert.Equal(t, "with the target at "+string(head), d.states(), want)
		}
	}
}

func TestAPushThatArrivesLateLandsItsChangesOnce(t *testing.T) {
	d := newDriver("a")
	d.begin(t)
	d.restart()
	assert.Equal(t, "the line", d.settle(), ".a")
	d.head = ".ax"
	d.settle()
	assert.Equal(t, "entries", d.states(), "a landed")
}

func TestChangesThatContainEachOther(t *testing.T) {
	d := newDriver("a", "ba", "cba", "d")
	d.settle()
	d.Decide(now, Verdict{Rejections: []Rejection{{Entry: "a"}}})
	assert.Equal(t, "the line", d.settle(), ".d")
	assert.Equal(t, "the outer ones fall with the inner", d.states(), "d, a rejected, b rejected, c rejected")

	d = newDriver("ba", "a")
	d.outcomes["a"] = Outcome{Kind: InLine}
	d.settle()
	assert.Equal(t, "what the inner one waits for", d.Positions()[1].Hold.Behind, []types.Ref{"b"})
	d.push(t, "")
	assert.Equal(t, "the inner one lands with the outer", d.states(), "b landed, a landed")
}

func TestALandedChangeIsLeftOutOnlyWhileTheTargetHasIt(t *testing.T) {
	for head, want := range map[types.CommitID][]types.CommitID{".a": {"a"}, ".x": nil} {
		d := newDriver("a")
		d.push(t, "")
		d.head = head
		d.add("ba", Normal)
		d.settle()
		assert.Equal(t, "left out at "+string(head), d.merges["b"].order.InParent, want)
	}
}

func TestAChangeThatGitFailsToMergeHoldsUpNoOther(t *testing.T) {
	d := newDriver("a", "b")
	d.outcomes["a"] = Outcome{Kind: GitFailed}
	assert.Equal(t, "the line", d.settle(), ".b")
	assert.Equal(t, "entries", d.states(), "a git, b")
	clear(d.outcomes)
	d.RetryMerges()
	assert.Equal(t, "the line after another try", d.settle(), ".ab")
}

func TestAHostThatRefusesOneChangeHasOnlyThatRejected(t *testing.T) {
	for _, order := range []string{"xab", "axb", "abx", "xayb", "xya"} {
		d := newDriver(strings.Split(order, "")...)
		for pushes := 0; !d.Empty() && pushes < 50; pushes++ {
			d.push(t, "xy")
		}
		for _, letter := range order {
			e, _ := d.Entry(EntryID(letter))
			assert.Equal(t, fmt.Sprintf("%c of %s", letter, order), e.State, map[bool]State{true: Rejected, false: Landed}[letter >= 'x'])
		}
	}
}

func TestARightThatIsLostAndComesBackRejectsNobody(t *testing.T) {
	for refusals := range 100 {
		d := newDriver("a", "b", "c")
		var longest time.Duration
		for range refusals {
			longest = max(longest, d.push(t, "."))
		}
		assert.Equal(t, "it waits for a minute in the end", longest == time.Minute || refusals < 60, true)
		for !d.Empty() {
			d.push(t, "")
		}
		assert.Equal(t, fmt.Sprint("landed after ", refusals), strings.Count(d.states(), "landed"), 3)
	}
}

func TestAChangeIsNotBlamedForTheRefusalOfAnotherInItsPush(t *testing.T) {
	d := newDriver("a", "b", "x")
	d.push(t, "x")
	d.push(t, "x")
	assert.Equal(t, "the target", d.head, ".a")
	for range 2 * maxStrikes {
		d.push(t, ".")
	}
	b, _ := d.Entry("b")
	assert.Equal(t, "b, once the right to push is lost", b.State, Waiting)
}

func TestABranchThatIsLockedNowAndThenRejectsNobody(t *testing.T) {
	d := newDriver("a", "b")
	d.push(t, ".")
	d.push(t, ".")
	d.push(t, "")
	for range 3 * maxStrikes {
		d.push(t, ".")
	}
	assert.Equal(t, "entries", d.states(), "b refused, a landed")
}

func TestAChangeReturnsWhenThoseForWhichItWasSetAsideLeave(t *testing.T) {
	d := newDriver("a", "b")
	for range 1 + maxStrikes {
		d.push(t, ".")
	}
	assert.Equal(t, "the line", d.settle(), ".b")
	d.Remove(now, "b", "")
	assert.Equal(t, "the line without b", d.settle(), ".a")
}

func TestLimits(t *testing.T) {
	d := newDriver()
	for i := range MaxWaiting + 1 {
		_, err := d.Add(now, Entry{ID: EntryID(fmt.Sprint(i)), Ref: types.Ref(fmt.Sprint(i)), Head: "x"})
		assert.Equal(t, "whether the queue is full", err != nil, i == MaxWaiting)
	}
	assert.Equal(t, "steps", len(d.settle())-1, MaxSteps)
	assert.Equal(t, "the first that is no step", d.Positions()[MaxSteps].Hold.Kind, HoldTurn)
	for range 3 {
		d.push(t, "")
	}
	assert.Equal(t, "ended entries", len(d.Ended()), MaxEnded)
}
