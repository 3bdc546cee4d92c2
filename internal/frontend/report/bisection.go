package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/core/testresult"
	"github.com/scheduler/scheduler/internal/frontend/format"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/types"
)

// Bisection is everything that is known when "scheduler bisect" ends.
type Bisection struct {
	*bisect.State
	Settings bisect.Settings
	// Descriptions has the commits of the answer, and the candidates.
	Descriptions map[types.CommitID]repo.Description
	// Obstacle says why the command cannot run at all, if it cannot.
	Obstacle string
	// Shallow is true if the repository is a shallow clone.
	Shallow bool
	// LogPath returns the path of an attempt's log file.
	LogPath func(*types.Task) string
}

// BisectionDocument is the output of "bisect --json". Scripts rely on its fields, so fields may be added but never changed.
type BisectionDocument struct {
	Found bool `json:"found"`
	// Change is "rose" or "fell", and Commits is not empty, only if Found is true.
	Change     string           `json:"change"`
	Commits    []types.CommitID `json:"commits"`
	Confidence float64          `json:"confidence"`
	Runs       int              `json:"runs"`
	Before     float64          `json:"before"`
	After      float64          `json:"after"`

	Outcome    bisect.Outcome     `json:"outcome"`
	Candidates []bisect.Candidate `json:"candidates"`
	Test       types.TestName     `json:"test,omitempty"`
	// Odd is a commit that behaves unlike both ends, if the outcome is "undone".
	Odd types.CommitID `json:"odd,omitempty"`
	// Untestable counts the commits that the answer leaves out.
	Untestable int `json:"untestable"`
}

// Document returns the outcome for programs to read.
func (b *Bisection) Document() BisectionDocument {
	d := BisectionDocument{
		Found: b.Outcome == bisect.Found, Commits: []types.CommitID{}, Confidence: b.Confidence, Runs: b.Runs,
		Before: b.Before.Value, After: b.After.Value, Outcome: b.Outcome, Candidates: notNil(b.Candidates),
		Odd: b.Odd, Untestable: b.Untestable,
	}
	if len(b.Tests) > 0 {
		d.Test = b.Tests[0]
	}
	switch {
	case b.Outcome == bisect.Outage || b.Outcome == bisect.Undone:
		// The weights rest on results that say nothing about their commits, or on there being only one change.
		d.Confidence, d.Candidates = 0, []bisect.Candidate{}
	case d.Found && b.Rose:
		d.Change, d.Commits = "rose", b.Commits
	case d.Found:
		d.Change, d.Commits = "fell", b.Commits
	}
	return d
}

// Err returns an error if the question was wrong, so that there is nothing to report.
func (b *Bisection) Err() error {
	switch {
	case b.Outcome == bisect.SeveralTests:
		listed := b.Tests[:min(len(b.Tests), maxListed)]
		return fmt.Errorf("--test %q selects %d tests; give one full name, such as one of %q", b.Settings.Test, len(b.Tests), listed)
	case b.Outcome == bisect.NoSuchCommand:
		return fmt.Errorf("the command was not found in any of %s (exit code 127); --overlay lays a new script over old commits; see the log %s",
			format.Count(b.Runs, "run"), b.LogPath(b.LastFailure))
	case b.Outcome == bisect.NoSuchTest:
		return fmt.Errorf("--test %q selects no test in the reports of %s", b.Settings.Test, format.Count(b.Runs, "run"))
	case b.Outcome == bisect.Untestable && b.After.Runs == 0 && b.missingNumber() != "":
		return fmt.Errorf("--measure finds no numbers to compare: %s; see the log %s", Clean(b.missingNumber()), b.LogPath(b.LastWithoutResult))
	case b.Outcome == bisect.Untestable && b.Obstacle != "":
		return fmt.Errorf("the command cannot run: %s", b.Obstacle)
	case b.Outcome == bisect.Untestable && b.Settings.Test != "" && len(b.Tests) == 0 && b.LastWithoutResult != nil:
		last := b.LastWithoutResult
		return fmt.Errorf("--test %q selects no test, because no run gave a report; check --report, and the log %s", b.Settings.Test, b.LogPath(last))
	}
	return nil
}

