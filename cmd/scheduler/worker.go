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
	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/internal/workers/agent"
	"github.com/scheduler/scheduler/internal/workers/container"
	"github.com/scheduler/scheduler/internal/workers/executable"
	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/internal/workers/workerproto"
	"github.com/scheduler/scheduler/types"
)

type workerFlags struct {
	serverFlags
	name, data string
	// These are sizes as the user wrote them, such as "10Gi".
	cacheSize, namedCacheSize, minFreeDisk string
	pools, dimensions                      []string
	slots                                  int
	check, json, cgroups                   bool
	containers                             containersFlag
}

func addWorkerFlags(flags *pflag.FlagSet) *workerFlags {
	f := &workerFlags{}
	flags.SortFlags = false
	f.addTo(flags)
	flags.StringArrayVar(&f.pools, "pool", nil, "join this `pool`; may be repeated (default: the first pool that it is allowed to join)")
	flags.StringArrayVar(&f.dimensions, "dimension", nil, "give it a dimension `key:value`, beside os, cpu, cores and id; may be repeated")
	flags.IntVar(&f.slots, "slots", 0, "run `N` tasks at once (default: as many as fit by their cpu requests; a task without one runs alone)")
	f.containers.addTo(flags)
	flags.StringVar(&f.name, "name", "", "the machine's `name` (default: the host's, and a suffix)")
	flags.StringVar(&f.data, "data", "", "`folder` for tasks, caches and results (default: in the user's cache folder)")
	flags.StringVar(&f.cacheSize, "cache-size", "10Gi", "keep inputs and outputs of up to this `size` between tasks")
	flags.StringVar(&f.namedCacheSize, "named-cache-size", "20Gi", "keep named caches of up to this `size` in all")
	flags.StringVar(&f.minFreeDisk, "min-free-disk", "1Gi", "take no tasks while less than this `size` is free")
	flags.BoolVar(&f.cgroups, "cgroups", true, "enforce memory limits with cgroups where permitted; with =false, by polling the tasks' processes")
	flags.BoolVar(&f.check, "check", false, "only check that the service accepts the token, pools and dimensions")
	flags.BoolVar(&f.json, "json", false, "log as JSON, one object a line")
	return f
}

func workerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "worker", Short: "Run a service's tasks on this machine", Args: cobra.NoArgs,
		Long: `Worker joins a service, and runs the tasks that it is given. With --containers, a task
that has an image runs in a container. Any other runs as this user, with no sandbox.
Unless the service is open on loopback, the worker needs a token from
"scheduler token create --role worker".

On TERM or INT it finishes its tasks, takes no more, and exits. A second signal
stops them, and hands them back to be run elsewhere.`,
		Example: "  scheduler worker --server https://ci.example.com --token-file token --pool phones --dimension device:pixel",
	}
	f := addWorkerFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("slots") && (f.slots < 1 || f.slots > worker.MaxSlots) {
			return fmt.Errorf("--slots must be from 1 to %d", worker.MaxSlots)
		}
		o, err := f.agentOptions()
		if err != nil {
			return err
		}
		if !f.check {
			// The cgroups must be found before the container program runs, since that may leave a process behind.
			o.MemoryLimiter = process.FindMemory(f.cgroups)
		}
		if f.containers != "" {
			o.Containers, err = container.Open(cmd.Context(), container.Program(f.containers))
			if err != nil {
				return err
			}
		}
		if !f.check {
			return runWorker(cmd.Context(), o)
		}
		if err := agent.CheckHandshake(cmd.Context(), o); err != nil {
			return err
		}
		_, err = fmt.Println("The service would take the worker's token, pools and dimensions.")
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
		}
		if d.Key() == "pool" {
			o.Pools = append(o.Pools, types.Pool(d.Value()))
		} else {
			o.Dimensions = append(o.Dimensions, d)
		}
	}
	o.CacheBytes, err = parseSize("--cache-size", f.cacheSize)
	if err != nil {
		return o, err
	}
	o.NamedCacheBytes, err = parseSize("--named-cache-size", f.namedCacheSize)
	if err != nil {
		return o, err
	}
	o.MinFreeBytes, err = parseSize("--min-free-disk", f.minFreeDisk)
	if err != nil {
		return o, err
	}
	o.Options, err = f.options()
	if err == nil && o.Data == "" {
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

// runWorker runs a worker until it stops. The first signal drains it, and the second hands its tasks back. If the
// service has asked for a restart or an update, the program is started again in place of this process.
func runWorker(ctx context.Context, o agent.Options) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	// A worker that cannot open its own executable still runs tasks. It just cannot update or restart itself.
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
	}
	if !restart {
		o.Log.Info("stopped")
		return nil
	}
	if selfErr != nil {
		return selfErr
	}
	return self.Restart()
}

// checkProgram tests a downloaded update before it is installed. It runs that program with this worker's arguments and
// --check, which succeeds only if the service accepts its handshake.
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
