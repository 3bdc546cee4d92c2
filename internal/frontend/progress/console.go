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

	"github.com/charmbracelet/x/ansi"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	frameInterval  = 100 * time.Millisecond
	maxFooterTasks = 8
	maxWarnings    = 5
)

// Console is a loop.Observer for a person who is waiting for a run. It prints a line for each attempt that finishes. On a
// terminal it also keeps a footer below those lines, which shows the running attempts and is redrawn in each frame.
type Console struct {
	// WorkingCopy is the commit that stands for the uncommitted changes, if those are tested. Set it before the run starts.
	WorkingCopy types.CommitID

	out io.Writer
	// style is called for each frame, because a terminal can be resized.
	style func() report.Style
	began time.Time
	// stop ends the goroutine that draws frames. It may be called more than once.
	stop func()

	// Only the loop's goroutine uses these two.
	files    tasksFileTracker
	culprits changeTracker[string]

	// mutex guards the fields below it, and writes to out.
	mutex sync.Mutex
	// live is true while there is a footer: on a terminal, until Close.
	live     bool
	running  map[types.TaskID]types.Task
	finished int
	// bisection is the latest state of "scheduler bisect", and nil for any other command.
	bisection *bisect.State
	// pending holds the lines that the next frame will print, once it has erased the footer.
	pending bytes.Buffer
	// footerHeight is the number of lines that the footer has on the screen.
	footerHeight int
}

// NewConsole returns a console, which must be closed. If live is true, out must be a terminal, and gets a footer.
func NewConsole(out io.Writer, style func() report.Style, live bool) *Console {
	c := &Console{out: out, style: style, live: live, began: time.Now(), files: tasksFileTracker{}, running: map[types.TaskID]types.Task{}, stop: func() {}}
	if live {
		ticker := time.NewTicker(frameInterval)
		done := make(chan struct{})
		c.stop = sync.OnceFunc(func() {
			ticker.Stop()
			close(done)
		})
		go func() {
			for {
				select {
				case <-ticker.C:
					c.drawFrame(true)
				case <-done:
					return
				}
			}
		}()
	}
	return c
}

// Close erases the footer and prints the pending lines. Later writes go directly to the output.
func (c *Console) Close() {
	c.stop()
	c.drawFrame(false)
}

// Write prints above the footer. It must be given whole lines.
func (c *Console) Write(lines []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.live {
		return c.pending.Write(lines)
	}
	return c.out.Write(lines)
}

// Finished counts the attempts that have ended.
func (c *Console) Finished() int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.finished
}

// Say prints one line. It ignores errors, because a run should not fail just because its progress cannot be shown.
func (c *Console) Say(layout string, args ...any) { _, _ = fmt.Fprintf(c, layout+"\n", args...) }

// drawFrame erases the footer, prints the pending lines, and draws the footer again, all in one write so that nothing
// flickers. A frame without a footer is the last one.
func (c *Console) drawFrame(withFooter bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if !c.live {
		return
	}
	var frame strings.Builder
	// Erase line by line, because some terminals treat "erase below" in their top row as the start of a new page.
	frame.WriteString(strings.Repeat("\r"+ansi.CursorUp(1)+ansi.EraseEntireLine, c.footerHeight))
	frame.Write(c.pending.Bytes())
	c.pending.Reset()
	c.footerHeight = 0
	c.live = withFooter
	if withFooter {
		style := c.style()
		style.Width-- // a line that fills the terminal may wrap
		for _, line := range c.footerLines(style.Width) {
			frame.WriteString(style.Fit(line) + "\n")
			c.footerHeight++
		}
	}
	_, _ = io.WriteString(c.out, frame.String()) // errors are ignored, as in Say
}

func (c *Console) footerLines(width int) []string {
	tasks := slices.SortedFunc(maps.Values(c.running), func(a, b types.Task) int { return cmp.Compare(a.ID, b.ID) })
	var lines []string
	if c.bisection != nil {
		lines = pictureOf(c.bisection, width)
	}
	for _, t := range tasks[:min(len(tasks), maxFooterTasks)] {
		since := t.Started
		if since.IsZero() {
			since = t.Created
		}
		lines = append(lines, fmt.Sprintf("...   %s, %s", describe(&t), format.Elapsed(time.Since(since))))
	}
	return append(lines, fmt.Sprintf("[%s] %d running, %d finished", format.Elapsed(time.Since(c.began)), len(tasks), c.finished))
}

// describe says which task is running, and why.
func describe(t *types.Task) string {
	why := map[types.Purpose]string{
		types.PurposeCover:    "for " + format.Count(len(t.Blamelist), "commit"),
		types.PurposeBackfill: "as backfill",
		types.PurposeRetry:    "again",
		types.PurposeSearch:   "to find a culprit",
		types.PurposeMeasure:  "to find a step in a number",
		types.PurposeRequest:  "on request",
		types.PurposeQueue:    "for the merge queue",
	}[t.Purpose]
	if t.IsPartial() {
		why += ", with only " + format.Count(len(t.OnlyTests), "test")
	}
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
	c.running[t.ID] = t
	if t.Status.Done() {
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
		headlines = append(headlines, report.Headline(culprit, c.WorkingCopy))
	}
	added, _ := c.culprits.update(headlines)
	for _, headline := range added {
		c.Say("found: %s", headline)
	}
}
