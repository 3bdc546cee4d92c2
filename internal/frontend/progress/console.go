package progress

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	frameInterval = 100 * time.Millisecond
	maxRunning    = 8
	maxWarnings   = 5
)

// Console is a loop.Observer for a person who waits. Finished tasks scroll by;
// on a terminal the running ones stay below them, with their times.
type Console struct {
	out io.Writer
	// style is asked anew for each frame, since a terminal can be resized.
	style func() report.Style
	live  bool
	began time.Time
	stop  func()

	files    fileNews
	culprits news[string]

	mutex    sync.Mutex
	running  map[types.TaskID]types.Task
	finished int
	// scrolled waits for the next frame, which first erases the footer's lines.
	scrolled bytes.Buffer
	footer   int
}

// NewConsole returns a console that must be closed.
func NewConsole(out io.Writer, style func() report.Style, live bool) *Console {
	c := &Console{out: out, style: style, live: live, began: time.Now(), files: fileNews{}, running: map[types.TaskID]types.Task{}, stop: func() {}}
	if live {
		ticker, done := time.NewTicker(frameInterval), make(chan struct{})
		c.stop = sync.OnceFunc(func() { ticker.Stop(); close(done) })
		go func() {
			for {
				select {
				case <-ticker.C:
					c.frame(true)
				case <-done:
					return
				}
			}
		}()
	}
	return c
}

// Close takes the footer away. Later writes go straight through.
func (c *Console) Close() {
	c.stop()
	c.frame(false)
}

// Write adds whole lines above the footer.
func (c *Console) Write(lines []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.live {
		return c.scrolled.Write(lines)
	}
	return c.out.Write(lines)
}

// Finished counts the tasks that have ended.
func (c *Console) Finished() int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.finished
}

// Say adds one line. Progress is not worth failing for, so errors are dropped.
func (c *Console) Say(layout string, args ...any) { _, _ = fmt.Fprintf(c, layout+"\n", args...) }

func (c *Console) frame(withFooter bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.live {
		return
	}
	var frame strings.Builder
	// Line by line, since some terminals take "erase below" in their top row for a new page.
	frame.WriteString(strings.Repeat("\r\x1b[A\x1b[2K", c.footer))
	frame.Write(c.scrolled.Bytes())
	c.scrolled.Reset()
	if c.footer, c.live = 0, withFooter; withFooter {
		style := c.style()
		style.Width-- // a line that fills the terminal may wrap
		for _, line := range c.footerLines() {
			frame.WriteString(style.Fit(line) + "\n")
			c.footer++
		}
	}
	_, _ = io.WriteString(c.out, frame.String()) // as in Say
}

func (c *Console) footerLines() []string {
	tasks := slices.SortedFunc(maps.Values(c.running), func(a, b types.Task) int { return cmp.Compare(a.ID, b.ID) })
	var lines []string
	for _, t := range tasks[:min(len(tasks), maxRunning)] {
		since := t.Started
		if since.IsZero() {
			since = t.Created
		}
		lines = append(lines, fmt.Sprintf("...   %s, %s", describe(&t), format.Elapsed(time.Since(since))))
	}
	return append(lines, fmt.Sprintf("[%s] %d running, %d finished", format.Elapsed(time.Since(c.began)), len(tasks), c.finished))
}

func describe(t *types.Task) string {
	why := map[types.Purpose]string{
		types.PurposeCover:    "for " + format.Count(len(t.Blamelist), "commit"),
		types.PurposeBackfill: "as backfill",
		types.PurposeRetry:    "again",
		types.PurposeSearch:   "to find a culprit",
		types.PurposeRequest:  "on request",
	}[t.Purpose]
	return fmt.Sprintf("%s at %s %s", t.Name, t.Commit.Short(), why)
}

// Repository implements loop.Observer.
func (c *Console) Repository(repo types.Repo, snapshot *repowatch.Snapshot) {
	c.Say("Scheduling %s of %s", format.Count(snapshot.Scheduled(), "commit"), report.Clean(string(repo)))
	for _, use := range c.files.update(repo, snapshot) {
		if use.WorkingCopy != "" {
			c.Say("Using the working copy's %s for %s without a tasks file", use.WorkingCopy, format.Count(len(use.Commits), "commit"))
		}
		if use.Err != nil {
			first, _, _ := strings.Cut(use.Err.Error(), "\n")
			c.Say("The tasks file is broken at %s: %s", report.ListCommits(use.Commits), report.Clean(first))
		} else if len(use.Warnings) > 0 && use.AtHead {
			c.warn(use.Warnings)
		}
	}
}

func (c *Console) warn(warnings document.Problems) {
	for _, warning := range warnings[:min(len(warnings), maxWarnings)] {
		c.Say("warning: %s", report.Clean(warning.String()))
	}
	if len(warnings) > maxWarnings {
		c.Say(`warning: and %d more, which "scheduler validate" lists`, len(warnings)-maxWarnings)
	}
}

// Task implements loop.Observer.
func (c *Console) Task(t types.Task) {
	c.mutex.Lock()
	_, known := c.running[t.ID]
	live := c.live
	if c.running[t.ID] = t; t.Status.Done() {
		delete(c.running, t.ID)
		c.finished++
	}
	c.mutex.Unlock()
	if t.Status.Done() {
		c.Say("%s", c.style().Line(&t))
	} else if !known && !live {
		c.Say("start %s", describe(&t))
	}
}

// Findings implements loop.Observer. Obstacles are left to the final report.
func (c *Console) Findings(culprits []planner.Culprit, _ []planner.Obstacle) {
	var headlines []string
	for _, culprit := range culprits {
		headlines = append(headlines, culprit.Headline())
	}
	added, _ := c.culprits.update(headlines)
	for _, headline := range added {
		c.Say("found: %s", headline)
	}
}
