package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxListed bounds each list of commits, jobs or causes. --json has them all.
	maxListed = 12
)

type printer struct {
	Style
	*Outcome
	out *bufio.Writer
}

func (p *printer) printf(layout string, args ...any) {
	_, _ = fmt.Fprintf(p.out, layout, args...) // Flush reports it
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
		if slices.ContainsFunc(g.Tasks, func(t *types.Task) bool { return len(t.Blamelist) > 1 && (t.Status == types.TaskSuccess || t.Failed()) }) {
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
	atFailedHead := func(f planner.Flake) bool {
		return slices.ContainsFunc(p.jobsThatDoNotPass(), func(j types.Job) bool { return j.Commit == f.Commit })
	}
	if slices.ContainsFunc(p.Flakes, atFailedHead) {
		p.printf("%s\n\n", p.paint(faint, "A job stays failed if its task passes only after max_attempts failures."))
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
	for _, cause := range causes[:min(len(causes), maxListed)] {
		p.printf("%s %s.\n\n", p.paint(bold, list(tasks[cause])+" cannot run"), cause)
	}
	if len(causes) > maxListed {
		p.printf("There are %d more such causes.\n\n", len(causes)-maxListed)
	}
}

func list(words []string) string {
	if len(words) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:maxListed], ", "), len(words)-maxListed)
	}
	return strings.Join(words, ", ")
}

func (p *printer) verdict() {
	var names []string
	for _, j := range p.jobsThatDoNotPass() {
		names = append(names, string(j.Name))
	}
	switch passedOver := len(slices.DeleteFunc(slices.Clone(p.HeadJobs), func(j types.Job) bool { return j.Status != types.JobCanceled })); {
	case p.Interrupted:
		p.printf("%s\n", p.paint(yellow, "The run was interrupted. Run it again to carry on."))
	case p.headIsBroken():
		p.printf("%s\n", p.paint(red, "The head cannot be tested: its tasks file is broken."))
	case p.Verdict() == Unusable:
		p.printf("%s\n", p.paint(red, "The head has no job to run: it has no tasks, or no job's trigger applies to it."))
	case p.Verdict() == Fails:
		p.printf("%s\n", p.paint(red, fmt.Sprintf("Not passing at the head: %s (%d of %s).", list(names), len(names), format.Count(len(p.HeadJobs), "job"))))
	case passedOver > 0:
		p.printf("%s\n", p.paint(green, fmt.Sprintf("No job fails at the head. %s with a head_only task did not run.", format.Count(passedOver, "job"))))
	default:
		p.printf("%s\n", p.paint(green, "Every job passes at the head."))
	}
}
