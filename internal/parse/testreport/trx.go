package testreport

import (
	"cmp"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// trxParser reads the format of Visual Studio and "dotnet test". A result's class is in a definition that may come
// later, so the results are kept, and become cases at the end.
type trxParser struct {
	c       *collector
	results []*trxResult
	// open holds the results that have not ended. A test with rows of data has a result for each within its own.
	open []*trxResult
	// methods holds the definitions by the test's ID, and definition is the ID of the latest.
	methods    map[string]trxMethod
	definition string
	// outcome is that of the whole run, and runErrors is what the run has logged as errors.
	outcome   string
	runErrors excerpt
	// details is the message and the stack of the innermost open result.
	details excerpt
	// capture receives the text of the current element, if that text matters.
	capture *excerpt
	// inRunError is set within a <RunInfo> that is an error.
	inRunError bool
}

type trxMethod struct{ class, name string }

type trxResult struct {
	testID, name, message string
	status                testresult.Status
	duration              time.Duration
	hasRows, hasFailedRow bool
}

// isTRXResult reports whether the last element of a path is a result. Its own name depends on the kind of test.
func isTRXResult(path []string) bool {
	return len(path) > 2 && (path[len(path)-2] == "Results" || path[len(path)-2] == "InnerResults")
}

func (p *trxParser) start(path []string, a attributes) {
	switch name := path[len(path)-1]; {
	case isTRXResult(path):
		p.details = excerpt{}
		p.open = append(p.open, &trxResult{
			testID:   a.get("testId"),
			name:     a.get("testName"),
			status:   trxStatus(a.get("outcome")),
			duration: trxDuration(a.get("duration")),
		})
		if outcome := a.get("outcome"); outcome == "Aborted" || outcome == "InProgress" || outcome == "Pending" || outcome == "PassedButRunAborted" {
			p.c.report.Incomplete = true
		}
	case (name == "Message" || name == "StackTrace") && path[len(path)-2] == "ErrorInfo":
		p.capture = &p.details
	case name == "UnitTest":
		p.definition = a.get("id")
	case name == "TestMethod":
		// Old versions follow the class with its assembly.
		class, _, _ := strings.Cut(a.get("className"), ", ")
		p.methods[p.definition] = trxMethod{class: class, name: a.get("name")}
	case name == "ResultSummary":
		p.outcome = a.get("outcome")
	case name == "RunInfo":
		p.inRunError = a.get("outcome") == "Error"
	case name == "Text" && p.inRunError:
		p.capture = &p.runErrors
	}
}

func (p *trxParser) text(text []byte) {
	if p.capture != nil {
		p.capture.addBytes(text)
	}
}

func (p *trxParser) end(path []string) {
	if p.capture != nil {
		p.capture.add("\n")
		p.capture = nil
	}
	if !isTRXResult(path) {
		return
	}
	result := p.open[len(p.open)-1]
	p.open = p.open[:len(p.open)-1]
	failed := result.status == testresult.Failed
	if len(p.open) > 0 {
		outer := p.open[len(p.open)-1]
		outer.hasRows, outer.hasFailedRow = true, outer.hasFailedRow || failed
	}
	if failed {
		result.message = p.c.message(xmlMessage(p.details.String()))
	}
	p.details = excerpt{}
	if !result.hasRows || failed && !result.hasFailedRow {
		p.results = append(p.results, result)
	}
}

func (p *trxParser) pending() int { return max(len(p.results), len(p.methods)) }

func (p *trxParser) finish() {
	hasFailure := false
	for _, result := range p.results {
		if p.c.nameBytes > maxAllNamesBytes {
			break
		}
		p.c.addCase(p.methods[result.testID].identity(result.name), result.status, result.duration, result.message)
		hasFailure = hasFailure || result.status == testresult.Failed
	}
	// xUnit logs every failed test as an error of the run, so only the text tells a crash.
	runErrors := xmlMessage(p.runErrors.String())
	aborted := p.outcome == "Aborted" || p.outcome == "Timeout" || strings.Contains(runErrors, "run was aborted")
	if aborted || !hasFailure && (p.outcome == "Failed" || p.outcome == "Error") {
		p.c.addAbort("test run", p.c.message("The outcome of the run is "+p.outcome+".", runErrors))
	}
}

// identity names a result of the method. The selector is what "dotnet test --filter" calls the FullyQualifiedName.
func (m trxMethod) identity(name string) identity {
	if m.class == "" {
		return identity{name: name}
	}
	method, _, _ := strings.Cut(strings.TrimPrefix(cmp.Or(m.name, name), m.class+"."), "(")
	id := identity{group: m.class, name: name, selector: m.class + "." + strings.TrimSpace(method)}
	if strings.HasPrefix(name, m.class+".") {
		id.group = ""
	}
	return id
}

// trxStatus takes an outcome that it does not know as a failure. So is a missing one, whose default is Error.
func trxStatus(outcome string) testresult.Status {
	switch outcome {
	case "Passed", "PassedButRunAborted", "Completed", "Warning":
		return testresult.Passed
	case "NotExecuted", "NotRunnable", "Inconclusive", "Pending":
		return testresult.Skipped
	}
	return testresult.Failed
}

// trxDuration reads hours, minutes and seconds, such as 00:01:02.5000000.
func trxDuration(text string) time.Duration {
	hours, rest, _ := strings.Cut(text, ":")
	minutes, seconds, _ := strings.Cut(rest, ":")
	return min(parseDuration(hours, time.Hour)+parseDuration(minutes, time.Minute)+parseDuration(seconds, time.Second), maxDuration)
}
