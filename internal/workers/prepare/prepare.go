// Package prepare gives tasks the inputs that git does not hold. It runs a repository's prepare
// command once in a real checkout of a commit, and stores the files that the commit's tasks need
// from that checkout as one tree.
package prepare

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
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
	// failureRetryDelay is how long a commit that could not be prepared is not tried again.
	failureRetryDelay = 10 * time.Minute
	// maxCachedCommits bounds Source.commits, which is emptied when it is full.
	maxCachedCommits = 10_000
)

// Command is a repository's prepare command.
type Command struct {
	// Script is run by sh, in the checkout.
	Script string
	// Timeout limits the command. Zero means an hour.
	Timeout time.Duration
	// PassEnv names the service's variables that the command gets, beyond the variables that every task gets.
	PassEnv []string
	// ForTryRefs lets the command run on untrusted patches, which anyone may have written.
	ForTryRefs bool
}

// Source is a watched repository whose inputs come from prepared checkouts.
type Source struct {
	*repowatch.Watcher
	command Command
	dir     string
	store   *cas.Store
	log     *slog.Logger
	retries retry.Policy

	// preparing has all tasks of a commit share one run of the command.
	preparing singleflight.Group
	// commandLock lets one command run at a time, since the commands share a cache.
	commandLock commitLock

	// worker runs the command. It is nil until its folder could be opened, and is set only under commandLock.
	worker atomic.Pointer[worker.Worker]

	// mutex guards commits.
	mutex   sync.Mutex
	commits map[types.CommitID]*prepared
}

// prepared is the tree that the command made for a commit, or the error that it failed with.
type prepared struct {
	tree types.Digest
	err  error

	// mutex guards selections, which holds the parts of tree that tasks have taken, by inputs.Key.
	mutex      sync.Mutex
	selections map[string]types.Digest
}

// Open returns a source that works in dir, which no other may use. It kills any processes that an
// earlier command left running there. If the folder cannot be used, only the tasks that need the command fail, and
// each run of the command tries the folder again.
func Open(w *repowatch.Watcher, command Command, dir string, store *cas.Store, log *slog.Logger) *Source {
	s := &Source{
		Watcher: w, command: command, dir: dir, store: store, log: log.With("repo", w.Name), commits: map[types.CommitID]*prepared{},
		// A prepare command usually downloads something, so its failures tend to be brief.
		retries: retry.Policy{First: 2 * time.Second, Max: 10 * time.Second, Attempts: 3},
	}
	if _, err := s.openWorker(); err != nil {
		s.log.Error("cannot prepare commits; the repository's tasks fail until that is mended", "error", err)
	}
	return s
}

// openWorker returns the worker, which it opens if that has not succeeded yet.
func (s *Source) openWorker() (*worker.Worker, error) {
	if opened := s.worker.Load(); opened != nil {
		return opened, nil
	}
	opened, err := worker.Open(worker.Options{
		Dir: s.dir, Store: s.store, PassEnv: map[types.Pool][]string{"": s.command.PassEnv}, Grace: worker.DefaultGrace,
		Checkout: func(ctx context.Context, request *types.TaskRequest, workspace string) error {
			return s.Checkout(ctx, request.Checkout.Commit, filepath.Join(workspace, s.CheckoutName()))
		},
	})
	if err != nil {
		return nil, fmt.Errorf("open the folder of the prepare command: %w", err)
	}
	s.worker.Store(opened)
	return opened, nil
}

// Close ends the helper processes. No call of Inputs may be under way.
func (s *Source) Close() {
	if opened := s.worker.Load(); opened != nil {
		opened.Close()
	}
}

// Caches lists the command's cache folders, for a sweep.
func (s *Source) Caches() []retention.Item {
	if opened := s.worker.Load(); opened != nil {
		return opened.Caches()
	}
	return nil
}

// Watch is the watcher's Watch. It also notes which commits are newest, and so are to be prepared first.
func (s *Source) Watch(ctx context.Context, publish func(*repowatch.Snapshot)) {
	s.Watcher.Watch(ctx, func(snapshot *repowatch.Snapshot) {
		ages := map[types.CommitID]int{}
		for i, c := range snapshot.Commits {
			ages[c.ID] = len(snapshot.Commits) - i
		}
		s.commandLock.setAges(ages)
		publish(snapshot)
	})
}

// ForgetInputs makes the source check each prepared tree against the content store before using it again.
func (s *Source) ForgetInputs() {
	s.Watcher.ForgetInputs()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	clear(s.commits)
}

// Inputs stores the files that a task takes from a commit. A task that takes none does not wait for the command.
func (s *Source) Inputs(ctx context.Context, state types.RepoState, wanted spec.Inputs) (types.Digest, error) {
	if len(wanted.Paths) == 0 {
		return wanted.Digest, nil
	}
	if wanted.Unprepared {
		return s.Watcher.Inputs(ctx, state, wanted)
	}
	if state.Patch.Untrusted && !s.command.ForTryRefs {
		return types.Digest{}, retry.Permanent(errors.New("its inputs need the prepare command, which would run a stranger's code on the service's machine; prepare_try allows that"))
	}
	commit := state.TestedCommit()
	found, err, _ := s.preparing.Do(string(commit), func() (any, error) { return s.workspaceOf(ctx, commit) })
	if err != nil {
		return types.Digest{}, fmt.Errorf("prepare commit %s: %w", commit.Short(), err)
	}
	p := found.(*prepared)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	key := inputs.Key(wanted)
	if tree, known := p.selections[key]; known {
		return tree, nil
	}
	tree, err := s.workspace(p.tree).Select(ctx, s.store, wanted)
	if err == nil {
		p.selections[key] = tree
	}
	return tree, err
}

func (s *Source) workspace(tree types.Digest) inputs.Workspace {
	return inputs.Workspace{Node: inputs.Stored(s.store, tree), CheckoutName: s.CheckoutName(), Prepared: true}
}

// workspaceOf returns a commit's prepared tree. It remembers a permanent failure for as long as that lasts.
func (s *Source) workspaceOf(ctx context.Context, commit types.CommitID) (*prepared, error) {
	s.mutex.Lock()
	p := s.commits[commit]
	s.mutex.Unlock()
	if p != nil {
		if left, _ := retry.RemainingWait(p.err); p.err == nil || left > 0 {
			return p, p.err
		}
	}
	p = &prepared{selections: map[string]types.Digest{}}
	p.tree, p.err = s.findOrRun(ctx, commit)
	if p.err != nil && !retry.IsPermanent(p.err) {
		return nil, p.err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.commits) >= maxCachedCommits {
		clear(s.commits)
	}
	s.commits[commit] = p
	return p, p.err
}
