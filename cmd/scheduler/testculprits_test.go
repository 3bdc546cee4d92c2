package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// These tests give the program real test runners, with the tasks file that "scheduler init" writes for them.

const goSuite = `package shop

import (
	"os"
	"strings"
	"testing"
)

func check(t *testing.T, feature string) {
	if broken, _ := os.ReadFile("broken"); strings.Contains(string(broken), feature) {
		t.Fatalf("the %s is <b>out of order</b>", feature)
	}
}

func TestCheckout(t *testing.T) { check(t, "checkout") }
func TestSearch(t *testing.T)   { t.Run("by name", func(t *testing.T) { check(t, "search") }) }
func TestSteady(t *testing.T)   {}
`

const pythonSuite = `import pytest

def check(feature):
    assert feature not in open("broken").read(), f"the {feature} is <b>out of order</b>"

def test_checkout():
    check("checkout")

class TestSearch:
    @pytest.mark.parametrize("text", ["it's $HOME"])
    def test_by_name(self, text):
        check("search")

def test_steady():
    pass
`

func TestTwoTestsThatBreakAtDifferentCommitsGetTheirOwnCulprits(t *testing.T) {
	for runner, c := range map[string]struct {
		files            files
		checkout, search string
	}{
		"go": {files{"go.mod": "module shop\n", "shop_test.go": goSuite}, "shop::TestCheckout", "shop::TestSearch/by_name"},
		"pytest": {
			files{"pytest.ini": "", "tests/test_shop.py": pythonSuite},
			"tests/test_shop.py::test_checkout", "tests/test_shop.py::TestSearch::test_by_name[it's $HOME]",
		},
	} {
		t.Run(runner, func(t *testing.T) {
			if _, err := exec.LookPath(runner); err != nil {
				t.Skipf("no %s here", runner)
			}
			p := newProject(t)
			p.Write(c.files)
			initialize := exec.Command("scheduler", "init")
			initialize.Dir = p.Dir
			assert.Must(initialize.Output())
			// The python3 in PATH need not be the one that has pytest, and "go vet" is not the subject here.
			tasks := strings.ReplaceAll(string(assert.Must(os.ReadFile(p.Dir+"/tasks.yaml"))), "python3 -m pytest", "pytest")
			tasks, _, _ = strings.Cut(tasks, "  vet:")
			p.Write(files{"tasks.yaml": tasks, "broken": ""})
			var commits []types.CommitID
			for i := 1; i <= 24; i++ {
				changes := files{"version": fmt.Sprint(i)}
				if broken := map[int]string{7: "checkout", 18: "checkout search"}[i]; broken != "" {
					changes["broken"] = broken
				}
				commits = append(commits, p.Commit(fmt.Sprint("commit ", i), changes))
			}

			flags := []string{"--slots", "1", "--commits", "24", "--pass-env", "GO*"}
			r := p.run(1, flags...)
			assert.Equal(t, "culprits", r.Culprits, []culprit{
				{Task: "test", Kind: "commit", Commits: commits[6:7], Tests: []string{c.checkout}},
				{Task: "test", Kind: "commit", Commits: commits[17:18], Tests: []string{c.search}},
			})
			whole := 0
			for _, task := range r.Tasks {
				if len(task.OnlyTests) == 0 {
					whole++
				}
			}
			t.Logf("%d runs, of which %d ran all tests", len(r.Tasks), whole)
			assert.Equal(t, "at most 20 runs, of which one is whole", []bool{len(r.Tasks) <= 20, whole == 1}, []bool{true, true})

			again := p.start("run", flags...)
			assert.Equal(t, "exit status", exitCodeOf(again.Wait()), 1)
			for _, want := range []string{"in test was broken by commit " + commits[6].Short(), "the checkout is <b>out of order</b>", "the search is <b>"} {
				assert.Equal(t, want+" in\n"+again.stdout.String(), strings.Contains(again.stdout.String(), want), true)
			}
			assert.Equal(t, "whether a restart has run nothing", strings.Contains(again.stderr.String(), "Nothing new to run"), true)
		})
	}
}

// tapRunner prints TAP for the tests that it is given. Each is a file in "cases", which says for how many
// milliseconds the test claims to run. It notes each test in $SHARED.
const tapRunner = `n=0
for name; do
	n=$((n + 1))
	echo "$name" >>"$SHARED/$SCHEDULER_REVISION-$SCHEDULER_SHARD-$SCHEDULER_TASK_ID"
	printf 'ok %s - %s\n  ---\n  duration_ms: %s\n  ...\n' $n "$name" "$(cat "cases/$name")"
done
echo "1..$n"
`

