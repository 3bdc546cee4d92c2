package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/workers/container"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

// serviceFlags are the flags of the commands that configure a service, such as run and serve.
// A flag that is given overrides the configuration file.
type serviceFlags struct {
	// set tells which flags were given.
	set                                    *pflag.FlagSet
	config, repo, tasks, commitRange, data string
	commits, slots                         int
	dimensions, passEnv                    []string
	containers                             containersFlag
	json                                   bool
}

func addServiceFlags(set *pflag.FlagSet) *serviceFlags {
	f := &serviceFlags{set: set}
	set.SortFlags = false
	f.addLocationFlags()
	set.StringVar(&f.tasks, "tasks", "", "one tasks `file` for every commit, in place of the repository's own")
	set.IntVar(&f.commits, "commits", 0, "schedule the last `N` first-parent commits and what they merged (default: 4 days or 10 commits)")
	set.StringVar(&f.commitRange, "range", "", "schedule the commits `GOOD..BAD`")
	set.IntVar(&f.slots, "slots", 0, "run `N` tasks at once; 0 turns the worker off (default: as many as fit by their cpu requests; a task without one runs alone)")
	set.StringArrayVar(&f.passEnv, "pass-env", nil, "pass the variable `NAME` on to tasks; may end in * and be repeated")
	set.StringArrayVar(&f.dimensions, "dimension", nil, "give the worker a dimension `key:value`; may be repeated")
	f.containers.addTo(set)
	return f
}

// addLocationFlags adds the flags that locate a service's data folder and store.
func (f *serviceFlags) addLocationFlags() {
	f.set.StringVar(&f.repo, "repo", ".", "`path` or URL of the git repository, which is only read")
	f.set.StringVar(&f.data, "data", "", "`folder` for results, mirrors, files and logs (default: in the user's cache folder)")
	f.set.StringVar(&f.config, "config", "", "the service's configuration `file`")
}

// options reads the configuration file, if there is one, and applies the flags to it.
func (f *serviceFlags) options() (service.Options, error) {
	o := service.Options{Config: config.Default(), Data: f.data}
	var err error
	if f.config != "" {
		o.Config, err = config.Read(f.config)
		if err != nil {
			return o, err
		}
		o.ConfigFile, err = filepath.Abs(f.config)
		if err != nil {
			return o, err
		}
	}
	if f.set.Changed("repo") {
		chosen := config.Repo{URL: f.repo}
		if i := slices.IndexFunc(o.Repos, func(r config.Repo) bool { return r.URL == f.repo }); i >= 0 {
			chosen.Identity = o.Repos[i].Identity
		}
		o.Repos = []config.Repo{chosen}
		// The default data folder is then named after the repository rather than after the configuration file.
		o.ConfigFile = ""
	}
	if err := errors.Join(f.applyWindow(o.Config), f.applyWorker(o.Config)); err != nil {
		return o, err
	}
	if !f.set.Changed("tasks") {
		return o, nil
	}
	o.Tasks, err = repowatch.ReadTasksFile(f.tasks, o.Pools[0].Name)
	if err != nil {
		return o, err
	}
	return o, o.Tasks.Err
}

// applyWindow applies --commits and --range, which choose the commits to schedule.
func (f *serviceFlags) applyWindow(c *config.Config) error {
	good, bad, _ := strings.Cut(f.commitRange, "..")
	hasCommits, hasRange := f.set.Changed("commits"), f.set.Changed("range")
	switch {
	case hasCommits && hasRange:
		return errors.New("give --commits or --range, not both")
	case hasCommits && f.commits < 1:
		return errors.New("--commits must be at least 1")
	case hasCommits:
		c.Window = repowatch.Window{Commits: f.commits}
	case hasRange && !isRange(f.commitRange):
		return fmt.Errorf("--range must read GOOD..BAD, such as v1.2..HEAD, not %q", f.commitRange)
	case hasRange && len(c.Repos) > 1:
		return errors.New("--range needs one repository; name it with --repo")
	case hasRange && bad == "":
		c.Window = repowatch.Window{Range: &repowatch.Range{Good: good, Bad: "HEAD"}}
	case hasRange:
		c.Window = repowatch.Window{Range: &repowatch.Range{Good: good, Bad: bad}}
	}
	return nil
}

// isRange reports whether a text reads GOOD..BAD, where BAD may be left out.
func isRange(text string) bool {
	good, bad, found := strings.Cut(text, "..")
	return found && good != "" && !strings.HasPrefix(bad, ".")
}

// applyWorker applies the flags of the embedded worker. A dimension "pool:NAME" adds that pool if the configuration
// lacks it.
func (f *serviceFlags) applyWorker(c *config.Config) error {
	if f.set.Changed("slots") {
		if f.slots < 0 || f.slots > worker.MaxSlots {
			return fmt.Errorf("--slots must be from 0 to %d", worker.MaxSlots)
		}
		c.Worker.Slots = &f.slots
	}
	c.Worker.Containers = cmp.Or(container.Program(f.containers), c.Worker.Containers)
	for _, text := range f.dimensions {
		d := types.Dimension(text)
		if err := spec.CheckMachineDimension(d); err != nil {
			return fmt.Errorf("--dimension: %w", err)
		}
		if d.Key() != "pool" {
			c.Worker.Dimensions = append(c.Worker.Dimensions, d)
			continue
		}
		pool := types.Pool(d.Value())
		if !slices.ContainsFunc(c.Pools, func(p config.Pool) bool { return p.Name == pool }) {
			c.Pools = append(c.Pools, config.NewPool(pool))
		}
	}
	for _, name := range f.passEnv {
		if strings.Contains(name, "=") {
			return errors.New("--pass-env takes a variable's name alone; its value comes from the environment")
		}
	}
	for i := range c.Pools {
		c.Pools[i].PassEnv = append(c.Pools[i].PassEnv, f.passEnv...)
	}
	return nil
}
