// Package reverter undoes the commits that have broken a branch, and those that people name.
//
// It runs beside the loop, because nearly all that it does waits for git or for a git host, and it reaches the loop
// through loop.Requests like any other caller. About once a second it compares the stored reverts with how things
// stand, and takes each one's next step: it starts a revert for a new culprit (start.go), tests it (verify.go), proposes
// or queues it (release.go), and follows it until it has landed or is withdrawn (follow.go).
//
// Every step can be repeated without doing its work twice, and a revert is stored as ready before anything is pushed or
// queued. So a crash at any point costs only the repetition of one step.
package reverter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/core/revert"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/engine/loop/requesterror"
	"github.com/scheduler/scheduler/internal/source/githost"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/types"
)

const (
	passInterval = time.Second
	// keepEnded is how long the record of an ended revert is kept, unless its commit is still a culprit.
	keepEnded = 90 * 24 * time.Hour
)

// Repository is a repository with its settings for reverts.
type Repository struct {
	*repowatch.Watcher
	// Host is nil if the repository is known only through git.
	Host githost.Host
	// Mode is what becomes of a culprit. If it is empty, only people start reverts.
	Mode revert.Mode
	// PerDay limits the reverts that start by themselves.
	PerDay int
	// QueueBranches names the branches that have a merge queue.
	QueueBranches []string
}

// Options holds the dependencies of a Reverter.
type Options struct {
	Repos    []Repository
	Requests *loop.Requests
	DB       db.DB
	// Leads returns an error unless it is certain that no other instance has taken over. It is asked before each push.
	Leads func() error
	// BaseURL is the address of the service's pages.
	BaseURL string
	Now     func() time.Time
	Log     *slog.Logger
}

// Reverter is safe for concurrent use.
type Reverter struct {
	options Options
	// turn is held for each pass and each request, and guards the three fields below.
	turn *semaphore.Weighted
	// records holds the stored reverts. It is nil until they have been read, and after a write with an unknown outcome.
	records map[revert.Key]revert.Revert
	// progress has an entry for some of the open reverts.
	progress map[revert.Key]*progress
	// kept holds the commits that each mirror was last told to keep.
	kept map[types.Repo][]types.CommitID
	// shown is what List returns.
	shown atomic.Pointer[[]Status]
	// life ends with Run, and ends the requests that are under way.
	life    context.Context
	endLife context.CancelFunc
}

// progress is what is known of an open revert, and is not worth storing.
type progress struct {
	// failures counts the errors in a row, trouble has the words of the last, and retryAt is when to go on.
	failures int
	trouble  string
	retryAt  time.Time
	// passed is when the reverted files were first seen to have passed.
	passed time.Time
	// looked is when the proposal was last looked at, and lookedAt is where its target was then.
	looked   time.Time
	lookedAt types.CommitID
}

// Status is a revert as people see it.
type Status struct {
	revert.Revert
	// Trouble is the error that holds it up, if one does.
	Trouble string
}

// New returns a Reverter that has not read the store yet.
func New(options Options) *Reverter {
	r := &Reverter{options: options, turn: semaphore.NewWeighted(1), progress: map[revert.Key]*progress{}, kept: map[types.Repo][]types.CommitID{}}
	r.shown.Store(new([]Status))
	r.life, r.endLife = context.WithCancel(context.Background())
	return r
}

// List returns the reverts, newest first, without waiting for anything. The caller must not change the slice.
func (r *Reverter) List() []Status { return *r.shown.Load() }

// Run looks after the reverts until ctx ends. Call it once, on the instance that leads. Once it has returned, the
// Reverter writes nothing more, so another can take its place.
func (r *Reverter) Run(ctx context.Context) {
	context.AfterFunc(ctx, r.endLife)
	r.keepPassing(ctx)
	<-r.life.Done()
	if r.turn.Acquire(context.WithoutCancel(ctx), 1) == nil {
		r.endTurn()
	}
}

func (r *Reverter) keepPassing(ctx context.Context) {
	// seen is the version at which a pass has last looked at the culprits.
	seen, failures := int64(0), 0
	for ctx.Err() == nil {
		version := r.options.Requests.Version()
		err := r.pass(ctx, version != seen)
		wait := passInterval
		switch {
		case errors.Is(err, db.ErrNoCollections):
			if slices.ContainsFunc(r.options.Repos, func(repo Repository) bool { return repo.Mode != "" }) {
				r.options.Log.Error("nothing is reverted, because reverts cannot be stored", "error", err)
			}
			return
		case err == nil:
			seen, failures = version, 0
		case ctx.Err() == nil:
			failures++
			wait = delayAfter(failures)
			r.options.Log.Warn("cannot look after reverts, and keeps trying", "error", err)
		}
		retry.Sleep(ctx, wait)
	}
}

func delayAfter(failures int) time.Duration {
	return retry.Policy{First: time.Second, Max: 5 * time.Minute}.Delay(failures)
}

