package capacity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/app/service"
	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/datadir"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxTasks bounds how many tasks are read, and so the memory that a replay needs.
	maxTasks = 2_000_000
	// pageSize is how many tasks one query reads.
	pageSize = 5000
)

// Load reads a period of a service's work, up to its newest task. The service may be running.
func Load(ctx context.Context, o service.Options, period time.Duration) (*Record, error) {
	folder, err := o.DataFolder(ctx)
	if err != nil {
		return nil, err
	}
	if !o.HasSharedStore() && !datadir.Is(folder) {
		return nil, fmt.Errorf("no service has used %s; give the --data, --config or --repo that it had", folder)
	}
	store, place, err := service.OpenStore(ctx, o)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	in := Input{Commits: map[types.Repo][]planner.Commit{}, Elastic: map[types.Pool]bool{}, Window: o.Window, Decay: o.Decay, Search: o.CulpritSearch}
	if err := in.readTasks(ctx, store, period); err != nil {
		return nil, fmt.Errorf("read %s: %w", place, err)
	}
	for _, p := range o.Pools {
		in.Elastic[p.Name] = p.Kubernetes != nil
	}
	for _, r := range o.Repos {
		if err := in.readCommits(ctx, o, r, folder); err != nil {
			return nil, err
		}
	}
	return newRecord(in)
}

// readTasks reads the tasks of the period that ends with the newest task, and sets From.
// It also reads one window's length before that, to know how things stood at the start.
func (in *Input) readTasks(ctx context.Context, store db.DB, period time.Duration) error {
	query := db.TaskQuery{Newest: pageSize}
	for more := true; more; {
		page, err := store.Tasks(ctx, query)
		if err != nil {
			return err
		}
		more = len(page) == pageSize
		for _, t := range page {
			if len(in.Tasks) == 0 || in.Tasks[0].Created.Sub(t.Created) <= period {
				in.From = t.Created
			} else if in.From.Sub(t.Created) > in.Window.Period {
				more = false
				break
			}
			in.Tasks = append(in.Tasks, t)
			query.Before = db.Position{Created: t.Created, ID: string(t.ID)}
		}
		if len(in.Tasks) > maxTasks {
			return fmt.Errorf("it has more than %d tasks for that period; give a shorter --period", maxTasks)
		}
	}
	if len(in.Tasks) == 0 {
		return errors.New("it holds no task yet")
	}
	slices.Reverse(in.Tasks)
	return nil
}

// readCommits reads a repository's commits and tasks files. It uses a temporary mirror of
// its own, so that it cannot disturb a running service.
func (in *Input) readCommits(ctx context.Context, o service.Options, r config.Repo, folder string) error {
	origin, err := repo.Locate(ctx, r.URL)
	if err != nil {
		return err
	}
	origin = origin.WithIdentity(r.Identity)
	known := map[types.CommitID]bool{}
	for _, t := range in.Tasks {
		for _, id := range t.Blamelist {
			if t.Repo == origin.Name {
				known[id] = true
			}
		}
	}
	// The window is generous, because newer commits may have come since the last task, and
	// the known ones may be much older than their tasks.
	window := repowatch.Window{Period: time.Since(in.Tasks[0].Created) + in.Window.Period, Commits: 2*len(known) + in.Window.Commits}
	options := repowatch.Options{Branches: r.Branches, TryRefs: r.TryRefs, Window: window, Override: o.Tasks, DefaultPool: o.Pools[0].Name, Now: time.Now, Log: slog.New(slog.DiscardHandler)}
	if o.Tasks == nil && origin.WorkTree != "" {
		// Only the run command falls back on the working copy's tasks file, so it is not an error if that file is
		// missing.
		options.Fallback, _ = repowatch.ReadWorkingCopy(origin.WorkTree, options.DefaultPool)
	}
	// Cloning from the service's mirror, if that is on this machine, needs no network.
	source := origin
	serviceMirror := datadir.MirrorIn(folder, origin.ShortName(), string(origin.Name))
	if _, statErr := os.Stat(serviceMirror); statErr == nil && !origin.Local {
		source, err = repo.Locate(ctx, serviceMirror)
		if err != nil {
			return err
		}
	}
	scratch, err := os.MkdirTemp("", "scheduler-history")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	mirror := repo.NewMirror(source, filepath.Join(scratch, "mirror"), nil)
	defer mirror.Close()
	snapshot, err := repowatch.New(mirror, options).Poll(ctx)
	if err != nil {
		return err
	}
	in.Commits[origin.Name] = snapshot.Commits
	return nil
}
