package tasksfile

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
)

// This file has the keys about a task's single tests: reports, rerun and shards.

// maxReports bounds the patterns of one task.
const maxReports = 100

var testKeys = document.Keys[taskDraft]{
	document.CustomKey("reports", `The test reports that the command writes: paths, in which "*" and "**" may stand, or stdout.`,
		document.AnyOf(document.Text.Schema, document.Texts.Schema), (*taskDraft).readReports),
	document.CustomKey("rerun", "A command that runs only the tests <(TESTS) or <(TESTS_REGEX). Retries and the culprit search use it.",
		commandSchema, (*taskDraft).readRerun),
	document.NewKey("shards", `Makes this many tasks, each of which runs its part of the tests. "scheduler split" says which part.`,
		document.Deferred(document.Int(1, maxCombinations).Schema), func(*taskDraft, *document.Node) {}), // The expander has read it already.
}

func (t *taskDraft) readReports(r *document.Reader, n *document.Node) {
	t.reportsLine = n.Line
	items := []*document.Node{n}
	if n.Kind != document.Scalar {
		items = r.Items(n, "reports")
	}
	if len(items) > maxReports {
		r.Errorf(n.Line, "reports has more than the limit of %d entries; use a pattern", maxReports)
		return
	}
	for _, item := range items {
		if err := t.AddReport(r.Text(item, "each of reports")); err != nil && item.Kind == document.Scalar {
			r.Errorf(item.Line, "%v", err)
		}
	}
}

func (t *taskDraft) readRerun(r *document.Reader, n *document.Node) {
	t.rerunLine = n.Line
	t.Rerun = &spec.Rerun{}
	if n.Kind == document.List {
		t.Rerun.Command = r.Texts(n, "rerun")
	} else {
		t.Rerun.Script = r.Text(n, "rerun")
	}
	if strings.TrimSpace(t.Rerun.Script+strings.Join(t.Rerun.Command, "")) == "" && n.Kind != document.Map {
		r.Errorf(n.Line, "rerun is empty")
	}
}

// addShards gives a template the axis that numbers its shards.
func (e *expander) addShards(n *document.Node, t *template) {
	count := int(e.Int(n, "shards", 1, maxCombinations))
	switch {
	case count < 1 || count > maxCombinations:
		return // That has been reported.
	case t.axes[spec.ShardAxis] != nil:
		e.Errorf(n.Line, "shards adds the axis %q, which the matrix has already; keep one", spec.ShardAxis)
		return
	case count*len(t.combinations) > maxCombinations:
		e.Errorf(n.Line, "with its shards the matrix has more than the limit of %d combinations", maxCombinations)
		return
	}
	values := axisValues{}
	for shard := 1; shard <= count; shard++ {
		values[strconv.Itoa(shard)] = map[string]string{}
	}
	if t.axes == nil {
		t.axes = map[string]axisValues{}
	}
	t.addAxis(spec.ShardAxis, values)
	t.shards = count
}

// failFastFlag matches the flags with which well-known test runners stop at the first failure.
var failFastFlag = regexp.MustCompile(`\s(--?fail-?fast|--exitfirst|--maxfail|--bail|--stop-on-failure)(\s|=\d|=true|$)|pytest\s(?:[^;&|\n]*\s)?(-x)(\s|$)`)

// finishTests gives a task its shard, and checks its keys about tests against each other.
func (t *taskDraft) finishTests(r *document.Reader, line int, v variant) {
	if v.shards > 0 {
		t.Shard, _ = strconv.Atoi(v.combination[spec.ShardAxis]) // addShards has written the number.
		t.Shards = v.shards
	}
	if t.Rerun != nil && !t.HasReports() {
		r.Errorf(t.rerunLine, "%s has rerun but no reports, which would say which tests have failed", t.what)
	}
	if !t.HasReports() {
		return
	}
	command := t.Script + strings.Join(slices.Concat(t.Command, []string{""}, t.ExtraArgs), " ")
	if strings.Contains(command, "<(TESTS") {
		r.Warnf(line, "%s has <(TESTS) in its command, and it is replaced only in rerun", t.what)
	}
	if match := failFastFlag.FindStringSubmatch(command); match != nil {
		r.Warnf(t.reportsLine, "%s stops at its first failure because of %s, so a muted or flaky test can hide the tests after it", t.what, match[1]+match[3])
	}
	if t.hasStepAfterTests() {
		r.Warnf(t.reportsLine, `%s skips what follows "&&" when a test fails, even a muted or flaky one that lets it pass; give that step a task of its own`, t.what)
	}
}

// hasStepAfterTests reports whether the script names its report, and goes on with "&&" after the last such place.
func (t *taskDraft) hasStepAfterTests() bool {
	last := -1
	for _, pattern := range t.Reports {
		last = max(last, strings.LastIndex(t.Script, pattern))
	}
	if t.ReportOnStdout {
		last = max(last, strings.LastIndex(t.Script, " -json"))
	}
	return last >= 0 && strings.Contains(t.Script[last:], "&&")
}

// withoutShard returns the values that narrow a task's dependencies, among which the number of its shard is not.
func (v variant) withoutShard() combination {
	if v.shards == 0 {
		return v.combination
	}
	c := maps.Clone(v.combination)
	delete(c, spec.ShardAxis)
	return c
}
