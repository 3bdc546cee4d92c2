package testreport

import (
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

func TestJUnit(t *testing.T) {
	const after = `<testcase name="b"/>`
	checkExamples(t, Options{}, []example{
		{"the header's totals are ignored", `<testsuite tests="9" failures="4"><testcase name="a"/></testsuite>`, "passed a"},
		{"no cases", `<testsuites><testsuite name="s" tests="0" errors="0"/></testsuites>`, ""},
		{"an error only in the attributes", `<testsuites errors="1"><testsuite name="s" errors="1"/><testsuite name="t">` + after + `</testsuite></testsuites>`,
			"passed t::b; error s (The suite has errors=1 and failures=0, but no case that explains them.); incomplete"},
		{"an error outside the cases", `<testsuite name="s"><error message="no database"/>` + after + `</testsuite>`, "passed s::b; error s (no database); incomplete"},
		{"a class that could not be set up", suite(`<testcase classname="C" name=""><error message="no database"/></testcase>`), "error C (no database); incomplete"},
		{"Gradle's name for that", `<testsuite hostname="h" timestamp="t"><testcase classname="C" name="initializationError"><failure/></testcase></testsuite>`,
			"error C::initializationError; incomplete"},
		{"a raw escape", suite("<testcase name='a'><failure message='\x1b[31mred\x1b[0m'/></testcase>" + after), "failed a (red); passed b"},
		{"an escape as a reference", suite(`<testcase name="&#27;[1ma"><failure>&#x1b;[31mred&#27;[0m</failure></testcase>` + after), "failed a (red); passed b"},
		{"an escape in CDATA", suite("<testcase name='a'><failure><![CDATA[\x1b]0;title\x07red]]></failure></testcase>" + after), "failed a (red); passed b"},
		{"an escape without an end", suite("<testcase name='a'><failure>one\x1b]\ntwo</failure></testcase>"), "failed a (one\ntwo)"},
		{"other forbidden characters", suite("<testcase name='a'><failure>1\x00&#0;\x08 \xff \uffff &#xD800; &#x110000;</failure></testcase>" + after),
			"failed a (1 \ufffd \ufffd \ufffd \ufffd); passed b"},
		{"controls in a name", suite("<testcase name='a&#10;b&#9;c\u202ed\u009be'/>"), "passed a b cde"},
		{"markup stays text", suite(`<testcase name="&lt;b&gt;"><failure>&amp;#27; &lt;script&gt;</failure></testcase>`), "failed <b> (&#27; <script>)"},
		{"XML 1.1", `<?xml version="1.1"?>` + suite(after), "passed b"},
		{"flaky", suite(`<testcase name="a"><flakyError message="m"><stackTrace>m at x</stackTrace></flakyError></testcase>`), "flaky a (m at x)"},
		{"failed every time", suite(`<testcase name="a"><failure message="first"/><rerunFailure message="second"/></testcase>`), "failed a (first)"},
		{"only a rerun's failure", suite(`<testcase name="a"><rerunError message="m"/></testcase>`), "failed a (m)"},
		{"skipped and failed", suite(`<testcase classname="test" name="a"><skipped/><error/></testcase>`), "failed a"},
		{"the same name twice", suite(`<testcase classname="C" name="a"><failure/></testcase><testcase classname="C" name="a"/>`), "failed C::a; passed C::a"},
		{"joined files", suite(`<testcase name="a"/>`) + "\n<?xml version='1.0'?>" + suite(after), "passed a; passed b"},
		{"cut off between cases", "<testsuite>\n" + after + "\n", "passed b; incomplete; line 3: the report is cut off inside <testsuite>"},
		{"cut off in a case", `<testsuite><testcase name="a">`, "incomplete; line 1: the report is cut off inside <testcase>"},
		{"cut off in a failure", `<testsuite><testcase name="a"><failure message="m"><![CDATA[`, "failed a (m); incomplete; line 1: the report is cut off"},
		{"tags that do not match", "<testsuite>" + after + "\n</testcase>", "passed b; incomplete; line 2: the XML is malformed: <testsuite> is closed by </testcase>"},
		{"text after the end", suite(after) + "rest", "passed b; incomplete; line 1: the XML is malformed: there is text outside the root element"},
		{"entities are not expanded", `<!DOCTYPE testsuite [<!ENTITY e "x">]>` + suite(`<testcase name="&e;"/>`),
			"incomplete; line 1: the XML is malformed: invalid character entity &e;"},
	})
}

// TestFailureThenPassInJUnit checks two cases of one name, which only the exit code tells from a test that was repeated.
func TestFailureThenPassInJUnit(t *testing.T) {
	report := mustRead(t, suite(`<testcase name="a"><failure/></testcase><testcase name="a"/>`), Options{})
	for succeeded, want := range map[bool]testresult.Status{true: testresult.Flaky, false: testresult.Failed} {
		if merged := report.Merged(succeeded); len(merged) != 1 || merged[0].Status != want {
			t.Errorf("if the command's success is %v, the cases are %v, want one that is %v", succeeded, merged, want)
		}
	}
}

// TestIdentities covers what the recorded reports do not.
func TestIdentities(t *testing.T) {
	const (
		surefire = `<testsuite xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/surefire-test-report.xsd">`
		gradle   = `<testsuite name="shop.CartTest" hostname="host" timestamp="2026-01-01T00:00:00">`
		pytest   = `<testsuite name="pytest">`
		jest     = `<testsuite name="jest tests">`
	)
	for _, c := range []struct{ root, attributes, name, selector, file string }{
		{surefire, `classname="shop.CartTest" name="rate(int)[2]"`, "shop.CartTest::rate(int)[2]", "shop.CartTest#rate", ""},
		{gradle, `classname="shop.CartTest$Empty" name="adds()"`, "shop.CartTest$Empty::adds()", "shop.CartTest$Empty.adds", ""},
		{gradle, `classname="shop.CartTest" name="[1] half"`, "shop.CartTest::[1] half", "shop.CartTest", ""},
		{pytest, `classname="Shop.test_A" name="test_x"`, "Shop/test_A.py::test_x", "Shop/test_A.py::test_x", "Shop/test_A.py"},
		{pytest, `classname="test_a.TestB" name="test_x" file="base.py"`, "test_a.py::TestB::test_x", "test_a.py::TestB::test_x", "test_a.py"},
		{pytest, `classname="v1.2.test_a" name="test_x" file="v1.2/test_a.py"`, "v1.2/test_a.py::test_x", "v1.2/test_a.py::test_x", "v1.2/test_a.py"},
		{pytest, `classname="" name="tests.test_a"`, "tests.test_a", "tests/test_a.py", "tests/test_a.py"},
		{`<testsuite name="unit">`, `classname="tests.test_a" name="test_x"`, "tests/test_a.py::test_x", "tests/test_a.py::test_x", "tests/test_a.py"},
		{jest, `classname="cart › empty" name="adds"`, "cart › empty::adds", "cart empty adds", ""},
		{`<testsuite>`, `classname="example.com/shop" name="TestA/b"`, "example.com/shop::TestA/b", "TestA", ""},
		{`<testsuite name="shop/cart_test">`, `name="shop/cart_test" status="run"`, "shop/cart_test", "//shop:cart_test", ""},
		{`<testsuite name="s">`, `classname="C" name="a" file="C:\work\7\a.cs"`, "C::a", "a", "a.cs"},
	} {
		got := mustRead(t, c.root+"<testcase "+c.attributes+"/></testsuite>", Options{}).Cases[0]
		if string(got.Name) != c.name || got.Selector != c.selector || got.File != c.file {
			t.Errorf("%s gave %q, %q, %q, want %q, %q, %q", c.attributes, got.Name, got.Selector, got.File, c.name, c.selector, c.file)
		}
	}
}

func TestGoEvents(t *testing.T) {
	checkExamples(t, Options{}, []example{
		{"a pass and then a failure", events("pass TestA", "fail TestA", "fail -"), "failed p::TestA"},
		{"a second run of the package", events("run TestA", "output TestA late", "fail TestA", "fail -", "start -", "pass TestA", "pass -"), "flaky p::TestA (late)"},
		{"a failure after a flake", events("fail TestA", "pass TestA", "fail TestA", "fail -"), "failed p::TestA"},
		{"a package that never ended", events("pass TestA", "run TestB"),
			"passed p::TestA; failed p::TestB (The test started and never ended.); error p (The report ends before this package's tests did.); incomplete"},
		{"a test that never ended in a package that passed", events("run TestA", "pass -"), "failed p::TestA (The test started and never ended.); incomplete"},
		{"a program that died between tests", events("fail TestA", "output - FAIL\tp\t1s", "fail -"), "failed p::TestA; incomplete"},
		{"a panic that a test has only printed", events("run TestA", "output TestA panic: x", "fail TestA", "output - FAIL", "fail -"), "failed p::TestA (panic: x)"},
		{"a dependency that does not build, as plain text", "# dep\ndep.go:1: bad\nFAIL\tq [build failed]\n" + events("pass TestA", "pass -"),
			"passed p::TestA; error q (# dep\ndep.go:1: bad\nFAIL\tq [build failed]); incomplete"},
		{"a failed build of no tested package", `{"ImportPath":"q","Action":"build-fail"}`, "error q (The package does not build.); incomplete"},
		{"a later kind of event", events("run TestA", "novel TestA", "pass TestA", "pass -"), "passed p::TestA"},
		{"a damaged event", events("pass TestA") + `{"Action":"fail","Pack` + "\n" + events("pass TestC", "pass -"),
			"passed p::TestA; passed p::TestC; incomplete; line 2: the event is not valid JSON"},
		{"a field of the wrong type", events("pass TestA") + `{"Action":"fail","Package":"p","Test":"TestB","Elapsed":"1"}` + "\n" + events("pass -"),
			"passed p::TestA; incomplete; line 2: a field of the event has the wrong type"},
		{"cut off", events("pass TestA", "pass -") + `{"Ti`, "passed p::TestA; incomplete; line 3: the report is cut off in the middle of an event"},
	})
}

func TestTAP(t *testing.T) {
	checkExamples(t, Options{}, []example{
		{"version 12", "1..3\nok\nnot ok 2 b\n# why\nok 3 - c # SKIP later\n", "passed test 1; failed b (why); skipped c"},
		{"all skipped", "1..0 # SKIP no database\n", ""},
		{"TODO", "1..2\nnot ok 1 - a # todo\nok 2 - b # TODO\n", "skipped a; skipped b"},
		{"an escaped hash is no directive", "1..2\nnot ok 1 - a \\# SKIP\nnot ok 2 - b # todos\n", "failed a # SKIP; failed b # todos"},
		{"a hash within a word is no directive", "1..1\nnot ok 1 - Cart#skip_tax\n", "failed Cart#skip_tax"},
		{"YAML hides what looks like TAP", "TAP version 13\nnot ok 1 - a\n  ---\n  got: |\n    ok 2\n    Bail out!\n  ...\n1..1\n", "failed a (got: |\n  ok 2\n  Bail out!)"},
		{"YAML without an end", "1..2\nok 1 - a\n  ---\n  x: 1\nnot ok 2 - b\n", "passed a; failed b"},
		{"subtests", "TAP version 14\n        not ok 1 - c\n        1..1\n    not ok 1 - b\n    1..1\nnot ok 1 - a\n1..1\n", "failed a::b::c"},
		{"subtests in braces", "not ok 1 - a {\n    not ok 1 - b\n    1..1\n}\nok 2 - c\n1..2\n", "failed a::b; passed c"},
		{"a name that ends in a brace", "ok 1 - parses {\nok 2 - b\n1..2\n", "passed parses; passed b"},
		{"a group that fails by itself", "    ok 1 - b\n    1..1\nnot ok 1 - a\n1..1\n", "passed a::b; error a (The group failed, but none of its subtests did.)"},
		{"a group that hides a failure", "    not ok 1 - b\n    1..1\nok 1 - a\n1..1\n", "failed a::b"},
		{"a group that is not done yet", "    not ok 1 - b\n    1..1\nnot ok 1 - a # TODO\n1..1\n", "skipped a::b"},
		{"several streams", "1..1\nok 1 - a\n1..1\nok 1 - b\nok 1 - c\n1..1\nTAP version 13\nok 1 - d\n1..1\n", "passed a; passed b; passed c; passed d"},
		{"Bail out!", "1..3\nok 1 - a\nBail out! no disk\nok 2 - b\n", "passed a; error TAP (Bail out! no disk); incomplete"},
		{"too few results", "1..2\nok 1 - a\n", "passed a; error TAP (The plan is 1..2, but the number of results is 1.); incomplete"},
		{"too few subtests", "    1..2\n    ok 1 - b\nok 1 - a\n1..1\n", "passed a::b; error a (The plan is 1..2, but the number of results is 1.); incomplete"},
		{"a repeated number", "1..2\nok 1 - a\nok 1 - a\n", "passed a; passed a; error TAP (The plan is 1..2, but the results have other numbers.); incomplete"},
		{"no plan", "ok 1 - a\n", "passed a; " + tapWithoutPlan},
		{"cut off in subtests", "TAP version 14\n# Subtest: a\n    not ok 1 - b\n", "failed a::b; error a (The subtests started and never ended.); " + tapWithoutPlan},
	})
}

func trx(results, rest string) string {
	return "<TestRun><Results>" + results + "</Results>" + rest + "</TestRun>"
}

func TestTRX(t *testing.T) {
	const definition = `<TestDefinitions><UnitTest id="1"><TestMethod className="Shop.Cart, Shop, Version=1" name="Rate"/></UnitTest></TestDefinitions>`
	rows := trx(`<UnitTestResult testId="1" testName="Rate" outcome="Failed"><InnerResults>
		<UnitTestResult testId="1" testName="Rate (10)" outcome="Passed"/>
		<UnitTestResult testId="1" testName="Shop.Cart.Rate(50)" outcome="Failed">
			<Output><StdOut>noise</StdOut><ErrorInfo><Message>off</Message><StackTrace>at Rate</StackTrace></ErrorInfo></Output>
		</UnitTestResult></InnerResults></UnitTestResult>`, definition)
	const passed = `<UnitTestResult testName="a" outcome="Passed"/>`
	checkExamples(t, Options{}, []example{
		{"rows of data", rows, "passed Shop.Cart::Rate (10); failed Shop.Cart.Rate(50) (off\nat Rate)"},
		{"outcomes", trx(`<UnitTestResult testName="a" outcome="NotExecuted"/><UnitTestResult testName="b" outcome="Timeout"/><UnitTestResult testName="c"/>`, ""),
			"skipped a; failed b; failed c"},
		{"a crash", trx(`<UnitTestResult testName="a" outcome="Failed"/>`,
			`<ResultSummary outcome="Failed"><RunInfos><RunInfo outcome="Error"><Text>The active test run was aborted.</Text></RunInfo></RunInfos></ResultSummary>`),
			"failed a; error test run (The outcome of the run is Failed.\nThe active test run was aborted.); incomplete"},
		{"a failed run without a failed test", trx(passed, `<ResultSummary outcome="Failed"/>`), "passed a; error test run (The outcome of the run is Failed.); incomplete"},
		{"cut off", strings.TrimSuffix(trx(passed, ""), "</TestRun>"), "passed a; incomplete; line 1: the report is cut off inside <TestRun>"},
	})
	for _, c := range mustRead(t, rows, Options{}).Cases {
		if c.Selector != "Shop.Cart.Rate" {
			t.Errorf("the selector of %s is %q, want the method's full name", c.Name, c.Selector)
		}
	}
}