// WriteText writes the outcome for people.
func (b *Bisection) WriteText(w io.Writer, style Style) error {
	var text strings.Builder
	say := func(layout string, args ...any) { fmt.Fprintf(&text, layout+"\n", args...) }
	headline := func(layout string, args ...any) { say("%s", style.paint(bold, fmt.Sprintf(layout, args...))) }
	effort := fmt.Sprintf("%s sure after %s", Percent(b.Confidence), format.Count(b.Runs, "run"))
	switch b.Outcome {
	case bisect.Found:
		if len(b.Commits) == 1 {
			headline("The change is at %s (%s)", b.Commits[0].Short(), effort)
			b.writeCommits(&text)
			say("%s", b.sentence("from this commit on", "before it"))
		} else {
			headline("The change is at one of %d commits, which no run can tell apart (%s)", len(b.Commits), effort)
			b.writeCommits(&text)
			say("%s", b.sentence("after these commits", "before them"))
		}
		b.writeFailure(&text)
	case bisect.Earlier:
		headline("The change is at or before %s, where the search begins (%s)", b.Commits[len(b.Commits)-1].Short(), effort)
		say("%s", b.sentence("from there on", "on older branches"))
		say("To find it, give an older good commit, or none.")
	case bisect.Unchanged:
		headline("Nothing changed (%s)", effort)
		say("%s", b.steadySentence())
		if b.Tested+b.Untestable < len(b.Weights) {
			say("It ran at %d of the %d commits, so it may have missed a change that was soon undone.", b.Tested, len(b.Weights))
		}
		b.writeLimits(&text)
	case bisect.Undone:
		headline("A change was made and undone: both ends of the range behave alike, but %s does not", b.Odd.Short())
		say("To find the first change, search the range that ends at %[1]s. To find the second, search the one that begins there.", b.Odd.Short())
	case bisect.Outage:
		headline("The cause is not a commit: commits that passed earlier in this search only fail now")
		say("Look for a full disk, a service that is down or the like. Then start again with --fresh.")
		b.writeRun(&text, "The last failure", b.LastFailure)
	case bisect.Untestable:
		headline("Nothing can be compared: fewer than two commits can be tested")
		b.writeRun(&text, "The last run without a result", b.LastWithoutResult)
	case bisect.GaveUp:
		headline("Gave up after %s", format.Count(b.Runs, "run"))
		b.writeCandidates(&text)
		if b.Runs >= b.Settings.MaxRuns {
			say("To go on from here, repeat the command with a higher --max-runs.")
		}
	default:
		headline("Interrupted after %s", format.Count(b.Runs, "run"))
		b.writeCandidates(&text)
		say("To go on from here, repeat the command.")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (b *Bisection) subject() string {
	if len(b.Tests) > 0 {
		return Clean(testresult.ShortName(b.Tests[0]))
	}
	return "The command"
}

// sentence says how the subject behaves on either side of the change.
func (b *Bisection) sentence(after, before string) string {
	if m := b.Settings.Measure; m != nil && b.Outcome == bisect.Earlier {
		return fmt.Sprintf("%s %s (the medians %s, and %s).", nounFor(m.From), spec.DescribeStep(m.From, b.Before.Value, b.After.Value), before, after)
	}
	if m := b.Settings.Measure; m != nil {
		return fmt.Sprintf("%s %s (the medians of %s of runs, just before and after the change).",
			nounFor(m.From), spec.DescribeStep(m.From, b.Before.Value, b.After.Value), format.Count(b.After.Runs, "pair"))
	}
	return fmt.Sprintf("%s %s %s (%d of %s); %s, %d of %s failed.", b.subject(), failing(b.After), after,
		b.After.Failures, format.Count(b.After.Runs, "run"), before, b.Before.Failures, format.Count(b.Before.Runs, "run"))
}

// steadySentence says how the subject behaves if nothing changed.
func (b *Bisection) steadySentence() string {
	runs := format.Count(b.After.Runs, "run")
	if m := b.Settings.Measure; m != nil {
		return fmt.Sprintf("%s is about %s (the median of %s), and no one commit changes it by %s or more.",
			nounFor(m.From), spec.FormatNumber(m.From, b.After.Value), runs, spec.FormatShare(m.MinChange))
	}
	return fmt.Sprintf("%s %s throughout (%d of %s).", b.subject(), failing(b.After), b.After.Failures, runs)
}

func nounFor(from types.MeasureSource) string {
	switch from {
	case types.MeasureTime:
		return "The command's time"
	case types.MeasureMemory:
		return "The command's peak memory"
	}
	return "The number"
}

// missingNumber says why the last run without a result has given no number, if it was a success.
func (b *Bisection) missingNumber() string {
	if b.Settings.Measure == nil || b.LastWithoutResult == nil {
		return ""
	}
	return b.Settings.Measure.In(b.LastWithoutResult).Warning
}

func failing(side bisect.Side) string {
	switch side.Failures {
	case 0:
		return "never fails"
	case side.Runs:
		return "fails every time"
	}
	return fmt.Sprintf("fails %.0f%% of the time", min(99, max(1, 100*side.Value)))
}

// Percent writes a probability. It rounds down, so that nothing looks certain.
func Percent(probability float64) string {
	// The small addition keeps a number such as 0.29, which a float holds as a little less, from losing a digit.
	return fmt.Sprintf("%.1f%%", min(99.9, math.Floor(probability*1000+1e-9)/10))
}

func (b *Bisection) writeCommits(text *strings.Builder) {
	for i, id := range slices.Backward(b.Commits) {
		if len(b.Commits)-i > maxListed {
			fmt.Fprintf(text, "    and %d more\n", i+1)
			break
		}
		d := b.Descriptions[id]
		fmt.Fprintf(text, "    %s  %s\n              by %s <%s>\n", id.Short(), Clean(d.Subject), Clean(d.Author), Clean(d.Email))
	}
}

func (b *Bisection) writeCandidates(text *strings.Builder) {
	text.WriteString("The best candidates, with their weights:\n")
	for _, c := range b.Candidates {
		d := b.Descriptions[c.Commit]
		fmt.Fprintf(text, "    %5s  %s  %s (%s)\n", Percent(c.Weight), c.Commit.Short(), Clean(d.Subject), Clean(d.Author))
	}
	fmt.Fprintf(text, "    %5s  nothing changed\n", Percent(b.Unchanged))
}

// writeFailure says where to read about the failure, and warns if that is only the lack of a script.
func (b *Bisection) writeFailure(text *strings.Builder) {
	if b.LastFailure == nil {
		return
	}
	fmt.Fprintf(text, "The log of the last failure is %s\n", Clean(b.LogPath(b.LastFailure)))
	if b.LastFailure.ExitCode == bisect.ExitNotFound {
		text.WriteString("Its exit code, 127, usually means that a program was not found. --overlay lays a new script over old commits.\n")
	}
}

// writeLimits says what an answer of "nothing changed" leaves out, and shows a failure that is the same everywhere.
func (b *Bisection) writeLimits(text *strings.Builder) {
	if b.Untestable > 0 {
		fmt.Fprintf(text, "That leaves out %s that cannot be tested. --overlay lays a new test over old commits.\n", format.Count(b.Untestable, "commit"))
	}
	if b.Shallow && b.Settings.StepBack {
		text.WriteString("This is a shallow clone. To look further back, use \"git fetch --unshallow\".\n")
	}
	if b.After.Failures == b.After.Runs {
		b.writeRun(text, "The last failure", b.LastFailure)
	}
}

// writeRun shows how an attempt ended, and the end of its log. The attempt may be nil.
func (b *Bisection) writeRun(text *strings.Builder, title string, t *types.Task) {
	if t == nil {
		return
	}
	fmt.Fprintf(text, "%s: %s\n", title, Style{}.Line(t))
	path := b.LogPath(t)
	if lines := logTail(path); len(lines) > 0 {
		fmt.Fprintf(text, "    The end of its log, %s:\n    > %s\n", Clean(path), strings.Join(lines, "\n    > "))
	}
}
