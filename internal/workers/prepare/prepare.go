// Package prepare gives tasks the inputs that git does not hold. It runs a
// repository's prepare command once in a real checkout of a commit, and keeps
// all that the commit's tasks take from there as one tree.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/source/inputs"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/storage/retention"
	"github.com/scheduler/scheduler/internal/workers/worker"
	"github.com/scheduler/scheduler/types"
)

const (
	// failureLife is how long a commit that could not be prepared is not tried again.
	failureLife   = 10 * time.Minute
	maxRemembered = 10_000
)

// Command is a repository's prepare command.
type Command struct {
	// Script is run by sh, in the checkout.
	Script string
	// Timeout of zero is an hour.
	Timeout time.Duration
	// PassEnv names the service's variables that it gets, beyond those that every task does.
	PassEnv []string
	// ForTryRefs lets it run in the checkouts of strangers.
	ForTryRefs bool
}

// Source is a watched repository whose inputs come from prepared checkouts.
type Source struct {
	*repowatch.Watcher
	command Command
	dir     string
	store   *cas.Store
	worker  *worker.Worker
	log     *slog.Logger
	retries retry.Policy

	preparing singleflight.Group
	turns     turns

	mutex   sync.Mutex
	commits map[types.CommitID]*prepared
}

// prepared is a commit's workspace, or why there is none.
type prepared struct {
	tree types.Digest
	err  error

	mutex      sync.Mutex
	selections map[string]types.Digest
}

// Open ends what an earlier command left running in dir, which is for this repository alone.
func Open(w *repowatch.Watcher, command Command, dir string, store *cas.Store, log *slog.Logger) (*Source, error) {
	s := &Source{
		Watcher: w, command: command, dir: dir, store: store, log: log.With("repo", w.Name), commits: map[types.CommitID]*prepared{},
		// Such a command mostly downloads, and mostly fails for a moment only.
		retries: retry.Policy{First: 2 * time.Second, Max: 10 * time.Second, Attempts: 3},
	}
	var err error
	s.worker, err = worker.Open(worker.Options{
		Dir: dir, Store: store, PassEnv: map[types.Pool][]string{"": command.PassEnv}, Grace: worker.DefaultGrace,
		Checkout: func(ctx context.Context, request *types.TaskRequest, workspace string) error {
			return w.Checkout(ctx, request.Checkout.Commit, filepath.Join(workspace, w.CheckoutName()))
		},
	})
	return s, err
}

// Close ends the helper processes. No call of Inputs may be under way.
func (s *Source) Close() { s.worker.Close() }

// Caches lists the command's, for a sweep.
func (s *Source) Caches() []retention.Item { return s.worker.Caches() }

// Watch also learns which commits are newest, and so are to be prepared first.
func (s *Source) Watch(ctx context.Context, publish func(*repowatch.Snapshot)) {
	s.Watcher.Watch(ctx, func(snapshot *repowatch.Snapshot) {
		ages := map[types.CommitID]int{}
		for i, c := range snapshot.Commits {
			ages[c.ID] = len(snapshot.Commits) - i
		}
		s.turns.setAges(ages)
		publish(snapshot)
	})
}

// ForgetInputs has each workspace checked before it is used again.
func (s *Source) ForgetInputs() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	clear(s.commits)
}

// Inputs stores the files that a task takes from a commit. One that takes none does not wait for the command.
func (s *Source) Inputs(ctx context.Context, state types.RepoState, wanted spec.Inputs) (types.Digest, error) {
	if len(wanted.Paths) == 0 {
		return wanted.Digest, nil
	}
	if state.Patch.Untrusted && !s.command.ForTryRefs {
		return types.Digest{}, retry.Permanent(errors.New("its inputs need the prepare command, which would run a stranger's code on the service's machine; prepare_try allows that"))
	}
	commit := state.Commit
	found, err, _ := s.preparing.Do(string(commit), func() (any, error) { return s.workspaceOf(ctx, commit) })
	if err != nil {
		return types.Digest{}, fmt.Errorf("prepare commit %s: %w", commit.Short(), err)
	}
	p := found.(*prepared)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	tree, known := p.selections[inputs.Key(wanted)]
	if !known {
		if tree, err = s.workspace(p.tree).Select(ctx, s.store, wanted); err == nil {
			p.selections[inputs.Key(wanted)] = tree
		}
	}
	return tree, err
}

func (s *Source) workspace(tree types.Digest) inputs.Workspace {
	return inputs.Workspace{Node: inputs.Stored(s.store, tree), CheckoutName: s.CheckoutName(), Prepared: true}
}

func (s *Source) workspaceOf(ctx context.Context, commit types.CommitID) (*prepared, error) {
	s.mutex.Lock()
	p := s.commits[commit]
	s.mutex.Unlock()
	if p != nil {
		if left, _ := retry.Lasts(p.err); p.err == nil || left > 0 {
			return p, p.err
		}
	}
	p = &prepared{selections: map[string]types.Digest{}}
	if p.tree, p.err = s.findOrRun(ctx, commit); p.err != nil && !retry.IsPermanent(p.err) {
		return nil, p.err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.commits) >= maxRemembered {
		clear(s.commits)
	}
	s.commits[commit] = p
	return p, p.err
}
