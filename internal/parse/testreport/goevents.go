package testreport

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// goEvent is one line of "go test -json". "go doc test2json" and "go help buildjson" describe it.
type goEvent struct {
	Action  string
	Package string
	Test    string
	Output  string
	// Elapsed is in seconds.
	Elapsed float64
	// ImportPath names what is being built, in the events of a build.
	ImportPath string
	// FailedBuild is the ImportPath of the build that has made a package fail.
	FailedBuild string
}

// goParser reads the output of "go test -json". This file sorts its lines, and gotests.go follows the tests.
type goParser struct {
	c *collector
	// recognised is set once a line has shown that this is Go's output.
	recognised bool
	// damage is the first event that could not be read. The events after it are read all the same.
	damage error

	// packages holds the packages that have started and not ended.
	packages map[string]*goPackage
	// running counts the tests that have started and not ended.
	running int
	// caseIndex gives the place in the report of each test that has ended.
	caseIndex map[goTestID]int

	// builds holds the compiler's output by import path.
	builds map[string]*goBuild
	// plainBuild is the build whose output Go before 1.24 is printing as plain text, if any.
	plainBuild *goBuild
	// lastPlainBuild is the latest such build.
	lastPlainBuild *goBuild

	// event and jsonOptions are kept to spare allocations.
	event       goEvent
	jsonOptions json.Options
}

// goBuild is the build of one package.
type goBuild struct {
	output excerpt
	// failed is set by a "build-fail" event, and reported once a package's error has shown the output.
	failed, reported bool
}

func newGoParser(c *collector) *goParser {
	return &goParser{
		c:           c,
		packages:    map[string]*goPackage{},
		caseIndex:   map[goTestID]int{},
		builds:      map[string]*goBuild{},
		jsonOptions: json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)),
	}
}

var (
	goEventStart   = regexp.MustCompile(`\{"(Time":"\d|Action":"|ImportPath":")`)
	goBuildHeading = regexp.MustCompile(`^# ([^\s\[]+)( \[\S+\])?$`)
	goBuildFailure = regexp.MustCompile(`^FAIL\s+(\S+) \[(build|setup) failed\]$`)
)

// read takes in one line, and reports whether it was an event.
func (p *goParser) read(l line) bool {
	if !l.tooLong && (p.recognised && isFramingEvent(l.text) || p.readEvent(l.text)) {
		return true
	}
	var start []int
	if bytes.Contains(l.text, []byte(`{"`)) {
		start = goEventStart.FindIndex(l.text)
	}
	switch {
	// In a log, an event can follow other output that has no newline at its end.
	case start != nil && start[0] > 0 && p.recognised && !bytes.HasPrefix(l.text, []byte("{")) && p.readEvent(l.text[start[0]:]):
	case start != nil && start[0] == 0 && l.tooLong:
		p.damage = cmp.Or(p.damage, l.tooLongError())
	case l.unfinished && bytes.HasPrefix(l.text, []byte("{")) && (p.recognised || start != nil) && !jsontext.Value(l.text).IsValid():
		p.damage = cmp.Or[error](p.damage, &ContentError{Line: l.number, Cause: "the report is cut off in the middle of an event"})
	case start != nil && start[0] == 0 && !jsontext.Value(l.text).IsValid():
		p.damage = cmp.Or[error](p.damage, &ContentError{Line: l.number, Cause: "the event is not valid JSON"})
	case start != nil && start[0] == 0 && p.event.Action != "" && p.event.Package != "":
		p.damage = cmp.Or[error](p.damage, &ContentError{Line: l.number, Cause: "a field of the event has the wrong type"})
	default:
		p.readPlain(l.text)
		return false
	}
	return true
}

// isFramingEvent recognises, without decoding it, an event whose output only announces a test or its result.
// Half of a report's lines are such events.
func isFramingEvent(text []byte) bool {
	// A second brace could be the start of another event, behind one that is damaged.
	if !bytes.HasPrefix(text, []byte(`{"Time":"`)) || !bytes.HasSuffix(text, []byte(`"}`)) || bytes.IndexByte(text[1:], '{') >= 0 {
		return false
	}
	_, output, found := bytes.Cut(text, []byte(`,"Output":"`))
	return found && isGoFraming(string(output))
}

// readEvent acts on a text if it is an event, and reports whether it was.
func (p *goParser) readEvent(text []byte) bool {
	if !bytes.HasPrefix(text, []byte("{")) {
		return false
	}
	p.event = goEvent{}
	e := &p.event
	if err := json.Unmarshal(text, e, p.jsonOptions); err != nil {
		return false
	}
	// Other programs log JSON with an "Action" too.
	if e.Package == "" && e.Test == "" && e.ImportPath == "" && !p.recognised {
		return false
	}
	switch e.Action {
	case "build-output":
		p.build(e.ImportPath).output.add(e.Output)
	case "build-fail":
		p.build(e.ImportPath).failed = true
	case "start":
		p.startPackage(e.Package)
	case "run":
		p.startTest(p.packageOf(e.Package), e.Test)
	case "output":
		p.addOutput(e)
	case "pass", "bench":
		p.end(e, testresult.Passed)
	case "skip":
		p.end(e, testresult.Skipped)
	case "fail":
		p.end(e, testresult.Failed)
	default:
		// Events such as "pause" and "attr" say nothing about results.
		return e.Action != ""
	}
	p.recognised = true
	p.plainBuild = nil
	return true
}

// readPlain takes in a line that is no event. Go before 1.24 reports a failed build in such lines.
func (p *goParser) readPlain(text []byte) {
	if bytes.HasPrefix(text, []byte("FAIL")) {
		if match := goBuildFailure.FindSubmatch(text); match != nil {
			p.recognised = true
			p.failBuild(string(match[1]), "", string(text))
			p.plainBuild = nil
		}
		return
	}
	if bytes.HasPrefix(text, []byte("# ")) {
		if match := goBuildHeading.FindSubmatch(text); match != nil {
			p.plainBuild = p.build(strings.TrimSuffix(string(match[1]), "_test"))
			p.lastPlainBuild = p.plainBuild
		}
	}
	if p.plainBuild != nil {
		p.plainBuild.output.add(string(text) + "\n")
	}
}

// maxBuilds bounds the builds whose output is kept apart. Any further ones share one record.
const maxBuilds = 10_000

func (p *goParser) build(importPath string) *goBuild {
	if p.builds[importPath] == nil && len(p.builds) >= maxBuilds {
		importPath = ""
	}
	if p.builds[importPath] == nil {
		p.builds[importPath] = &goBuild{}
	}
	return p.builds[importPath]
}

// failBuild records that a package's tests could not be built. The summary is Go's own line about that.
func (p *goParser) failBuild(name, failedBuild, summary string) {
	delete(p.packages, name)
	// Older versions do not say which dependency is at fault, so the latest output is the best guess.
	build := cmp.Or(p.builds[cmp.Or(failedBuild, name)], p.lastPlainBuild, &goBuild{})
	build.reported = true
	p.c.addAbort(name, p.c.message(build.output.String(), summary))
}

// finish records what the end of the report has left open.
func (p *goParser) finish() {
	for _, name := range slices.Sorted(maps.Keys(p.packages)) {
		p.abandonPackage(p.packages[name])
	}
	for _, importPath := range slices.Sorted(maps.Keys(p.builds)) {
		if build := p.builds[importPath]; build.failed && !build.reported {
			name, _, _ := strings.Cut(importPath, " ")
			p.c.addAbort(name, p.c.message(cmp.Or(build.output.String(), "The package does not build.")))
		}
	}
}