func TestShardsAreBalancedAndDivideAlikeWhenOneRunsAgainLater(t *testing.T) {
	p := newProject(t)
	cases := func(slow string) files {
		all := files{}
		for _, name := range strings.Fields("a b c d e f") {
			all["cases/"+name] = "1000"
		}
		all["cases/"+slow] = "60000"
		return all
	}
	// parts returns what each attempt at a commit has run, by shard.
	parts := func(commit types.CommitID) (all []string) {
		for _, entry := range assert.Must(os.ReadDir(p.shared)) {
			if shard, found := strings.CutPrefix(entry.Name(), string(commit)+"-"); found {
				all = append(all, shard[:1]+":"+strings.Join(p.lines(entry.Name()), ""))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	p.Write(files{"tap.sh": tapRunner, "tasks.yaml": `tasks: {test: {command: 'sh tap.sh $(ls cases | scheduler split)', reports: stdout, shards: 2}}`})
	first := p.Commit("no durations yet", cases("c"))
	p.run(0)
	assert.Equal(t, "by number", parts(first), []string{"1:ace", "2:bdf"})

	second := p.Commit("c has been slow", cases("f"))
	p.run(0)
	assert.Equal(t, "by duration", parts(second), []string{"1:c", "2:abdef"})
	for i := range 3 {
		p.Commit("f has been slow", files{"version": fmt.Sprint(i)})
		p.run(0)
	}
	assert.Equal(t, "by newer durations", parts(p.Head()), []string{"1:f", "2:abcde"})

	s := p.serve("")
	s.expect(0, "trigger test[shard=2] --wait --commit "+string(second))
	assert.Equal(t, "the old commit, run again", parts(second), []string{"1:c", "2:abdef"})
}

func TestAReportFromTheInputsOrACacheIsNotRead(t *testing.T) {
	p := newProject(t)
	const failing = `<testsuite><testcase name="old"><failure/></testcase></testsuite>`
	p.Commit("first", files{"committed.xml": failing, "tasks.yaml": `tasks:
  test:
    command: '[ -e cache/kept.xml ] || echo "<testsuite><testcase name=''new''/></testsuite>" >cache/kept.xml'
    caches: [{name: reports, path: cache}]
    reports: [committed.xml, cache/kept.xml]`})
	summary := func(r results) string {
		tests := r.Tasks[len(r.Tasks)-1].Tests
		return fmt.Sprint(tests.Passed, tests.Failed, len(tests.Warnings))
	}
	assert.Equal(t, "passed, failed and warnings", summary(p.run(0)), "1 0 1")
	p.Commit("second", files{"more": "files"})
	assert.Equal(t, "with the report in the cache", summary(p.run(0)), "0 0 2")
}

func TestRunReadsTheReportsOfACommand(t *testing.T) {
	p := newProject(t)
	p.Commit("good", files{"a": "ok", "b": "ok"})
	first := p.Commit("break a", files{"a": "not ok"})
	second := p.Commit("break b", files{"b": "not ok"})
	const script = `n=0; for test in $(cat "${SCHEDULER_TESTS_FILE:-/dev/null}" | grep . || echo a b); do n=$((n+1)); echo "$(cat $test) $n - $test"; done; echo 1..$n`
	// The script always exits with 0, so only its report can fail it.
	r := p.run(1, "--report", "stdout", "--rerun", "cd / && cd - && "+script, "--", script)
	assert.Equal(t, "culprits", r.Culprits, []culprit{
		{Task: "command", Kind: "commit", Commits: []types.CommitID{first}, Tests: []string{"a"}},
		{Task: "command", Kind: "commit", Commits: []types.CommitID{second}, Tests: []string{"b"}},
	})
	for _, task := range r.Tasks {
		if len(task.OnlyTests) > 0 {
			assert.Equal(t, "the tests of a partial run", task.Tests.Passed+task.Tests.Failed, len(task.OnlyTests))
		}
	}
}

func TestSplitReadsAListAsPeopleSaveIt(t *testing.T) {
	split := func(input string, env ...string) string {
		command := exec.Command("scheduler", "split")
		command.Stdin, command.Env = strings.NewReader(input), append(os.Environ(), env...)
		output, err := command.CombinedOutput()
		return fmt.Sprint(exitCodeOf(err), " ", string(output))
	}
	const list = "\ufeffc\r\n\r\na b\r\nd\r\nc\r\n"
	assert.Equal(t, "outside a shard", split(list, "SCHEDULER_SHARD=", "SCHEDULER_SHARDS="), "0 c\na b\nd\n")
	assert.Equal(t, "the first shard", split(list, "SCHEDULER_SHARD=1", "SCHEDULER_SHARDS=2"), "0 a b\nd\n")
	assert.Equal(t, "an empty part", split(list, "SCHEDULER_SHARD=4", "SCHEDULER_SHARDS=4"), "0 warning: shard 4 of 4 gets none of the 4 names\n")
	for _, env := range [][]string{{"SCHEDULER_SHARD=3", "SCHEDULER_SHARDS=2"}, {"SCHEDULER_TIMINGS_FILE=/no/such/file"}} {
		got := split(list, env...)
		assert.Equal(t, "a refusal in "+got, strings.HasPrefix(got, "2 ") && strings.Contains(got, "SCHEDULER_"), true)
	}
}
