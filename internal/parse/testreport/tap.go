package testreport

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// tapIndent is the indentation of each level of subtests.
const tapIndent = 4

// tapParser reads versions 12 to 14 of the Test Anything Protocol, which https://testanything.org specifies.
//
// A group's name comes after its subtests, so the points are kept, and become cases at the end.
type tapParser struct {
	c     *collector
	inLog bool
	// points holds all test points in the order of their lines, except that a group always follows its subtests.
	points []*tapPoint
	// levels holds the top level, and the subtests that are open within it.
	levels []*tapLevel
	// last is the point that a YAML block or a comment would describe.
	last *tapPoint
	// yamlIndent is the indentation of the YAML block that is being read, or 0 outside any.
	yamlIndent int
	// aborts says why the run is incomplete.
	aborts []tapAbort

	hasVersion, hasPlan, hasNumberedPoint, bailedOut bool
}

// tapLevel is the top level of a TAP stream, or the subtests of one group.
type tapLevel struct {
	// group is the point that sums up the level, and is filled in when its line comes. It is nil at the top level.
	group *tapPoint
	// groupCameFirst is set if the group's line came before its subtests, and ended in a brace.
	groupCameFirst bool
	// nextName is the name from a "# Subtest:" comment whose point has not come.
	nextName string
	// planned is the number of points that the plan announces, or -1 without a plan.
	planned int
	count   int
	// numberSum is the sum of the points' numbers. They may come in any order, and the sum shows if one is
	// repeated in place of another.
	numberSum int
}

// tapAbort is a reason why tests may be missing.
type tapAbort struct {
	// group is nil for the top level.
	group *tapPoint
	cause string
}

func newTAPParser(c *collector, inLog bool) *tapParser {
	return &tapParser{c: c, inLog: inLog, levels: []*tapLevel{{planned: -1}}}
}

// isCertain reports whether the lines have the structure of TAP, which other output does not have by chance.
func (p *tapParser) isCertain() bool { return p.hasVersion || p.hasPlan && len(p.points) > 0 }

// isLikely reports whether the lines look like TAP that stops early.
func (p *tapParser) isLikely() bool { return p.hasPlan || p.hasNumberedPoint || p.bailedOut }

var (
	tapVersion = regexp.MustCompile(`^TAP version \d+$`)
	tapPlan    = regexp.MustCompile(`^1\.\.(\d{1,9})\s*(#.*)?$`)
)

func (p *tapParser) read(l line) error {
	if p.bailedOut {
		return nil
	}
	whole := string(l.text)
	if strings.Contains(whole, "\x1b") {
		whole = printable(whole)
	}
	indent := indentOf(whole)
	text := strings.TrimRight(whole[indent:], " \t")
	if p.yamlIndent > 0 && (indent >= p.yamlIndent || text == "") {
		if text == "..." && indent == p.yamlIndent {
			p.yamlIndent = 0
		} else {
			p.last.addYAML(whole[min(len(whole), p.yamlIndent):])
		}
		return nil
	}
	depth := indent / tapIndent
	switch {
	case text == "---" && p.last != nil && indent > p.last.depth*tapIndent:
		p.yamlIndent = indent
	case strings.EqualFold(firstBytes(text, len("Bail out!")), "Bail out!"):
		p.bailedOut = true
		p.aborts = append(p.aborts, tapAbort{cause: text})
	case strings.HasPrefix(text, "#"):
		p.readComment(text, depth)
	case indent%tapIndent != 0:
	case depth == 0 && tapVersion.MatchString(text):
		p.startStream()
		p.hasVersion = true
	case text == "}" && depth+1 < len(p.levels) && p.levels[depth+1].groupCameFirst:
		p.closeLevels(depth + 1)
	case tapPlan.MatchString(text):
		return p.readPlan(text, depth, l)
	case isTAPPoint(text):
		return p.readPoint(text, depth, l)
	}
	return nil
}

func (p *tapParser) readComment(text string, depth int) {
	if name, found := strings.CutPrefix(text, "# Subtest"); found {
		p.endPoint()
		// The comment may be indented like the group or like its subtests.
		p.levels[min(depth, len(p.levels)-1)].nextName = strings.TrimSpace(strings.TrimPrefix(name, ":"))
	} else if p.last != nil {
		p.last.addDetail(strings.TrimPrefix(text[1:], " "))
	}
}

func (p *tapParser) readPlan(text string, depth int, l line) error {
	p.endPoint()
	if depth == 0 && p.levels[0].planned >= 0 {
		p.startStream()
	}
	if err := p.openLevels(depth, l); err != nil {
		return err
	}
	p.closeLevels(depth + 1)
	p.levels[depth].planned, _ = strconv.Atoi(tapPlan.FindStringSubmatch(text)[1])
	p.hasPlan = p.hasPlan || depth == 0
	return nil
}