// pass takes all steps that are due. New culprits are looked for only if something has changed.
func (r *Reverter) pass(ctx context.Context, changed bool) error {
	if err := r.takeTurn(ctx); err != nil {
		return err
	}
	defer r.endTurn()
	var errs []error
	for _, repo := range r.options.Repos {
		if changed && repo.Mode != "" {
			errs = append(errs, r.startForCulprits(ctx, repo))
		}
		for _, record := range r.all() {
			if record.Repo == repo.Name && record.Open() && !r.options.Now().Before(r.progressOf(record.Key).retryAt) {
				r.advance(ctx, repo, record.Key)
			}
		}
		errs = append(errs, r.tidy(ctx, repo))
	}
	return errors.Join(errs...)
}

// takeTurn also reads the records if they are not known.
func (r *Reverter) takeTurn(ctx context.Context) error {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	if r.records != nil {
		return nil
	}
	stored, err := loop.StoredReverts(ctx, r.options.DB)
	if err != nil {
		r.turn.Release(1)
		return fmt.Errorf("read the reverts: %w", err)
	}
	r.records = map[revert.Key]revert.Revert{}
	for _, record := range stored {
		r.records[record.Key] = record
	}
	r.show()
	return nil
}

func (r *Reverter) endTurn() { r.turn.Release(1) }

// all returns the records, newest first.
func (r *Reverter) all() (records []revert.Revert) {
	for _, record := range r.records {
		records = append(records, record)
	}
	slices.SortFunc(records, func(a, b revert.Revert) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Commit, b.Commit))
	})
	return records
}

func (r *Reverter) progressOf(key revert.Key) *progress {
	if r.progress[key] == nil {
		r.progress[key] = &progress{}
	}
	return r.progress[key]
}

func (r *Reverter) statusOf(record revert.Revert) Status {
	if p := r.progress[record.Key]; p != nil {
		return Status{record, p.trouble}
	}
	return Status{Revert: record}
}

func (r *Reverter) show() {
	if r.records == nil {
		return
	}
	var all []Status
	for _, record := range r.all() {
		all = append(all, r.statusOf(record))
	}
	r.shown.Store(&all)
	r.options.Requests.Touch()
}

// save stores a record. After an error all records are read again, since the write may have happened.
func (r *Reverter) save(ctx context.Context, record revert.Revert) error {
	if r.records == nil {
		return requesterror.Errorf(loop.ErrUnavailable, "the reverts have to be read again, after a failure of the store")
	}
	before := r.records[record.Key].State
	if err := r.options.Requests.SaveRevert(ctx, before, record); err != nil {
		r.records = nil
		return err
	}
	r.records[record.Key] = record
	if !record.Open() {
		delete(r.progress, record.Key)
	}
	if record.State != before {
		r.options.Log.Info(record.Summary(), "repo", record.Repo, "by", record.By)
	}
	r.show()
	return nil
}

// advance takes a revert's steps until it has to wait. An error is noted, and has it rest for a while.
func (r *Reverter) advance(ctx context.Context, repo Repository, key revert.Key) {
	for record, known := r.records[key]; known && record.Open(); record, known = r.records[key] {
		p := r.progressOf(key)
		next, err := step{r.options, repo, record, p}.take(ctx)
		moved := err == nil && (next.State != record.State || next.Submissions != record.Submissions)
		if moved {
			err = r.save(ctx, next)
		}
		if ctx.Err() == nil {
			r.noteOutcome(record, p, err)
		}
		if !moved || err != nil {
			return
		}
	}
}

func (r *Reverter) noteOutcome(record revert.Revert, p *progress, err error) {
	before := p.trouble
	if err == nil {
		p.failures, p.trouble = 0, ""
	} else {
		p.failures, p.trouble = p.failures+1, fmt.Sprintf("%.2000s", err)
		p.retryAt = r.options.Now().Add(max(delayAfter(p.failures), time.Until(githost.RetryAt(err))))
	}
	if p.trouble == before {
		return
	}
	r.show()
	if err != nil {
		r.options.Log.Warn("a revert is held up, and keeps trying", "repo", record.Repo, "commit", record.Commit.Short(), "error", err)
	}
}

// tidy has the mirror keep the commits of the open reverts, and deletes the records that nothing needs.
func (r *Reverter) tidy(ctx context.Context, repo Repository) error {
	var heads []types.CommitID
	for _, record := range r.all() {
		switch {
		case record.Repo != repo.Name:
		case record.Open():
			heads = append(heads, record.Head)
		case r.options.Now().Sub(record.Created) > keepEnded:
			if err := r.forget(ctx, record.Key); err != nil {
				return err
			}
		}
	}
	if r.records == nil || slices.Equal(heads, r.kept[repo.Name]) {
		return nil
	}
	r.kept[repo.Name] = heads
	return repo.Keep(ctx, "reverts", heads)
}

// forget deletes a record, unless its commit may still be a culprit.
func (r *Reverter) forget(ctx context.Context, key revert.Key) error {
	overview, err := r.options.Requests.Overview(ctx)
	if err != nil {
		return err
	}
	isNamed := func(c loop.Culprit) bool { return c.Repo == key.Repo && c.Last() == key.Commit }
	if _, read := overview.Repos[key.Repo]; !read || slices.ContainsFunc(overview.Culprits, isNamed) {
		return nil
	}
	if err := r.options.Requests.ForgetRevert(ctx, key); err != nil {
		return err
	}
	delete(r.records, key)
	r.show()
	return nil
}
