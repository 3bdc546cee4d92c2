package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/core/planner/bisect"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/progress"
	"github.com/scheduler/scheduler/internal/source/repowatch"
)

func bisectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bisect [flags] [GOOD..BAD] -- COMMAND...",
		Short: "Find the commit at which a command began to fail, to pass or to flake, or got slower",
		Long: `Bisect finds the commit at which COMMAND's behaviour changed, in either direction,
even if it fails only now and then. It repeats runs until it is sure. Without
GOOD..BAD or --commits it steps back from HEAD until the behaviour differs.
Exit code 125 means "this commit cannot be tested". Results are kept, so the
same call carries on after an interrupt.

With --measure it finds the commit at which a number stepped up or down. It then
makes one run at a time, and a run that fails says nothing.

The exit status is 0 if the change was found, 1 if nothing changed or the search
gave up, and 2 for a wrong call.`,
		Example: `  scheduler bisect -- go test -race ./cache
  scheduler bisect v1.4..HEAD --slots 4 -- ./flaky.sh
  scheduler bisect --image golang:1.26 -- go test ./cache
  scheduler bisect --measure '([0-9.]+) ns/op' -- go test -run '^$' -bench Parse
  scheduler bisect --overlay cache/new_test.go --report stdout --test TestEvict -- go test -json ./cache`,
	}
	flags := addServiceFlags(cmd.Flags())
	cmd.Flags().Lookup("tasks").Hidden = true
	cmd.Flags().Lookup("commits").Usage = "search the last `N` first-parent commits and what they merged (default: step back as far as needed)"
	cmd.Flags().Lookup("range").Usage = "search the commits `GOOD..BAD`, as the argument does"
	runFlags := addRunFlags(cmd.Flags())
	settings := bisect.Settings{Task: service.BisectTask, Model: bisect.FailureRates{}}
	cmd.Flags().StringVar(&settings.Test, "test", "", "follow the one test of --report that has this `name`")
	measure := cmd.Flags().String("measure", "", "follow a number: time, memory, or the first group of a `REGEX` in COMMAND's output")
	minChange := cmd.Flags().String("min-change", spec.FormatShare(spec.DefaultMinChange), "the smallest change of the number that matters, as a `percentage`")
	cmd.Flags().Float64Var(&settings.Confidence, "confidence", bisect.DefaultConfidence, "stop once an answer has this `probability`")
	cmd.Flags().IntVar(&settings.MaxRuns, "max-runs", bisect.DefaultMaxRuns, "give up after `N` runs, earlier ones included, and list the best candidates")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print the result as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		argv, err := takeRange(cmd, args)
		if err != nil {
			return err
		}
		if err := cmp.Or(runFlags.check(argv), checkBisectFlags(cmd, runFlags, settings)); err != nil {
			return err
		}
		settings.Measure, err = parseMeasure(cmd, *measure, *minChange)
		if err != nil {
			return err
		}
		if m := settings.Measure; m != nil {
			settings.Model, runFlags.measures = bisect.Levels{Measure: *m, Confidence: settings.Confidence}, []spec.Measure{*m}
		}
		options, err := flags.options()
		if err != nil {
			return err
		}
		if len(options.Repos) > 1 {
			return errors.New("bisect needs one repository; name it with --repo")
		}
		printWarnings(options.Warnings)
		// The window is always a range, so that it stays the same while the user commits or switches branches.
		switch {
		case cmd.Flags().Changed("commits"):
			// The one commit more is the base, with which the oldest of the others is compared.
			options.Window = repowatch.Window{Range: &repowatch.Range{Bad: "HEAD"}, Commits: max(flags.commits, flags.commits+1)}
		case !cmd.Flags().Changed("range"):
			options.Window, settings.StepBack = repowatch.Window{Range: &repowatch.Range{Bad: "HEAD"}}, true
		}
		options.Goal, options.Bisect = service.Bisected, &settings
		ctx := signalContext(cmd.Context(), syscall.SIGHUP)
		if err := runFlags.apply(ctx, &options, service.BisectTask, argv); err != nil {
			return err
		}
		err = host(ctx, options, func(ctx context.Context, s *service.Service, summary *loop.Summary, console *progress.Console) error {
			return printBisection(ctx, s, summary, console, flags.json)
		})
		return cmp.Or(context.Cause(ctx), err)
	}
	return cmd
}

