package testreport

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/core/testresult"
)

// tapPoint is a line "ok" or "not ok" of TAP, with what describes it. It is a test, or sums up a group of subtests.
type tapPoint struct {
	name   string
	number int
	depth  int
	parent *tapPoint
	failed bool
	// isExcused is set by the directives SKIP and TODO.
	isExcused bool
	duration  time.Duration
	// details holds the YAML block and the comments of a point that has failed.
	details *excerpt

	hasSubtests, hasFailedSubtest bool
	// isMissing is set for a group whose own line never came.
	isMissing bool

	// The other fields come from the YAML blocks of "node --test".

	// isSuite is set for a group that is not a test itself.
	isSuite bool
	// hasOwnFailure is set for a group that would have failed even if its subtests had passed.
	hasOwnFailure bool
	// isProcess is set for a point that stands for a test file whose process has failed.
	isProcess bool
}

func isTAPPoint(text string) bool {
	rest, found := strings.CutPrefix(strings.TrimPrefix(text, "not "), "ok")
	// The line for a package that passes "go test" starts with "ok", two spaces and a tab.
	return found && (rest == "" || rest[0] == ' ' && !strings.HasPrefix(rest, "  \t"))
}

var (
	// A directive excuses a failure, so a name such as Cart#skip_tax must not pass for one.
	tapDirective = regexp.MustCompile(`(?i)(?:^|\s)(#\s*(?:skip(?:ped|ping)?\b|todo\b|time=([\d.]+)(m?s)\b))`)
	tapEscapes   = strings.NewReplacer(`\\`, `\`, `\#`, `#`)
)

// parseTAPPoint reads a line for which isTAPPoint holds. It also reports whether subtests follow in braces.
func parseTAPPoint(text string) (point tapPoint, opensBrace bool) {
	text, point.failed = strings.CutPrefix(text, "not ")
	text = strings.TrimSpace(text[len("ok"):])
	first, rest, _ := strings.Cut(text, " ")
	if number, err := strconv.ParseUint(first, 10, 30); err == nil {
		point.number, text = int(number), strings.TrimSpace(rest)
	}
	text, opensBrace = strings.CutSuffix(text, " {")
	if strings.Contains(text, "#") {
		nameEnd := len(text)
		for _, match := range tapDirective.FindAllStringSubmatchIndex(text, 2) {
			nameEnd = min(nameEnd, match[2])
			switch {
			case match[4] < 0:
				point.isExcused = true
			case text[match[6]:match[7]] == "s":
				point.duration = parseDuration(text[match[4]:match[5]], time.Second)
			default:
				point.duration = parseDuration(text[match[4]:match[5]], time.Millisecond)
			}
		}
		text = text[:nameEnd]
	}
	point.name = tapEscapes.Replace(strings.TrimSpace(strings.TrimPrefix(text+" ", "- ")))
	return point, opensBrace
}

// addYAML takes in a line of the point's YAML block, without the block's indentation. The block is shown as it is
// rather than parsed, because many runners write blocks that are not valid YAML.
func (t *tapPoint) addYAML(text string) {
	key, value, _ := strings.Cut(text, ": ")
	value = strings.Trim(value, `'" `)
	switch key {
	case "duration_ms":
		t.duration = parseDuration(value, time.Millisecond)
		return
	case "type":
		if value == "suite" || value == "test" {
			t.isSuite = value == "suite"
			return
		}
	case "failureType":
		t.hasOwnFailure = value != "subtestsFailed"
	case "exitCode":
		t.isProcess = t.depth == 0 && t.hasOwnFailure
	}
	t.addDetail(text)
}

func (t *tapPoint) addDetail(text string) {
	if !t.failed {
		return
	}
	if t.details == nil {
		t.details = &excerpt{}
	}
	t.details.add(text + "\n")
}

// ownName returns the point's name. A point without a description has only its number to go by.
func (t *tapPoint) ownName() string {
	if t.name == "" && t.number > 0 {
		return "test " + strconv.Itoa(t.number)
	}
	return cmp.Or(t.name, unnamed)
}

// path returns the point's name behind those of its groups.
func (t *tapPoint) path() string {
	if t.parent == nil {
		return t.ownName()
	}
	return t.parent.path() + testresult.GroupSeparator + t.ownName()
}

// addTo adds the point to a report. Its subtests must have been added before.
func (t *tapPoint) addTo(c *collector) {
	status := testresult.Passed
	if t.failed {
		status = testresult.Failed
	}
	// A subtest runs only as a part of the outermost test.
	outermost := t
	for p := t; p != nil; p = p.parent {
		if p.isExcused && (p == t || t.failed) {
			status = testresult.Skipped
		}
		if !p.isSuite {
			outermost = p
		}
	}
	isGroup := t.hasSubtests || t.isSuite || t.isMissing
	message := ""
	if status == testresult.Failed {
		if t.parent != nil {
			t.parent.hasFailedSubtest = true
		}
		if t.hasFailedSubtest && !t.hasOwnFailure {
			return
		}
		if t.details != nil {
			message = c.message(t.details.String())
		}
	}
	switch {
	case status == testresult.Failed && t.isProcess:
		c.addAbort(portablePath(t.name), message)
	case status == testresult.Failed && isGroup:
		c.addError(t.path(), cmp.Or(message, "The group failed, but none of its subtests did."))
	case !isGroup:
		c.addCase(identity{name: t.path(), selector: outermost.ownName()}, status, t.duration, message)
	}
}
