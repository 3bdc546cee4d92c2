package report

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/types"
)

// maxListed limits each list of commits, jobs or causes in the text. The JSON has them all.
const maxListed = 12

// printer writes an outcome as text.
type printer struct {
	Style
	*Outcome
	out *bufio.Writer
}

func (p *printer) printf(layout string, args ...any) {
	_, _ = fmt.Fprintf(p.out, layout, args...) // Flush reports any error
}

// WriteText writes the outcome for people: first the grid, then what is broken and by which commit, and last the verdict.
func (o *Outcome) WriteText(w io.Writer, style Style) error {
	p := &printer{Style: style, Outcome: o, out: bufio.NewWriter(w)}
	for i := range o.Repos {
		g := newGrid(&o.Repos[i], o.Flakes)
		if len(o.Repos) > 1 {
			p.printf("%s\n\n", p.paint(bold, Clean(string(g.Name))))
		}
		g.write(p, o.Culprits)
		if slices.ContainsFunc(g.Tasks, func(t *types.Task) bool { return len(t.Blamelist) > 1 && (t.Status == types.TaskSuccess || t.Failed()) }) {
			p.printf("%s\n\n", p.paint(faint, "| marks a commit that a newer result stands for."))
		}
		if slices.ContainsFunc(g.Tasks, func(t *types.Task) bool { return t.AllowFailure && t.Failed() }) {
			p.printf("%s\n\n", p.paint(faint, "~ marks a failure that is allowed, and fails no job."))
		}
		if len(g.partial) > 0 {
			p.printf("%s\n\n", p.paint(faint, "* marks a run of only the failing tests."))
		}
		p.writeStanding(g)
		p.writeBrokenFiles(g)
		p.writeCulprits(g)
		p.writeOutages(g)
		p.writeUnexplained(g)
		p.writeTestNotes(g)
	}
	p.writeFlakes()
	p.writeObstacles()
	p.writeVerdict()
	return p.out.Flush()
}

func (p *printer) writeBrokenFiles(g *grid) {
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

// ListCommits names one commit, or the first and the last of several. They must be ordered oldest first.
func ListCommits(ids []types.CommitID) string {
	if len(ids) == 1 {
		return "commit " + ids[0].Short()
	}
	return fmt.Sprintf("%d commits, from %s to %s", len(ids), ids[0].Short(), ids[len(ids)-1].Short())
}

func (p *printer) writeFlakes() {
	var names []string
	commits := map[string][]string{}
	add := func(name string, commit types.CommitID) {
		if commits[name] == nil {
			names = append(names, name)
		}
		commits[name] = append(commits[name], commit.Short())
	}
	for _, f := range p.Flakes {
		if len(f.Tests) == 0 {
			add(string(f.Task), f.Commit)
		}
		for _, test := range f.Tests {
			add(fmt.Sprintf("%s in %s", Clean(testresult.ShortName(test)), f.Task), f.Commit)
		}
	}
	for _, name := range names {
		p.printf("%s it both passed and failed at %s.\n\n", p.paint(bold, name+" is flaky:"), joinFirst(commits[name]))
	}
	atFailedHead := func(f planner.Flake) bool {
		return slices.ContainsFunc(p.failingJobs(), func(j types.Job) bool { return j.Commit == f.Commit })
	}
	if slices.ContainsFunc(p.Flakes, atFailedHead) {
		p.printf("%s\n\n", p.paint(faint, "A job stays failed if its task passes only after max_attempts failures."))
	}
}

func (p *printer) writeOutages(g *grid) {
	outages := slices.DeleteFunc(slices.Clone(p.Outages), func(o planner.Outage) bool { return o.Repo != g.Name })
	for _, o := range outages[:min(len(outages), maxListed)] {
		p.printf("%s. Run this again once the cause is gone.\n", p.paint(bold, Clean(o.Headline())))
		if i := slices.IndexFunc(g.Tasks, func(t *types.Task) bool { return t.ID == o.Evidence }); i >= 0 {
			p.writeEvidence(g, g.Tasks[i], nil)
		}
		p.printf("\n")
	}
	if len(outages) > maxListed {
		p.printf("There are %d more outages.\n\n", len(outages)-maxListed)
	}
}

func (p *printer) writeObstacles() {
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
		p.printf("%s %s.\n\n", p.paint(bold, joinFirst(tasks[cause])+" cannot run"), cause)
	}
	if len(causes) > maxListed {
		p.printf("There are %d more such causes.\n\n", len(causes)-maxListed)
	}
}

// joinFirst joins up to maxListed words, and counts the rest.
func joinFirst(words []string) string {
	if len(words) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(words[:maxListed], ", "), len(words)-maxListed)
	}
	return strings.Join(words, ", ")
}

func (p *printer) writeVerdict() {
	var names []string
	for _, j := range p.failingJobs() {
		names = append(names, string(j.Name))
	}
	var excused []string
	for _, j := range p.HeadJobs {
		if strings.HasPrefix(j.Detail, planner.AllowedFailurePrefix) {
			excused = append(excused, string(j.Name))
		}
	}
	canceled := len(slices.DeleteFunc(slices.Clone(p.HeadJobs), func(j types.Job) bool { return j.Status != types.JobCanceled }))
	switch {
	case p.Interrupted:
		p.printf("%s\n", p.paint(yellow, "The run was interrupted. Run it again to carry on."))
	case p.headIsBroken():
		p.printf("%s\n", p.paint(red, "The head cannot be tested: its tasks file is broken."))
	case p.Verdict() == Unusable:
		p.printf("%s\n", p.paint(red, "The head has no job to run: it has no tasks, no job's trigger applies to it, or its tasks are head_only."))
	case p.Verdict() == Fails:
		p.printf("%s\n", p.paint(red, fmt.Sprintf("Not passing at the head: %s (%d of %s).", joinFirst(names), len(names), format.Count(len(p.HeadJobs), "job"))))
	case canceled == 0 && len(excused) > 0:
		p.printf("%s\n", p.paint(green, "Every job passes at the head, with allowed failures in "+joinFirst(excused)+"."))
	case canceled > 0:
		p.printf("%s\n", p.paint(green, fmt.Sprintf("No job fails at the head. %s with a head_only task did not run.", format.Count(canceled, "job"))))
	default:
		p.printf("%s\n", p.paint(green, "Every job passes at the head."))
	}
	if left := p.jobsOfOtherRefs(); len(left) > 0 && !p.Interrupted {
		p.printf("Not run, because of their triggers: %s. --only TASK runs a task whatever its trigger.\n", Clean(joinFirst(left)))
	}
}

// jobsOfOtherRefs names the jobs that the heads lack because they are for other branches, or only for pull requests.
func (p *printer) jobsOfOtherRefs() (names []string) {
	for _, r := range p.Repos {
		for _, c := range r.Snapshot.Commits {
			if !c.Head || c.File == nil {
				continue
			}
			for _, j := range c.File.Jobs {
				if (j.Branches != nil || j.Targets != nil) && !j.Applies(c.OnMain, c.Branches...) {
					names = append(names, string(j.Name))
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
