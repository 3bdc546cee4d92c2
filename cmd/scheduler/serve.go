package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/progress"
	"github.com/scheduler/scheduler/internal/service"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Watch repositories and test their commits until stopped",
		Long: `Serve watches every branch, tests new commits, searches for culprits, and spends
idle time on backfill. It logs to standard error, and answers /healthz, /readyz
and /metrics. On TERM it ends the tasks on its own worker, which the next start
runs again. Tasks on Swarming go on, and the next start takes them up.`,
		Args: cobra.NoArgs,
	}
	flags := addServiceFlags(cmd.Flags())
	listen := cmd.Flags().String("listen", "127.0.0.1:8080", "the `address` to serve HTTP on")
	dryRun := cmd.Flags().Bool("dry-run", false, "log what would be triggered; trigger and store nothing")
	cmd.Flags().BoolVar(&flags.json, "json", false, "log as JSON, one object a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := flags.options()
		if err != nil {
			return err
		}
		options.DryRun, options.Log = *dryRun, slog.New(slog.NewTextHandler(os.Stderr, nil))
		if flags.json {
			options.Log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withUnits}))
		}
		return serve(untilSignal(cmd.Context()), options, *listen)
	}
	return cmd
}

func serve(ctx context.Context, options service.Options, address string) (err error) {
	observer := progress.NewLog(options.Log)
	options.Observer = observer
	s, err := service.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.Close()) }()
	observer.LogPlace = s.LogPlace
	if options.Window.Range != nil {
		// A wrong range, unlike a host that is down, will not mend itself.
		if err := s.CheckRepos(ctx); err != nil {
			return err
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	server := &http.Server{Handler: s.Handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // it retries what it can, and ends with Close
	options.Log.Info("serving", "url", "http://"+listener.Addr().String(), "data", s.Dir.Root(), "dry_run", options.DryRun)
	defer context.AfterFunc(ctx, func() { options.Log.Info("stopping") })()
	// Only a stop ends it. What a failing store then misses, the next start asks the executors for.
	if _, err := s.Run(ctx); err != nil {
		options.Log.Error("the store failed during the stop; the next start carries on from what it holds", "error", err)
	}
	options.Log.Info("stopped")
	return nil
}

// withUnits writes a duration as "1.5s", and not as a number of nanoseconds.
func withUnits(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Value.Kind() == slog.KindDuration {
		return slog.String(attribute.Key, attribute.Value.Duration().String())
	}
	return attribute
}
