package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/frontend/report"
	"github.com/scheduler/scheduler/internal/tools/doctor"
)

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that all that a configuration needs works, and say what to fix",
		Long: `Doctor checks everything that "scheduler serve" would need with the same flags: repositories,
folders, the store, secrets, cgroups, each executor with its content store and its
subscription, and the trace endpoint. Run it as the service's user, with its
environment variables.

It runs no task, and the service may be running. It exits with 1 if a check fails.`,
		Args: cobra.NoArgs,
	}
	flags := addServeFlags(cmd.Flags())
	timeout := cmd.Flags().Duration("timeout", 20*time.Second, "how long a check may take")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o, err := flags.options()
		if err != nil {
			return err
		}
		if *timeout <= 0 {
			return errors.New("--timeout must be more than 0")
		}
		o.Log = newLog(flags.json)
		ctx := signalContext(cmd.Context())
		findings := doctor.Examine(ctx, o, *timeout)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if flags.json {
			err = printJSON(os.Stdout, map[string][]doctor.Finding{"checks": findings})
		} else {
			_, err = fmt.Print(describeFindings(findings))
		}
		if err == nil && slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Status == doctor.Failed }) {
			return exitFailure
		}
		return err
	}
	return cmd
}

func describeFindings(findings []doctor.Finding) string {
	const indent = "\n         "
	var text strings.Builder
	for _, f := range findings {
		found := strings.Join(mapToStrings(strings.Split(f.Found, "\n"), report.Clean), indent)
		fmt.Fprintf(&text, "%-8s %s: %s", f.Status, report.Clean(strings.TrimSpace(f.Check+" "+f.Subject)), found)
		if f.Advice != "" {
			text.WriteString(indent + "To mend it, " + report.Clean(f.Advice) + ".")
		}
		text.WriteString("\n")
	}
	return text.String()
}
