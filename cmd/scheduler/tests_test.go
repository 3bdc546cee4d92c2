package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

func TestTheCommandsForTestsAndMutes(t *testing.T) {
	p := newProject(t)
	// The test cart fails in the suite and passes alone. Its name and its message hold terminal escapes.
	const cart = "<testcase classname='shop' name='cart\x1b[2J\u202e' time='2'>"
	p.Commit("first", files{
		"tasks.yaml": "tasks: {unit: {command: cp whole.xml report.xml; false, rerun: 'cp alone.xml report.xml; : <(TESTS)', reports: [report.xml]}}",
		"whole.xml": "<testsuite>" + cart + "<failure>expected \x1b]0;title\a900\nstatus SUCCESS</failure></testcase>" +
			"<testcase classname='shop' name='search'/><testcase classname='blog' name='search'/></testsuite>",
		"alone.xml": "<testsuite>" + cart + "</testcase></testsuite>",
	})
	s := p.serve("repos: [{url: " + p.Dir + "}]")
	proctest.Eventually(t, "the job has failed", func() bool { return strings.Contains(s.runClient(0, "jobs"), "FAILURE") })
	proctest.Eventually(t, "the history has the partial run", func() bool { return strings.Contains(s.runClient(0, "tests", "--json"), "failed_in_suite") })

	s.expect(0, "tests", `FAILING +TASK.*\nshop::cart +unit`, "No test is flaky", `SLOW.*\nshop::cart +unit +2.0s`, "No test is muted")
	s.expect(0, "tests search", `blog::search +unit +passed`, `shop::search +unit +passed`, "give a test's full name")
	s.expect(2, "tests nothing", "no test with a history")
	s.expect(0, "tasks", `PARTIAL \(1 test\)`)
	assert.Equal(t, "a partial run reads as a success", strings.Contains(s.runClient(0, "tasks"), "SUCCESS"), false)
	failure := strings.Fields(strings.Split(s.runClient(0, "tasks", "--status", "failed"), "\n")[1])[0]
	s.expect(0, "tasks "+failure, `tests +2 passed, 1 failed\n`, `failed: shop::cart\n  \| expected 900\n  \| status SUCCESS\n`)
	s.expect(0, "tests cart", `on main +failed in suite`, `failed in 2.0s, passed alone in 2.0s`, `\n  \| expected 900\n`)

	s.expect(2, "mute add cart", "needs a reason")
	s.expect(2, "mute add cart --reason x --for 91d", "90 days")
	s.expect(2, "mute add cart --reason x --for 0s", "--for must be a time above zero")
	s.expect(0, "mute add crat --reason typo", `warning: "crat" selects no known test`)
	s.expect(0, "mute add search --reason both", "covers 2 tests")
	s.expect(0, "mute add search --task unit --reason again --json", `"matched_tests":2`)
	s.expect(2, "mute delete search", "2 mutes fit")
	s.expect(0, "mute delete search --task unit", "The mute of search in unit is deleted")
	s.expect(0, "mute add shop::cart --task unit --for 2d --reason known", `shop::cart +unit +\S+ +2 days from now +known`)
	s.expect(0, "mute --json", `"test":"shop::cart"`)
	s.expect(0, "tasks", `SUCCESS \(by mute\)`)
	s.expect(0, "status --check")
	s.stop()

	p.Commit("second", files{"other": ""})
	// The test fails at the new commit too, so the run exits with 0 only if the mute holds.
	p.run(0)
}

func TestTestsAndMutesOfSeveralRepositoriesAreToldApart(t *testing.T) {
	p := newProject(t)
	content := files{"tasks.yaml": `tasks: {unit: {command: "echo 1..1; echo not ok 1 - cart", reports: [stdout], max_attempts: 1}}`}
	p.Commit("first", content)
	other := gittest.New(t)
	other.Commit("first", content)
	lib := filepath.Join(p.shared, "lib.git")
	other.Git("clone", "-q", "--bare", ".", lib)
	s := p.serve("repos: [{url: " + p.Dir + "}, {url: " + lib + "}]")
	s.Dir = p.shared // Outside the repositories, a command is about both.
	proctest.Eventually(t, "both have failed", func() bool { return strings.Contains(s.runClient(0, "tests", "--json"), `"total_failing":2`) })

	s.expect(0, "tests", `cart +unit of app `, `cart +unit of lib `)
	s.expect(0, "tests cart", `cart +unit of app `, `cart +unit of lib `)
	s.expect(2, "mute add cart --reason known", "name a repository")
	s.expect(0, "mute add cart --reason known --repo lib")
	s.expect(0, "tests", `cart +unit of app `, `cart \(muted\) +unit of lib `)
	s.expect(0, "status --check --repo lib")
	s.expect(1, "status --check --repo app")
	s.expect(0, "mute delete cart")
}
