package testreport

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// junitParser reads the structure that all dialects of JUnit XML share. What differs is in dialects.go.
type junitParser struct {
	c *collector
	// runner is the test runner, once the report has given it away.
	runner runner
	// suites holds the open <testsuites> and <testsuite> elements.
	suites []*junitSuite
	// current is the open <testcase>, if any.
	current *junitCase
	// capture receives the text within the element at captureDepth, if that text matters.
	capture      *excerpt
	captureDepth int
}

type junitSuite struct {
	name, file string
	// isList is set for <testsuites>.
	isList bool
	// errors and failures are the totals that the attributes claim.
	errors, failures int
	// firstCase and firstError are the lengths of the report's lists when the suite started.
	firstCase, firstError int
	// problem is a <failure> or <error> outside any case.
	problem *junitProblem
	output  excerpt
}

type junitCase struct {
	name, class, file string
	// status is the attribute by which GoogleTest and CTest give the result.
	status   string
	depth    int
	duration time.Duration
	// runner is the report's runner, or else the one that the case suggests.
	runner runner
	// failure and flakyFailure hold the case's problems of each kind. They are nil if it has none.
	failure, flakyFailure *junitProblem
	skipped, isTodo       bool
	skipReason            string
	output                excerpt
}

// junitProblem is the content of one or more elements such as <failure>.
type junitProblem struct {
	// summary is the first element's message attribute.
	summary string
	body    excerpt
}

func (p *junitParser) start(path []string, a attributes) {
	switch name := path[len(path)-1]; {
	case p.current != nil:
		p.startInCase(path, a)
	case name == "testsuites" || name == "testsuite":
		p.runner = cmp.Or(p.runner, runnerOfSuite(len(path) == 1, name == "testsuites", a))
		suite := &junitSuite{name: a.get("name"), file: a.get("file"), isList: name == "testsuites"}
		suite.firstCase, suite.firstError = len(p.c.report.Cases), len(p.c.report.Errors)
		suite.errors, _ = strconv.Atoi(a.get("errors"))
		suite.failures, _ = strconv.Atoi(a.get("failures"))
		p.suites = append(p.suites, suite)
	case name == "testcase":
		p.current = &junitCase{
			name:     a.get("name"),
			class:    cmp.Or(a.get("class"), a.get("classname")),
			file:     cmp.Or(a.get("file"), p.suite().file),
			status:   strings.ToLower(a.get("status")),
			depth:    len(path),
			duration: parseDuration(a.get("time"), time.Second),
			skipped:  a.get("result") == "skipped" || a.get("result") == "suppressed",
		}
		p.current.runner = runnerOfCase(p.runner, p.current, a)
	case name == "property":
		p.runner = runnerOfProperty(p.runner, a.get("name"))
	case name == "failure" || name == "error":
		p.startProblem(&p.suite().problem, path, a)
	case name == "system-out" || name == "system-err":
		p.captureText(&p.suite().output, path)
	}
}

func (p *junitParser) startInCase(path []string, a attributes) {
	t := p.current
	switch name := path[len(path)-1]; {
	case name == "failure" || name == "error":
		p.startProblem(&t.failure, path, a)
	case name == "flakyFailure" || name == "flakyError":
		p.startProblem(&t.flakyFailure, path, a)
	// These are the later tries of a test that failed every time. The first try's message is enough.
	case (name == "rerunFailure" || name == "rerunError") && t.failure == nil:
		p.startProblem(&t.failure, path, a)
	case name == "skipped":
		t.skipped, t.isTodo, t.skipReason = true, a.get("type") == "todo", a.get("message")
	case (name == "system-out" || name == "system-err") && len(path) == t.depth+1:
		p.captureText(&t.output, path)
	}
}

func (p *junitParser) startProblem(problem **junitProblem, path []string, a attributes) {
	if *problem == nil {
		*problem = &junitProblem{summary: a.get("message")}
	} else if !(*problem).body.isEmpty() {
		(*problem).body.add("\n")
	}
	p.captureText(&(*problem).body, path)
}

