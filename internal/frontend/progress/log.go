package progress

import (
	"log/slog"
	"strings"

	"github.com/scheduler/scheduler/internal/base/telemetry"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

// Log is a loop.Observer that writes to the service's log.
type Log struct {
	log *slog.Logger
	// LogLocation returns the path or the URL of an attempt's own log. It must be set before the first attempt starts.
	LogLocation func(*types.Task) string

	files     tasksFileTracker
	culprits  changeTracker[culpritKey]
	obstacles changeTracker[planner.Obstacle]
}

// culpritKey identifies a culprit from one list of findings to the next.
type culpritKey struct {
	repo        types.Repo
	task        types.TaskName
	kind        planner.CulpritKind
	first, last types.CommitID
}

func keyOf(c planner.Culprit) culpritKey {
	if c.Kind == planner.CulpritBeforeWindow {
		// Its commit changes as the window moves, and that must not make it a new culprit.
		return culpritKey{repo: c.Repo, task: c.Task, kind: c.Kind}
	}
	return culpritKey{c.Repo, c.Task, c.Kind, c.Commits[0], c.Commits[len(c.Commits)-1]}
}

// NewLog returns an observer that writes to log.
func NewLog(log *slog.Logger) *Log { return &Log{log: log, files: tasksFileTracker{}} }

// Repository implements loop.Observer.
func (l *Log) Repository(repo types.Repo, snapshot *repowatch.Snapshot) {
	l.log.Info("the commits to schedule have changed", "repo", repo, "commits", snapshot.Scheduled())
	for _, c := range snapshot.Commits {
		if c.Head && snapshot.Files[c.ID] == nil {
			l.log.Warn("a head has no tasks file", "repo", repo, "commit", c.ID)
		}
	}
	for _, use := range l.files.update(repo, snapshot) {
		if use.Err != nil {
			l.log.Error("a tasks file is broken", "repo", repo, "commit", use.Commits[0], "error", use.Err)
		} else if len(use.Warnings) > 0 {
			l.log.Warn("a tasks file has warnings", "repo", repo, "commit", use.Commits[0], "count", len(use.Warnings), "first", use.Warnings[0].String())
		}
	}
}

// Task implements loop.Observer.
func (l *Log) Task(t types.Task) {
	log := l.log.With("task", t.Name, "commit", t.Commit, "attempt", t.Attempt, "pool", t.Pool, "task_id", t.ID, "trace_id", telemetry.TraceID(t.ID).String())
	switch {
	case t.Status == types.TaskRunning:
		log.Info("task started", "purpose", t.Purpose, "machine", t.Machine, "log", l.LogLocation(&t))
	case t.Reason == types.ReasonQuota:
		log.Info("a quota has refused a task; it waits", "detail", t.Detail)
	case t.Status.Done():
		detail := strings.TrimPrefix(report.Ending(&t), string(t.Reason)+": ")
		log.Info("task finished", "status", t.Status, "reason", t.Reason, "detail", detail, "log", l.LogLocation(&t))
	}
}

// Findings implements loop.Observer.
func (l *Log) Findings(culprits []planner.Culprit, obstacles []planner.Obstacle) {
	var keys []culpritKey
	for _, c := range culprits {
		keys = append(keys, keyOf(c))
		if !l.culprits.previous[keyOf(c)] {
			log := l.log
			if len(c.Tests) > 0 {
				log = log.With("tests", testresult.Describe(c.Tests))
			}
			log.Warn("culprit found", "repo", c.Repo, "task", c.Task, "kind", c.Kind, "commits", c.Commits, "fixed", c.Fixed)
		}
	}
	_, removed := l.culprits.update(keys)
	for _, key := range removed {
		l.log.Info("a culprit was retracted, or has left the window", "repo", key.repo, "task", key.task, "commit", key.last)
	}
	added, _ := l.obstacles.update(obstacles)
	for _, o := range added {
		l.log.Warn("a task cannot run", "repo", o.Repo, "task", o.Task, "commit", o.Commit, "cause", o.Cause)
	}
}
