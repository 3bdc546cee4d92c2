package web

import (
	"html/template"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

// look is how a state is shown: by a sign and a word, and only then by colour.
type look struct{ Class, Sign, Word string }

var (
	passed   = look{"pass", "✓", "passed"}
	failed   = look{"fail", "✗", "failed"}
	mishap   = look{"mishap", "!", "mishap"}
	running  = look{"run", "▸", "running"}
	flaky    = look{"flaky", "≈", "flaky"}
	stopped  = look{"stop", "⊘", "stopped"}
	waiting  = look{"wait", "○", "waiting"}
	untested = look{"none", "·", "not run"}
)

func (l look) as(word string) look { return look{l.Class, l.Sign, word} }

func lookOfMark(m planner.CellStatus) look {
	return [...]look{
		planner.Passed: passed, planner.Untested: untested, planner.Flaky: flaky, planner.UnderWay: running,
		planner.Stopped: stopped, planner.Mishap: mishap, planner.Failing: failed,
	}[m]
}

// lookOf takes any of the API's statuses, states and verdicts.
func lookOf(state string) look {
	word := strings.ToLower(strings.ReplaceAll(state, "_", " "))
	switch word {
	case "success", "succeeded", "pass":
		return passed
	case "failure", "failed", "fail":
		return failed
	case "mishap", "no machine", "back off", "unusable", "unused", "quarantined", "offline":
		return mishap.as(word)
	case "running", "in progress", "busy":
		return running.as(word)
	case "canceled", "skip rule", "paused", "draining":
		return stopped.as(word)
	case "not needed", "finished":
		return untested.as(word)
	}
	return waiting.as(word)
}

func lookOfTask(t *pb.Task) look {
	switch types.Reason(t.Reason) {
	case types.ReasonTimeout, types.ReasonIOTimeout:
		return failed.as("timed out")
	case types.ReasonOutOfMemory:
		return lookOf(t.Status).as("out of memory")
	case types.ReasonCanceled, types.ReasonSkipped, types.ReasonInterrupted, types.ReasonQuota:
		return stopped.as(t.Reason)
	}
	return lookOf(t.Status)
}

func short(commit string) string { return types.CommitID(commit).Short() }

// clip cuts a text in the middle, since long names tend to differ at both ends.
func clip(most int, text string) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	return string(runes[:most/2]) + "…" + string(runes[len(runes)-(most-1)/2:])
}

func functions() template.FuncMap {
	return template.FuncMap{
		"look": lookOf, "lookOfTask": lookOfTask, "short": short, "clip": clip, "join": strings.Join,
		"count": report.Count, "verdict": report.HeadVerdict,
		"int":     func(n int32) int { return int(n) },
		"bytes":   func(n int64) string { return humanize.IBytes(uint64(n)) },
		"seconds": func(s float64) string { return report.Elapsed(time.Duration(s * float64(time.Second))) },
		"ago":     func(t *timestamppb.Timestamp) string { return report.Ago(t.AsTime()) },
		"stamp":   func(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) },
		"between": func(from, to *timestamppb.Timestamp) string { return report.Span(to.AsTime().Sub(from.AsTime())) },
		"words":   func(text string) string { return strings.ReplaceAll(text, "_", " ") },
		"number":  report.Number,
		"took":    report.Took,
		"quota":   report.Quota,
		"asks":    report.Asks,
		"last":    func(all []string) string { return all[len(all)-1] },
		"list":    func(all ...string) []string { return all },
		"link":    func(path string, pairs ...string) string { return link(path, url.Values{}, pairs...) },
	}
}