func (p *junitParser) captureText(into *excerpt, path []string) {
	if p.capture == nil {
		p.capture, p.captureDepth = into, len(path)
	}
}

func (p *junitParser) text(text []byte) {
	// The indentation before a <stackTrace> is no part of the message.
	if p.capture != nil && (!p.capture.isEmpty() || len(bytes.TrimSpace(text)) > 0) {
		p.capture.addBytes(text)
	}
}

func (p *junitParser) end(path []string) {
	if len(path) == p.captureDepth {
		p.capture, p.captureDepth = nil, 0
	}
	switch name := path[len(path)-1]; {
	case p.current != nil && len(path) == p.current.depth:
		p.endCase()
	case p.current == nil && (name == "testsuites" || name == "testsuite"):
		p.endSuite()
	}
}

func (p *junitParser) suite() *junitSuite { return p.suites[len(p.suites)-1] }

func (p *junitParser) endCase() {
	t := p.current
	p.current = nil
	status, message := testresult.Passed, ""
	switch {
	// Node.js gives a failure to a test that is marked as not done yet, but does not count it.
	case t.runner == nodeTest && t.isTodo:
		status = testresult.Skipped
	case t.failure != nil || t.status == "fail" || t.status == "failed" || t.status == "error":
		status, message = testresult.Failed, p.messageOf(t.failure, &t.output)
	case t.skipped || t.status == "notrun" || t.status == "disabled" || t.status == "skipped":
		status = testresult.Skipped
	case t.flakyFailure != nil:
		status, message = testresult.Flaky, p.messageOf(t.flakyFailure, &t.output)
	}
	if name, cause, found := t.failureOutsideTests(status); found {
		p.c.addAbort(cmp.Or(name, p.suite().name), cmp.Or(message, p.c.message(cause)))
		return
	}
	p.c.addCase(t.identity(p.suites), status, t.duration, message)
}

func (p *junitParser) endSuite() {
	suite := p.suite()
	p.suites = p.suites[:len(p.suites)-1]
	cases := p.c.report.Cases[suite.firstCase:]
	hasErrors := len(p.c.report.Errors) > suite.firstError
	switch {
	case suite.problem != nil:
		p.c.addAbort(suite.name, p.messageOf(suite.problem, &suite.output))
	// RSpec counts only failures outside any test as errors.
	case !hasErrors && (len(cases) == 0 && (suite.errors > 0 || suite.failures > 0) || p.runner == rspec && suite.errors > 0):
		cause := fmt.Sprintf("The suite has errors=%d and failures=%d, but no case that explains them.", suite.errors, suite.failures)
		p.c.addAbort(suite.name, p.c.message(cause, xmlMessage(suite.output.String())))
	// Bazel writes such a suite for a test program that has written no report, and puts the program's log in it.
	case len(cases) == 1 && string(cases[0].Name) == suite.name && cases[0].Status == testresult.Failed:
		cases[0].Message = p.c.message(cases[0].Message, xmlMessage(suite.output.String()))
	}
}

// messageOf returns the message of a problem, which may be nil. What the test has printed is used if there is little else.
func (p *junitParser) messageOf(problem *junitProblem, output *excerpt) string {
	problem = cmp.Or(problem, &junitProblem{})
	summary, body := xmlMessage(problem.summary), xmlMessage(problem.body.String())
	if strings.TrimSpace(body) == "" {
		body = xmlMessage(output.String())
	}
	// Most runners repeat the summary at the start of the body.
	if strings.Contains(firstBytes(body, len(summary)+briefMessageBytes), strings.TrimSpace(summary)) {
		summary = ""
	}
	return p.c.message(summary, body)
}

func (p *junitParser) pending() int { return 0 }

// finish keeps a case in which the report is cut off, if it is already known to have failed.
func (p *junitParser) finish() {
	if p.current != nil && p.current.failure != nil {
		p.endCase()
	}
}
