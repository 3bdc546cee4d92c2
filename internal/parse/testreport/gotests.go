package testreport

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

type goTestID struct{ packageName, name string }

// goPackage is one run of a package's test program.
type goPackage struct {
	name string
	// tests holds the tests that have started and not ended.
	tests map[string]*goTest
	// output is what was printed outside any test.
	output goOutput
	// crash is the latest panic, whichever test Go has credited it to.
	crash *excerpt
	// silentFailures holds the places in the report of the failed tests that printed nothing.
	silentFailures []int
	hasFailedTest  bool
	// hasVerdict is set by the line PASS or FAIL, which the test program prints only if it runs to its end.
	hasVerdict bool
	// summary is the line "FAIL package time", which the go command prints however the test program has ended.
	summary string
}

// goTest is a test that has started.
type goTest struct {
	output           goOutput
	hasFailedSubtest bool
}

// goOutput is what a test or a package has printed.
type goOutput struct {
	text excerpt
	// crash is the output from the start of a panic on. It is kept apart because its start matters, and
	// would be lost between a long log and the stacks of all goroutines.
	crash *excerpt
}

func (p *goParser) packageOf(name string) *goPackage {
	if p.packages[name] == nil {
		p.packages[name] = &goPackage{name: name, tests: map[string]*goTest{}}
	}
	return p.packages[name]
}

func (p *goParser) startPackage(name string) {
	if earlier := p.packages[name]; earlier != nil {
		p.abandonPackage(earlier)
	}
	p.packageOf(name)
}

func (p *goParser) startTest(pkg *goPackage, name string) {
	if name != "" && pkg.tests[name] == nil {
		pkg.tests[name] = &goTest{}
		pkg.hasVerdict = false
		p.running++
	}
}

func (p *goParser) addOutput(e *goEvent) {
	if isGoFraming(e.Output) {
		return
	}
	pkg := p.packageOf(e.Package)
	output := &pkg.output
	if test := pkg.tests[e.Test]; test != nil {
		output = &test.output
	}
	switch text := strings.TrimRight(e.Output, "\r\n"); {
	case e.Test == "" && (text == "PASS" || text == "FAIL"):
		pkg.hasVerdict = true
		return
	case strings.HasPrefix(text, "FAIL\t"+pkg.name):
		pkg.summary = text
		return
	case output.crash == nil && (strings.HasPrefix(text, "panic: ") || strings.HasPrefix(text, "fatal error: ")):
		output.crash = &excerpt{}
		pkg.crash = output.crash
	}
	cmp.Or(output.crash, &output.text).add(e.Output)
}

// isGoFraming reports whether a line is one by which package testing announces a test or its result.
func isGoFraming(text string) bool {
	text = strings.TrimLeft(text, " ")
	word, _, _ := strings.Cut(text[min(len(text), len("=== ")):], " ")
	switch word {
	case "RUN", "PAUSE", "CONT", "NAME", "ATTR", "ARTIFACTS":
		return strings.HasPrefix(text, "=== ")
	case "PASS:", "FAIL:", "SKIP:", "BENCH:":
		return strings.HasPrefix(text, "--- ")
	}
	return false
}

// end takes in the result of a test or of a package.
func (p *goParser) end(e *goEvent, status testresult.Status) {
	pkg := p.packageOf(e.Package)
	if e.Test != "" {
		p.startTest(pkg, e.Test)
		p.endTest(pkg, e.Test, status, durationOf(e.Elapsed, time.Second), "")
		return
	}
	if status == testresult.Failed && len(pkg.tests) == 0 && (e.FailedBuild != "" || goBuildFailure.MatchString(pkg.summary)) {
		p.failBuild(pkg.name, e.FailedBuild, pkg.summary)
		return
	}
	crashed := status == testresult.Failed && !pkg.hasVerdict && (pkg.summary != "" || pkg.crash != nil)
	p.closePackage(pkg, crashed)
	if status == testresult.Failed && !pkg.hasFailedTest {
		p.c.addError(pkg.name, p.messageOf(pkg.output, cmp.Or(pkg.summary, "The package failed, but none of its tests did.")))
		p.c.report.Incomplete = p.c.report.Incomplete || !pkg.hasVerdict
	}
}