// takeRange moves an argument GOOD..BAD to the flag --range, and returns the command that follows it.
func takeRange(cmd *cobra.Command, args []string) (argv []string, _ error) {
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash < 0 || dash == len(args) || args[dash] == "":
		return nil, errors.New(`bisect needs a command after --, as in "scheduler bisect v1.2..HEAD -- make test"`)
	case dash > 1:
		return nil, fmt.Errorf("unexpected argument %q: give one range, as GOOD..BAD, and put -- before the command", args[1])
	case dash == 0:
		return args, nil
	case cmd.Flags().Changed("range") || cmd.Flags().Changed("commits"):
		return nil, errors.New("give only one of GOOD..BAD, --range and --commits")
	case !isRange(args[0]):
		return nil, fmt.Errorf("the range must read GOOD..BAD, such as v1.2..HEAD, not %q", args[0])
	}
	return args[1:], cmd.Flags().Set("range", args[0])
}

func checkBisectFlags(cmd *cobra.Command, run *runFlags, settings bisect.Settings) error {
	switch {
	case cmd.Flags().Changed("tasks"):
		return errors.New("bisect runs a command, and takes no --tasks")
	case !(settings.Confidence >= 0.5 && settings.Confidence < 1): // This form also refuses NaN.
		return fmt.Errorf("--confidence must be at least 0.5 and below 1, such as 0.99, not %v", settings.Confidence)
	case settings.MaxRuns < 1:
		return errors.New("--max-runs must be at least 1")
	case cmd.Flags().Changed("test") && (settings.Test == "" || len(run.reports) == 0):
		return errors.New("--test needs a test's name, and --report, which says how each test has ended")
	case run.rerun != "" && settings.Test == "":
		return errors.New("--rerun needs --test, which says which test to run")
	}
	return nil
}

// parseMeasure returns the number that the flags ask to follow, or nil.
func parseMeasure(cmd *cobra.Command, from, minChange string) (_ *spec.Measure, err error) {
	switch changed := cmd.Flags().Changed; {
	case !changed("measure") && changed("min-change"):
		return nil, errors.New("--min-change needs --measure, which says which number to follow")
	case !changed("measure"):
		return nil, nil
	case changed("test"):
		return nil, errors.New("give only one of --measure and --test")
	}
	m := &spec.Measure{Name: "number"}
	m.From, err = spec.ParseMeasureSource(from)
	if err != nil {
		return nil, fmt.Errorf("--measure %w", err)
	}
	m.MinChange, err = spec.ParseMinChange(minChange)
	if err != nil {
		return nil, fmt.Errorf("--min-change %w", err)
	}
	return m, nil
}

// printBisection prints how a bisection has ended, and returns its exit status.
func printBisection(ctx context.Context, s *service.Service, summary *loop.Summary, console *progress.Console, asJSON bool) error {
	bisection, err := s.Bisection(ctx, summary)
	if err != nil {
		return err
	}
	if err := bisection.Err(); err != nil {
		return err
	}
	if bisection.Outcome != bisect.Searching && console.Finished() == 0 && bisection.Runs > 0 {
		console.Say("Nothing new to run: these results are from earlier. --fresh runs anew.")
	}
	console.Close()
	if asJSON {
		err = printJSON(os.Stdout, bisection.Document())
	} else {
		console.Say("")
		err = bisection.WriteText(os.Stdout, styleOf(os.Stdout))
	}
	if err == nil && bisection.Outcome != bisect.Found {
		return exitFailure
	}
	return err
}
