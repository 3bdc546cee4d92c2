package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/frontend/progress"
	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/types"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] [-- COMMAND...]",
		Short: "Test a repository's commits, name the culprits, and exit",
		Long: `Run tests the commits up to HEAD, and prints a grid of the results and each
commit that broke a task. The tasks are those of each commit's tasks.yaml, or
just COMMAND, for which exit code 125 means "this commit cannot be tested".
Results are kept, so a second run does only what is new. With --working-copy,
your uncommitted changes are tested as one more commit on top of HEAD.

The exit status is 0 if every job passes at the head, 1 if not, and 2 for a
wrong call, file or configuration, or no tasks at all.`,
		Example: `  scheduler run
  scheduler run --working-copy --only test
  scheduler run --commits 200 -- go test ./parser
  scheduler run --report stdout -- go test -json ./...
  scheduler run --range v1.4..HEAD --slots 4 -- sh -c 'make && make test'`,
	}
	flags := addServiceFlags(cmd.Flags())
	until := cmd.Flags().String("until", string(service.Blamed), "stop at this `goal`: covered (every commit is covered by a result), blamed (every culprit is found too) or done (every task has run at every commit)")
	workingCopy := cmd.Flags().Bool("working-copy", false, "test the files of the working copy as they are, with the untracked ones that git does not ignore")
	only := cmd.Flags().StringArray("only", nil, "run only this `task`, or these tasks of a matrix, with their dependencies; may be repeated")
	runFlags := addRunFlags(cmd.Flags())
	cmd.Flags().BoolVar(&flags.json, "json", false, "print the results as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		goals := []service.Goal{service.Covered, service.Blamed, service.Done}
		switch {
		case len(args) > 0 && cmd.ArgsLenAtDash() != 0:
			return fmt.Errorf("unexpected argument %q: put -- before a command, and name a repository with --repo", args[0])
		case len(args) == 0 && cmd.ArgsLenAtDash() == 0, len(args) > 0 && args[0] == "":
			return errors.New("no command follows --")
		case len(args) > 0 && cmd.Flags().Changed("tasks"):
			return errors.New("give --tasks or a command, not both")
		case len(args) > 0 && len(*only) > 0:
			return errors.New("--only chooses from a tasks file, so give it or a command, not both")
		case *workingCopy && cmd.Flags().Changed("range"):
			return errors.New("--working-copy tests on top of HEAD, so it cannot have --range; use --commits")
		case *workingCopy && cmd.Flags().Changed("overlay"):
			return errors.New("give --working-copy or --overlay, not both")
		case !slices.Contains(goals, service.Goal(*until)):
			return fmt.Errorf("--until must be covered, blamed or done, not %q", *until)
		}
		if err := runFlags.check(args); err != nil {
			return err
		}
		options, err := flags.options()
		if err != nil {
			return err
		}
		printWarnings(options.Warnings)
		options.Goal, options.WorkingCopy, options.Only = service.Goal(*until), *workingCopy, *only
		ctx := signalContext(cmd.Context(), syscall.SIGHUP)
		if err := runFlags.apply(ctx, &options, "command", args); err != nil {
			return err
		}
		err = host(ctx, options, func(reporting context.Context, s *service.Service, summary *loop.Summary, console *progress.Console) error {
			outcome, err := s.Outcome(reporting, summary)
			if err != nil {
				return err
			}
			outcome.Interrupted, outcome.WorkingCopy = ctx.Err() != nil, console.WorkingCopy
			if len(*only) > 0 {
				dropOtherTasks(outcome)
			}
			return printOutcome(outcome, console, flags.json)
		})
		return cmp.Or(context.Cause(ctx), err)
	}
	return cmd
}

// conclusion prints the results of a service that has stopped, and returns the exit status.
type conclusion func(context.Context, *service.Service, *loop.Summary, *progress.Console) error

// host runs a service until its goal is met or ctx ends, shows its progress, and then concludes.
func host(ctx context.Context, options service.Options, conclude conclusion) (err error) {
	console := progress.NewConsole(os.Stderr, func() report.Style { return styleOf(os.Stderr) }, isTerminal(os.Stderr))
	defer console.Close()
	options.Observer, options.Log = console, slog.New(slog.NewTextHandler(console, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	if options.Bisect != nil {
		options.OnBisection = console.Bisection
	}
	s, err := service.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	if err := narrow(ctx, s, options, console); err != nil {
		return err
	}
	if err := s.CheckRepos(ctx); err != nil {
		return err
	}
	for _, w := range s.Watchers() {
		if len(options.Overlay) == 0 && !options.WorkingCopy && w.HasUncommittedChanges(ctx) {
			console.Say(`warning: %s has uncommitted changes, which are not tested; "run --working-copy" tests them`, report.Clean(w.WorkTree))
		}
	}
	stopNotice := context.AfterFunc(ctx, func() { console.Say("Stopping the tasks on this machine. Interrupt again to leave at once.") })
	defer stopNotice()
	summary, err := s.Run(ctx)
	if err != nil {
		return err
	}
	// The results so far are printed even after an interrupt, so this context outlives ctx.
	reporting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return conclude(reporting, s, summary, console)
}

// narrow applies --working-copy and --only.
func narrow(ctx context.Context, s *service.Service, options service.Options, console *progress.Console) (err error) {
	if options.WorkingCopy {
		console.WorkingCopy, err = s.TestWorkingCopy(ctx)
		switch {
		case err != nil:
			return err
		case console.WorkingCopy == "":
			console.Say("The working copy has no uncommitted changes outside submodules, so HEAD is tested")
		default:
			console.Say("Testing the working copy as %s", console.WorkingCopy.Short())
		}
	}
	if len(options.Only) == 0 {
		return nil
	}
	return s.RunOnly(ctx, options.Only)
}

// dropOtherTasks removes the attempts that earlier runs have made at the tasks which --only leaves out.
func dropOtherTasks(outcome *report.Outcome) {
	for i, r := range outcome.Repos {
		outcome.Repos[i].Tasks = slices.DeleteFunc(r.Tasks, func(t *types.Task) bool {
			file, err := r.Snapshot.Files[t.Commit].Usable()
			return err != nil || file.Task(t.Name) == nil
		})
	}
}

// printOutcome prints the results of a run. The verdict becomes the exit status.
func printOutcome(outcome *report.Outcome, console *progress.Console, asJSON bool) (err error) {
	if !outcome.Interrupted && console.Finished() == 0 && outcome.HasTasks() {
		console.Say("Nothing new to run: these results are from earlier. --fresh runs anew.")
	}
	console.Close()
	if asJSON {
		err = printJSON(os.Stdout, outcome.Document())
	} else {
		console.Say("")
		err = outcome.WriteText(os.Stdout, styleOf(os.Stdout))
	}
	if err != nil {
		return err
	}
	switch outcome.Verdict() {
	case report.Fails:
		return exitFailure
	case report.Unusable:
		return exitError
	}
	return nil
}

// withoutTime drops the timestamp from log lines, which run shows among its progress lines.
func withoutTime(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attribute
}
