package report

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/planner"
	"github.com/scheduler/scheduler/internal/repo"
	"github.com/scheduler/scheduler/types"
)

const (
	tailLines = 15
	tailBytes = 16 << 10
	// mostListed bounds each list of commits, jobs or causes. --json has them all.
	mostListed = 12
)

type printer struct {
	Style
	*Outcome
	out *bufio.Writer
}

func (p *printer) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(p.out, format, args...) // Flush reports it
}

// WriteText writes the grid, then what is wrong and since when, and last the verdict.
func (o *Outcome) WriteText(w io.Writer, style Style) error {
	p := &printer{Style: style, Outcome: o, out: bufio.NewWriter(w)}
	for i := range o.Repos {
		g := newGrid(&o.Repos[i])
		if len(o.Repos) > 1 {
			p.printf("%s\n\n", p.paint(bold, Clean(string(g.Name))))
		}
		g.write(p, o.Culprits)
		if slices.ContainsFunc(g.Tasks, func(t *types.Task) bool { return len(t.Blamelist) > 1 }) {
			p.printf("%s\n\n", p.paint(faint, "| marks a commit that a newer result stands for."))
		}
		p.brokenFiles(g)
		p.culprits(g)
		p.unexplained(g)
	}
	p.flakes()
	p.obstacles()
	p.verdict()
	return p.out.Flush()
}

func (p *printer) brokenFiles(g *grid) {
	for _, use := range g.Snapshot.Uses() {
		if use.Err != nil {
			p.printf("%s\n", p.paint(bold, "The tasks file is broken at "+ListCommits(use.Commits)))
			for line := range strings.Lines(use.Err.Error()) {
				p.printf("    %s\n", strings.TrimSpace(Clean(line)))
			}
			p.printf("\n")
		}
	}
}

// ListCommits names some commits, which come oldest first.
func ListCommits(ids []types.CommitID) string {
	if len(ids) == 1 {
		return "commit " + ids[0].Short()
	}
	return fmt.Sprintf("%d commits, from %s to %s", len(ids), ids[0].Short(), ids[len(ids)-1].Short())
}

// Headline says what a culprit is, in a sentence without its full stop.
func Headline(c planner.Culprit) string {
	last := c.Commits[len(c.Commits)-1].Short()
	var text string
	switch c.Kind {
	case planner.CulpritCommit:
		text = fmt.Sprintf("%s was broken by commit %s", c.Task, last)
	case planner.CulpritRange:
		text = fmt.Sprintf("%s was broken by one of %d commits, of which only %s can be tested", c.Task, len(c.Commits), last)
	default:
		text = fmt.Sprintf("%s already fails at %s, the oldest commit here where it can run", c.Task, last)
	}
	if c.Fixed {
		text += ", and has been fixed since"
	}
	return text
}

func (p *printer) culprits(g *grid) {
	for _, c := range p.Culprits {
		if c.Repo != g.Name {
			continue
		}
		p.printf("%s\n", p.paint(bold, Headline(c)))
		for i, id := range slices.Backward(c.Commits) {
			if len(c.Commits)-i > mostListed {
				p.printf("    and %d more\n", i+1)
				break
			}
			d := g.Descriptions[id]
			p.printf("    %s  %s\n              by %s <%s>\n", id.Short(), Clean(d.Subject), Clean(d.Author), Clean(d.Email))
		}
		if t := g.telling(place{c.Commits[len(c.Commits)-1], c.Task}); t != nil && !c.Fixed {
			p.evidence(t)
		}
		if c.Kind == planner.CulpritBeforeWindow && !c.Fixed && slices.ContainsFunc(g.commits, g.hasOlderCommits) {
			p.printf("    To look further back, use --commits N or --range GOOD..BAD.\n")
		}
		p.printf("\n")
	}
}

// hasOlderCommits reports whether c has a parent outside the window.
func (g *grid) hasOlderCommits(c planner.Commit) bool {
	return slices.ContainsFunc(c.Parents, func(id types.CommitID) bool { return g.Descriptions[id] == (repo.Description{}) })
}

