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

	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/config"
	"github.com/scheduler/scheduler/internal/progress"
	"github.com/scheduler/scheduler/internal/service"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Watch repositories and test their commits until stopped",
		Long: `Serve watches every branch, tests new commits, searches for culprits, and spends
idle time on backfill. Its pages, its API, its workers, /healthz, /readyz and /metrics
share one address. Any but a loopback one needs a token ("scheduler token create")
or OIDC.

On HUP it reads its configuration again, and keeps the old if the new is wrong.
On TERM it ends the tasks on its own worker, which the next start runs again.
Tasks on remote workers, Kubernetes and Swarming go on, and the next start takes them up.`,
		Args: cobra.NoArgs,
	}
	flags := addServiceFlags(cmd.Flags())
	listen := cmd.Flags().String("listen", "127.0.0.1:8080", "the `address` to serve HTTP on")
	dryRun := cmd.Flags().Bool("dry-run", false, "log what would be triggered; trigger and store nothing")
	cmd.Flags().BoolVar(&flags.json, "json", false, "log as JSON, one object a line")
	var certificate config.TLS
	cmd.Flags().StringVar(&certificate.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	cmd.Flags().StringVar(&certificate.KeyFile, "tls-key", "", "the certificate's key `file`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if (certificate.CertFile == "") != (certificate.KeyFile == "") {
			return errors.New("give --tls-cert and --tls-key together")
		} else if *listen == "" {
			return errors.New("--listen needs an address, such as 127.0.0.1:8080")
		}
		log := newLog(flags.json)
		observer := progress.NewLog(log)
		return serve(untilSignal(cmd.Context()), observer, func() (service.Options, error) {
			o, err := flags.options()
			if o.Listen, o.DryRun, o.Log, o.Observer = *listen, *dryRun, log, observer; err == nil {
				o.TLS = cmp.Or(certificate, o.TLS)
			}
			return o, err
		})
	}
	return cmd
}

func serve(ctx context.Context, observer *progress.Log, readOptions func() (service.Options, error)) (err error) {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	options, err := readOptions()
	if err != nil {
		return err
	}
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
	s.Log.Info("serving", "url", s.Address(), "data", s.Dir.Root(), "memory_limits", s.MemoryLimits(), "dry_run", options.DryRun)
	defer context.AfterFunc(ctx, func() { s.Log.Info("stopping") })()
	reloading, stop := context.WithCancel(ctx)
	var reloader sync.WaitGroup
	defer reloader.Wait()
	defer stop()
	reloader.Go(func() { reloadOn(reloading, hangUps, s, readOptions) })
	if _, err := s.Run(ctx); ctx.Err() == nil {
		return err
	} else if err != nil {
		// What a failing store has missed, the next start asks the executors for.
		s.Log.Error("the store failed during the stop; the next start carries on from what it holds", "error", err)
	}
	s.Log.Info("stopped")
	return nil
}

func reloadOn(ctx context.Context, signals <-chan os.Signal, s *service.Service, readOptions func() (service.Options, error)) {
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

// withUnits writes a duration as "1.5s", and not as a number of nanoseconds.
func withUnits(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Value.Kind() == slog.KindDuration {
		return slog.String(attribute.Key, attribute.Value.Duration().String())
	}
	return attribute
}
