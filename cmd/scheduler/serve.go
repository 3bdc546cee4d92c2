package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/frontend/progress"
	"github.com/scheduler/scheduler/internal/storage/lease"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Watch repositories and test their commits until stopped",
		Long: `Serve watches every branch, tests new commits, searches for culprits, and spends
idle time on backfill. Its pages, its API, its workers, /healthz, /readyz and /metrics
share one address. An address that is not loopback needs a token
("scheduler token create") or OIDC.

On HUP it reads its configuration again, and keeps the old one if the new is invalid.
On TERM it ends the tasks on its own worker, which the next start runs again.
Tasks on remote workers, Kubernetes and Swarming go on, and the next start takes them up.

With PostgreSQL or Firestore, several instances may run: one leads, and the others
stand by.`,
		Args: cobra.NoArgs,
	}
	flags := addServeFlags(cmd.Flags())
	dryRun := cmd.Flags().Bool("dry-run", false, "log what would be triggered; trigger and store nothing")
	cmd.Flags().BoolVar(&flags.json, "json", false, "log as JSON, one object a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log := newLog(flags.json)
		observer := progress.NewLog(log)
		return serve(signalContext(cmd.Context()), observer, func() (service.Options, error) {
			o, err := flags.options()
			if err != nil {
				return o, err
			}
			for _, warning := range o.Warnings {
				log.Warn("the configuration may not say what was meant", "cause", warning.String())
			}
			o.DryRun, o.Log, o.Observer = *dryRun, log, observer
			return o, nil
		})
	}
	return cmd
}

// serve runs a service until ctx ends. A service that has lost its lease cannot be used again, so serve then closes it
// and opens a new one, which stands by.
func serve(ctx context.Context, observer *progress.Log, readOptions func() (service.Options, error)) error {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	options, err := readOptions()
	if err != nil {
		return err
	}
	s, err := service.Open(ctx, options)
	for err == nil {
		observer.LogLocation = s.LogLocation
		err = serveOnce(ctx, s, func(ctx context.Context) { reloadOnSignal(ctx, hangUps, s, readOptions) })
		if !errors.Is(err, lease.ErrLost) {
			return cmp.Or(err, s.Close())
		}
		s.Log.Warn("another instance has taken the lease; this one ends its own worker's tasks, and stands by")
		// These options include any reload, and the port that was chosen.
		options = s.Options()
		if err := s.Close(); err != nil {
			return err
		}
		// The outage that cost this instance its lease may not be over, so opening is retried.
		err = retry.Policy{First: time.Second, Max: lease.Life}.Do(ctx, func() (err error) {
			s, err = service.Open(ctx, options)
			return err
		}, func(err error, wait time.Duration) {
			options.Log.Warn("cannot stand by yet", "error", err, "retry_in", wait)
		})
		if err != nil && ctx.Err() != nil {
			return nil
		}
	}
	return err
}

// serveOnce runs one service until ctx ends, the lease is lost or the service fails. Meanwhile it runs reload in a
// goroutine.
func serveOnce(ctx context.Context, s *service.Service, reload func(context.Context)) error {
	if s.Options().Window.Range != nil {
		// Fail at once on a wrong --range. Unlike a git host that is down, it will not start to work later.
		if err := s.CheckRepos(ctx); err != nil {
			return err
		}
	}
	s.Log.Info("serving", "url", s.Address(), "data", s.Dir.Root(), "memory_limits", s.MemoryLimits(), "dry_run", s.Options().DryRun)
	defer context.AfterFunc(ctx, func() { s.Log.Info("stopping") })()
	reloading, stop := context.WithCancel(ctx)
	var reloader sync.WaitGroup
	defer reloader.Wait()
	defer stop()
	reloader.Go(func() { reload(reloading) })
	_, err := s.Run(ctx)
	if ctx.Err() == nil {
		return err
	}
	if err != nil {
		// This is not a reason to exit with an error: the next start asks the executors for the results that were not
		// stored.
		s.Log.Error("the store failed during the stop; the next start carries on from what it holds", "error", err)
	}
	s.Log.Info("stopped")
	return nil
}

func reloadOnSignal(ctx context.Context, signals <-chan os.Signal, s *service.Service, readOptions func() (service.Options, error)) {
	for {
		select {
		case <-signals:
		case <-ctx.Done():
			return
		}
		options, err := readOptions()
		if err == nil {
			err = s.Reload(ctx, options)
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Error("the new configuration is refused; the old one stays", "error", err)
		}
	}
}

func newLog(json bool) *slog.Logger {
	if json {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withUnits}))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, nil))
}

// withUnits writes a duration as "1.5s" rather than as a number of nanoseconds.
func withUnits(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Value.Kind() == slog.KindDuration {
		return slog.String(attribute.Key, attribute.Value.Duration().String())
	}
	return attribute
}
