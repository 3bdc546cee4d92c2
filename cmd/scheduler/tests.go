package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/format"
)

func testsCommand() *cobra.Command {
	var task string
	var limit int32
	r := newRemoteCommand(&cobra.Command{
		Use: "tests [NAME]", Short: "List the failing, flaky, slow and muted tests, or show one test's history", Args: wantArgs(0, 1, "at most one test's name"),
		Long:    "NAME is a test's name, with or without its package, file or class.",
		Example: "  scheduler tests\n  scheduler tests TestCheckout --task unit",
	}, func(ctx context.Context, r *remoteCommand, args []string) error {
		if limit < 1 {
			return errors.New("--limit must be at least 1")
		}
		if len(args) == 0 {
			found, err := r.ListTests(ctx, &pb.ListTestsRequest{Repo: r.repo, Task: task, Limit: limit})
			return r.show(found, err, func(t *table) { printTestLists(t, found) })
		}
		found, err := r.GetTest(ctx, &pb.GetTestRequest{Repo: r.repo, Task: task, Name: args[0]})
		return r.show(found, err, func(t *table) { printTest(t, found, int(limit)) })
	}).withRepo()
	r.cmd.Flags().StringVar(&task, "task", "", "only the tests of this `task`, with all its shards and variants")
	r.cmd.Flags().Int32Var(&limit, "limit", 20, "print at most `N` tests in each list, or N commits of a history")
	r.completeFlag("task", taskNames)
	return r.cmd
}

func printTestLists(t *table, found *pb.ListTestsResponse) {
	if found.Suites == 0 && len(found.Mutes) == 0 {
		t.row(`No such task has reported its tests. Give a task "reports" in the tasks file.`)
		return
	}
	where := taskLabels(slices.Concat(found.Failing, found.Flaky, found.Slow))
	printList(t, found.Failing, "No test is known to fail on the main branch.", "FAILING|TASK|SINCE|LAST FAILURE", func(test *pb.Test) []string {
		return []string{markedName(test), where(test.Repo, test.Task), shortCommit(test.FailingSince), test.LastFailureTaskId}
	})
	printOmitted(t, int(found.TotalFailing)-len(found.Failing), "test")
	t.row()
	printList(t, found.Flaky, "No test is flaky.", "FLAKY|TASK|FLAKE RATE|COST", func(test *pb.Test) []string {
		return []string{markedName(test), where(test.Repo, test.Task), format.FlakeRate(test), format.TestSeconds(test.FlakeCostSeconds)}
	})
	printOmitted(t, int(found.TotalFlaky)-len(found.Flaky), "test")
	t.row()
	printList(t, found.Slow, "The reports give no durations.", "SLOW|TASK|TAKES|RUNS|COST", func(test *pb.Test) []string {
		return []string{markedName(test), where(test.Repo, test.Task), format.TestSeconds(test.MeanSeconds), strconv.Itoa(int(test.Runs)), format.TestSeconds(test.RunCostSeconds)}
	})
	t.row()
	printMutes(t, found.Mutes)
}

// taskLabels returns a function that names a task in a list. It adds the repository if the items have several.
func taskLabels[T interface{ GetRepo() string }](items []T) func(repo, task string) string {
	if !slices.ContainsFunc(items, func(item T) bool { return item.GetRepo() != items[0].GetRepo() }) {
		return func(_, task string) string { return task }
	}
	return func(repo, task string) string { return task + " of " + strings.TrimSuffix(path.Base(repo), ".git") }
}

func markedName(test *pb.Test) string {
	if test.Mute != nil {
		return test.Name + " (muted)"
	}
	return test.Name
}

func printOmitted(t *table, count int, noun string) {
	if count > 0 {
		t.line("... and %s", format.Count(count, "more "+noun))
	}
}

func describeOutcome(outcome string) string {
	return strings.ReplaceAll(cmp.Or(outcome, "unknown"), "_", " ")
}

func printTest(t *table, found *pb.GetTestResponse, limit int) {
	heading := "MATCHING TEST|TASK|ON MAIN|FLAKE RATE"
	if found.Test != nil {
		printTestHistory(t, found, limit)
		heading = "OTHER " + heading
	}
	if len(found.Others) == 0 {
		return
	}
	if found.Test != nil {
		t.row()
	}
	where := taskLabels(slices.DeleteFunc(append(slices.Clone(found.Others), found.Test), func(test *pb.Test) bool { return test == nil }))
	printList(t, found.Others, "", heading, func(test *pb.Test) []string {
		return []string{markedName(test), where(test.Repo, test.Task), describeOutcome(test.Outcome), format.FlakeRate(test)}
	})
	printOmitted(t, int(found.TotalOthers)-len(found.Others), "test")
	if found.Test == nil {
		t.row()
		t.row("For a history, give a test's full name, and --task or --repo if several have it.")
	}
}

func printTestHistory(t *table, found *pb.GetTestResponse, limit int) {
	test := found.Test
	t.row("test", test.Name)
	t.row("task", test.Task)
	if test.FailingSince != "" {
		t.row("on main", describeOutcome(test.Outcome)+", since "+shortCommit(test.FailingSince))
	} else {
		t.row("on main", describeOutcome(test.Outcome))
	}
	t.row("flake rate", format.FlakeRate(test))
	t.row("takes", format.TestSeconds(test.MeanSeconds))
	firstSeen := shortCommit(test.FirstSeenCommit) + ", " + ago(test.FirstSeen)
	if found.Truncated {
		firstSeen += " (the history does not reach further back)"
	}
	t.row("first seen", firstSeen)
	t.row("last seen", shortCommit(test.LastSeenCommit)+", "+ago(test.LastSeen))
	if m := test.Mute; m != nil {
		t.row("muted", fmt.Sprintf("by %s, ends %s: %s", m.AddedBy, format.MuteExpiry(m), m.Reason))
	}
	if test.LastFailureTaskId != "" {
		t.row("last failure", test.LastFailureTaskId)
		printMessage(t, found.LastFailureMessage)
	}
	t.row()
	shown := found.Commits[:min(len(found.Commits), limit)]
	printList(t, shown, "", "COMMIT|RESULT|RUNS|SUBJECT", func(c *pb.TestCommit) []string {
		return []string{shortCommit(c.Commit.Id), describeOutcome(c.Outcome), strings.Join(mapToStrings(c.Runs, format.TestRun), ", "), c.Commit.Subject}
	})
	printOmitted(t, len(found.Commits)-len(shown), "commit")
}

// printMessage marks each line of a test's message, so that none of them can pass for the command's own output.
func printMessage(t *table, message string) {
	for line := range strings.Lines(message) {
		t.row("  | " + strings.TrimRight(line, "\n"))
	}
}

// printTestFailures prints what failed in an attempt.
func printTestFailures(t *table, found *pb.ListTestFailuresResponse) {
	printEach := func(label string, failures []*pb.TestFailure) {
		for _, f := range failures {
			t.row()
			if f.Muted {
				t.line("%s (muted): %s", label, f.Name)
			} else {
				t.line("%s: %s", label, f.Name)
			}
			printMessage(t, f.Message)
		}
	}
	printEach("failed", found.GetFailed())
	printEach("error", found.GetErrors())
	printEach("passed on a repeat", found.GetFlaky())
	printOmitted(t, int(found.GetOmitted()), "test")
}
