package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// runFlags are the flags that run and bisect have in common, and serve lacks.
type runFlags struct {
	set     *pflag.FlagSet
	fresh   bool
	timeout time.Duration
	reports []string
	rerun   string
	overlay []string
	image   string
	// measures has no flag here. It is for bisect to set.
	measures []spec.Measure
}

func addRunFlags(set *pflag.FlagSet) *runFlags {
	f := &runFlags{set: set}
	set.BoolVar(&f.fresh, "fresh", false, "ignore earlier results")
	set.DurationVar(&f.timeout, "timeout", 0, "the time limit of COMMAND (default: the pool's, which is 1h unless configured)")
	set.StringArrayVar(&f.reports, "report", nil, "read COMMAND's test reports from the files that match this `pattern`, or from stdout; may be repeated")
	set.StringVar(&f.rerun, "rerun", "", "a `script` that runs only the tests <(TESTS) or <(TESTS_REGEX), for retries and the search")
	set.StringArrayVar(&f.overlay, "overlay", nil, "lay this `path` of the working copy, a file or a folder, over every commit; may be repeated")
	set.StringVar(&f.image, "image", "", "run COMMAND, or each task that names no image, in a container of this `image`; uses podman or docker, whichever is installed")
	return f
}

// check returns an error if the flags do not suit each other, or the command, which may be empty.
func (f *runFlags) check(argv []string) error {
	switch {
	case f.set.Changed("timeout") && (len(argv) == 0 || f.timeout <= 0):
		return errors.New("--timeout needs a time above zero, and a command; a tasks file sets its own")
	case len(f.reports) > 0 && len(argv) == 0:
		return errors.New(`--report needs a command; a tasks file has the key "reports"`)
	case f.rerun != "" && len(f.reports) == 0:
		return errors.New("--rerun needs --report, which says which tests have failed")
	}
	if err := document.CheckImage(f.image); err != nil && f.set.Changed("image") {
		return fmt.Errorf("--image: %w", err)
	}
	return nil
}

// apply adds the flags to the options. The command, unless it is empty, becomes the only task, and gets the name.
func (f *runFlags) apply(ctx context.Context, options *service.Options, name types.TaskName, argv []string) (err error) {
	options.Fresh, options.Overlay = f.fresh, f.overlay
	if f.image != "" {
		if err := useImage(ctx, options.Config, f.image); err != nil {
			return err
		}
	}
	if len(argv) > 0 && f.set.Changed("containers") && options.Pools[0].Limits.Containers.Image == "" {
		return errors.New("--containers needs --image, which says in which image the command runs")
	}
	if len(argv) > 0 {
		command := service.Command{Name: name, Argv: argv, Timeout: f.timeout, Reports: f.reports, Rerun: f.rerun, Measures: f.measures}
		options.Tasks, err = service.CommandTasks(ctx, command, options.Config)
	}
	return err
}