// abandonPackage records a package that never ended.
func (p *goParser) abandonPackage(pkg *goPackage) {
	p.closePackage(pkg, true)
	// Old versions of Go credit the end of a package that has crashed to its last test.
	if pkg.summary == "" || !pkg.hasFailedTest {
		p.c.addError(pkg.name, p.messageOf(pkg.output, "The report ends before this package's tests did."))
	}
}

// closePackage ends the tests of a package that are still running.
func (p *goParser) closePackage(pkg *goPackage, crashed bool) {
	delete(p.packages, pkg.name)
	p.c.report.Incomplete = p.c.report.Incomplete || crashed
	// In this order, each subtest ends before its parent.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(pkg.tests))) {
		// A benchmark that succeeds has no event for its end.
		if strings.HasPrefix(name, "Benchmark") && !crashed {
			p.endTest(pkg, name, testresult.Passed, 0, "")
			continue
		}
		if output := &pkg.tests[name].output; crashed && output.crash == nil && !pkg.tests[name].hasFailedSubtest {
			output.crash = pkg.crash
		}
		p.endTest(pkg, name, testresult.Failed, 0, "The test started and never ended.")
		p.c.report.Incomplete = true
	}
	// Go credits a subtest's panic to the top-level test.
	if crashed && pkg.crash != nil && len(pkg.silentFailures) > 0 {
		last := pkg.silentFailures[len(pkg.silentFailures)-1]
		p.c.report.Cases[last].Message = p.messageOf(goOutput{crash: pkg.crash}, "")
	}
}

// endTest records a running test's result. If it has failed, the note ends its message.
func (p *goParser) endTest(pkg *goPackage, name string, status testresult.Status, duration time.Duration, note string) {
	test := pkg.tests[name]
	delete(pkg.tests, name)
	p.running--
	message := ""
	if status == testresult.Failed {
		pkg.hasFailedTest = true
		pkg.markParents(name)
		if test.hasFailedSubtest && test.output.text.isEmpty() && test.output.crash == nil {
			status = testresult.SubtestFailed
		} else {
			message = p.messageOf(test.output, note)
		}
	}
	id := goTestID{pkg.name, name}
	index, isRepeat := p.caseIndex[id]
	if isRepeat {
		repeat(&p.c.report.Cases[index], status, duration, message)
	} else {
		index = len(p.c.report.Cases)
		topLevel, _, _ := strings.Cut(name, "/")
		p.c.addCase(identity{group: pkg.name, name: name, selector: topLevel}, status, duration, message)
		if index == len(p.c.report.Cases) {
			return // The report has exceeded a limit.
		}
		p.caseIndex[id] = index
	}
	if status == testresult.Failed && message == "" {
		pkg.silentFailures = append(pkg.silentFailures, index)
	}
}

// markParents notes in a test's running ancestors that a subtest has failed.
func (pkg *goPackage) markParents(name string) {
	for i, depth := 0, 0; i < len(name) && depth < maxDepth; i++ {
		if name[i] != '/' {
			continue
		}
		depth++
		if parent := pkg.tests[name[:i]]; parent != nil {
			parent.hasFailedSubtest = true
		}
	}
}

// repeat adds another run to a test's case. Go's names are unique, so the same name is the same test.
func repeat(earlier *testresult.Case, status testresult.Status, duration time.Duration, message string) {
	earlier.Duration = min(earlier.Duration+duration, maxDuration)
	switch {
	case earlier.Status.IsFailure() && status == testresult.Passed:
		earlier.Status = testresult.Flaky
	case status > earlier.Status:
		earlier.Status, earlier.Message = status, message
	}
}

func (p *goParser) messageOf(output goOutput, note string) string {
	crash := ""
	if output.crash != nil {
		crash = p.c.clean(string(output.crash.head))
		if start := firstBytes(crash, maxMessageBytes/2); start != crash {
			crash = start + omission
		}
	}
	return p.c.message(output.text.String(), crash, note)
}