func (p *tapParser) readPoint(text string, depth int, l line) error {
	point, opensBrace := parseTAPPoint(text)
	top := p.levels[0]
	// Other programs print "ok" too. In a log, it takes a number, or a place in a stream that has begun and not ended.
	if p.inLog && point.number == 0 && !point.failed && top.count >= top.planned && (top.planned >= 0 || !p.hasVersion) {
		return nil
	}
	if l.tooLong {
		return l.tooLongError()
	}
	p.endPoint()
	if point.number == 1 && depth == 0 && top.count == top.planned {
		// The subtests that are open belong to the new stream.
		p.checkPlan(top)
		*top = tapLevel{planned: -1}
	}
	if err := p.openLevels(depth, l); err != nil {
		return err
	}
	p.closeLevels(depth + 2)
	level := p.levels[depth]
	level.count++
	p.hasNumberedPoint = p.hasNumberedPoint || point.number > 0 && depth == 0
	point.number = cmp.Or(point.number, level.count)
	level.numberSum += point.number
	level.nextName = ""
	point.depth, point.parent = depth, level.group

	if depth+1 < len(p.levels) && !p.levels[depth+1].groupCameFirst {
		// The subtests refer to the group by this pointer.
		group := p.levels[depth+1].group
		point.name = cmp.Or(point.name, group.name)
		point.hasSubtests = group.hasSubtests
		*group = point
		p.closeLevels(depth + 1)
		p.last = group
		return nil
	}
	p.closeLevels(depth + 1)
	p.last = &point
	if level.group != nil {
		level.group.hasSubtests = true
	}
	if opensBrace {
		p.levels = append(p.levels, &tapLevel{group: &point, groupCameFirst: true, planned: -1})
	} else {
		p.points = append(p.points, &point)
	}
	return nil
}

// endPoint notes that no more lines describe the last point.
func (p *tapParser) endPoint() { p.last, p.yamlIndent = nil, 0 }

// openLevels makes sure that the level of a depth is open.
func (p *tapParser) openLevels(depth int, l line) error {
	if depth >= maxDepth {
		return &ContentError{Line: l.number, Cause: fmt.Sprintf("subtests are nested more than %d deep", maxDepth)}
	}
	for len(p.levels) <= depth {
		outer := p.levels[len(p.levels)-1]
		if outer.group != nil {
			outer.group.hasSubtests = true
		}
		group := &tapPoint{name: outer.nextName, parent: outer.group, depth: len(p.levels) - 1, isMissing: true}
		p.levels = append(p.levels, &tapLevel{group: group, planned: -1})
	}
	return nil
}

// closeLevels closes the innermost levels until only a number of them are open.
func (p *tapParser) closeLevels(open int) {
	for len(p.levels) > open {
		level := p.levels[len(p.levels)-1]
		p.levels = p.levels[:len(p.levels)-1]
		p.points = append(p.points, level.group)
		if level.group.isMissing && !p.bailedOut {
			p.aborts = append(p.aborts, tapAbort{level.group, "The subtests started and never ended."})
		} else if level.planned >= 0 {
			p.checkPlan(level)
		}
	}
}

// startStream ends the stream so far. A command that runs several test programs prints one stream for each.
func (p *tapParser) startStream() {
	p.endPoint()
	p.closeLevels(1)
	if top := p.levels[0]; top.count > 0 || top.planned >= 0 || p.hasVersion {
		p.checkPlan(top)
	}
	p.levels[0] = &tapLevel{planned: -1}
}

func (p *tapParser) checkPlan(level *tapLevel) {
	var cause string
	switch {
	case p.bailedOut || len(p.aborts) > maxCases:
		return
	case level.planned < 0:
		cause = "The report has no plan, such as 1..5, so it may be cut off."
	case level.planned != level.count:
		cause = fmt.Sprintf("The plan is 1..%d, but the number of results is %d.", level.planned, level.count)
	case level.numberSum != level.count*(level.count+1)/2:
		cause = fmt.Sprintf("The plan is 1..%d, but the results have other numbers.", level.planned)
	default:
		return
	}
	p.aborts = append(p.aborts, tapAbort{level.group, cause})
}

// finish turns the points into cases.
func (p *tapParser) finish() {
	p.closeLevels(1)
	p.checkPlan(p.levels[0])
	for _, point := range p.points {
		if p.c.nameBytes <= maxAllNamesBytes {
			point.addTo(p.c)
		}
	}
	for _, abort := range p.aborts {
		name := "TAP"
		if abort.group != nil && p.c.nameBytes <= maxAllNamesBytes {
			name = abort.group.path()
		}
		p.c.addAbort(name, p.c.message(abort.cause))
	}
}
