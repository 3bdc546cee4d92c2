package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/workers/agent"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

type workerFlags struct {
	serverFlags
	name, data, cache, namedCaches, minFree string
	pools, dimensions                       []string
	slots                                   int
	check, json, cgroups                    bool
}

func workerCommand() *cobra.Command {
	var f workerFlags
	cmd := &cobra.Command{
		Use: "worker", Short: "Run a service's tasks on this machine", Args: cobra.NoArgs,
		Long: `Worker joins a service, and runs the tasks that it is given, as this user and with no
sandbox. Unless the service is open on loopback, it needs a token from
"scheduler token create --role worker".

On TERM or INT it finishes its tasks, takes no more, and exits. A second signal
stops them, and hands them back to be run elsewhere.`,
		Example: "  scheduler worker --server https://ci.example.com --token-file token --pool phones --dimension device:pixel",
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.addTo(flags)
	flags.StringArrayVar(&f.pools, "pool", nil, "join this `pool`; may be repeated (default: the first that it may)")
	flags.StringArrayVar(&f.dimensions, "dimension", nil, "give it a dimension `key:value`, beside os, cpu, cores and id; may be repeated")
	flags.IntVar(&f.slots, "slots", 0, "run `N` tasks at once (default: by the tasks' cpu, else one)")
	flags.StringVar(&f.name, "name", "", "the machine's `name` (default: the host's, and a suffix)")
	flags.StringVar(&f.data, "data", "", "`folder` for tasks, caches and results (default: in the user's cache folder)")
	flags.StringVar(&f.cache, "cache-size", "10Gi", "keep inputs and outputs of up to this `size` between tasks")
	flags.StringVar(&f.namedCaches, "named-cache-size", "20Gi", "keep named caches of up to this `size` in all")
	flags.StringVar(&f.minFree, "min-free-disk", "1Gi", "take no tasks while less than this `size` is free")
	flags.BoolVar(&f.cgroups, "cgroups", true, "limit tasks' memory by cgroups where it may; with =false, by watching their processes")
	flags.BoolVar(&f.check, "check", false, "only find out whether the service would take its token, pools and dimensions")
	flags.BoolVar(&f.json, "json", false, "log as JSON, one object a line")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if flags.Changed("slots") && (f.slots < 1 || f.slots > worker.MaxSlots) {
			return fmt.Errorf("--slots must be from 1 to %d", worker.MaxSlots)
		}
		o, err := f.agentOptions()
		if err != nil {
			return err
		} else if !f.check {
			o.Memory = process.FindMemory(f.cgroups)
			return work(cmd.Context(), o)
		} else if err = agent.CheckHandshake(cmd.Context(), o); err == nil {
			_, err = fmt.Println("The service would take the worker's token, pools and dimensions.")
		}
		return err
	}
	return cmd
}

func (f *workerFlags) agentOptions() (o agent.Options, err error) {
	o = agent.Options{
		Name: types.MachineID(f.name), Pools: workerproto.Convert[types.Pool](f.pools), Slots: f.slots, Data: f.data, Check: checkProgram, Log: newLog(f.json),
	}
	for _, d := range workerproto.Convert[types.Dimension](f.dimensions) {
		if err := spec.CheckMachineDimension(d); err != nil {
			return o, fmt.Errorf("--dimension: %w", err)
		} else if d.Key() == "pool" {
			o.Pools = append(o.Pools, types.Pool(d.Value()))
		} else {
			o.Dimensions = append(o.Dimensions, d)
		}
	}
	if o.CacheBytes, err = parseSize("--cache-size", f.cache); err != nil {
		return o, err
	}
	if o.NamedCacheBytes, err = parseSize("--named-cache-size", f.namedCaches); err != nil {
		return o, err
	}
	if o.MinFreeBytes, err = parseSize("--min-free-disk", f.minFree); err != nil {
		return o, err
	}
	if o.Options, err = f.options(); err == nil && o.Data == "" {
		o.Data, err = datadir.Default("worker", o.Server+" "+f.name)
	}
	return o, err
}

func parseSize(flag, text string) (int64, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%s must be a size such as 500Mi or 10Gi, not %q", flag, text)
	}
	return int64(size), nil
}

func work(ctx context.Context, o agent.Options) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	self, selfErr := executable.Open()
	o.Program = self
	a, err := agent.Open(ctx, o)
	if err != nil {
		return err
	}
	ctx, handBack := context.WithCancel(ctx)
	defer handBack()
	go func() {
		<-signals
		o.Log.Info("draining: the worker exits once the service has the ends of its tasks; a second signal hands them back")
		a.Drain()
		<-signals
		o.Log.Info("handing the tasks back")
		handBack()
		signal.Stop(signals)
	}()
	restart, err := a.Run(ctx)
	if err := errors.Join(err, a.Close()); err != nil {
		return err
	} else if !restart {
		o.Log.Info("stopped")
		return nil
	} else if selfErr != nil {
		return selfErr
	}
	return self.Restart()
}

// checkProgram has another build shake hands, with this worker's arguments.
func checkProgram(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, append(os.Args[1:], "--check")...)
	cmd.Args[0], cmd.WaitDelay = os.Args[0], time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	return nil
}