// unexplained shows the tasks that do not pass at a head, and have no culprit.
func (p *printer) unexplained(g *grid) {
	shown := 0
	for _, c := range g.commits {
		for _, name := range g.names {
			if !c.Head || c.File == nil || c.File.Task(name) == nil {
				continue
			}
			t := g.telling(place{c.ID, name})
			explains := func(c planner.Culprit) bool { return c.Repo == g.Name && c.Task == name && !c.Fixed }
			if t == nil || t.Status == types.TaskSuccess || t.Failed() && slices.ContainsFunc(p.Culprits, explains) {
				continue
			}
			if shown++; shown > mostListed {
				continue
			}
			verb := "has no result"
			if t.Failed() {
				verb = "fails"
			}
			p.printf("%s\n", p.paint(bold, fmt.Sprintf("%s %s at the head, %s", name, verb, c.ID.Short())))
			p.evidence(t)
			p.printf("\n")
		}
	}
	if shown > mostListed {
		p.printf("So do %d more tasks.\n\n", shown-mostListed)
	}
}

func (p *printer) evidence(t *types.Task) {
	if t.Status.Done() {
		p.printf("    It ended with %s.\n", Ending(t))
	}
	path := p.LogPath(t)
	lines := tail(path)
	if len(lines) == 0 {
		return
	}
	p.printf("    The end of its log, %s:\n", Clean(path))
	for _, line := range lines {
		p.printf("    %s %s\n", p.paint(faint, ">"), line)
	}
}

// tail returns a log's last lines as a terminal would have left them, or none if it cannot be read.
func tail(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	data, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tailBytes), tailBytes)) // some is better than none
	var lines []string
	for line := range strings.Lines(strings.TrimRight(string(data), " \r\n")) {
		const longest = 400
		line = strings.TrimRight(line, "\r\n")
		lines = append(lines, Style{Width: longest}.Fit(Clean(line[strings.LastIndexByte(line, '\r')+1:])))
	}
	return lines[max(0, len(lines)-tailLines):]
}

func (p *printer) flakes() {
	var names []types.TaskName
	commits := map[types.TaskName][]string{}
	for _, f := range p.Flakes {
		if commits[f.Task] == nil {
			names = append(names, f.Task)
		}
		commits[f.Task] = append(commits[f.Task], f.Commit.Short())
	}
	for _, name := range names {
		p.printf("%s it both passed and failed at %s.\n\n", p.paint(bold, string(name)+" is flaky:"), list(commits[name]))
	}
}

func (p *printer) obstacles() {
	var causes []string
	tasks := map[string][]string{}
	for _, o := range p.Obstacles {
		cause := fmt.Sprintf("at %s: %s", o.Commit.Short(), Clean(o.Cause))
		if tasks[cause] == nil {
			causes = append(causes, cause)
		}
		tasks[cause] = append(tasks[cause], string(o.Task))
	}
	for _, cause := range causes[:min(len(causes), mostListed)] {
		p.printf("%s %s.\n\n", p.paint(bold, list(tasks[cause])+" cannot run"), cause)
	}
	if len(causes) > mostListed {
		p.printf("There are %d more such causes.\n\n", len(causes)-mostListed)
	}
}

func list(words []string) string {
	if len(words) > mostListed {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:mostListed], ", "), len(words)-mostListed)
	}
	return strings.Join(words, ", ")
}

func (p *printer) verdict() {
	var names []string
	for _, j := range p.jobsThatDoNotPass() {
		names = append(names, string(j.Name))
	}
	switch p.Verdict() {
	case Passes:
		p.printf("%s\n", p.paint(green, "Every job passes at the head."))
	case Fails:
		p.printf("%s\n", p.paint(red, fmt.Sprintf("Not passing at the head: %s (%d of %s).", list(names), len(names), Count(len(p.HeadJobs), "job"))))
	default:
		p.printf("%s\n", p.paint(red, "The head has no job to run: its tasks file is broken or absent, or no job's trigger applies."))
	}
}
