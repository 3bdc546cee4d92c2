package loop

import (
	"maps"
	"slices"
	"time"

	"github.com/scheduler/scheduler/internal/core/planner"
	"github.com/scheduler/scheduler/internal/engine/loop/claims"
	"github.com/scheduler/scheduler/internal/engine/loop/controls"
	"github.com/scheduler/scheduler/internal/engine/loop/dispatch"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/hints"
	"github.com/scheduler/scheduler/internal/engine/loop/jobs"
	"github.com/scheduler/scheduler/internal/engine/loop/landing"
	"github.com/scheduler/scheduler/internal/engine/loop/lastgreen"
	"github.com/scheduler/scheduler/internal/engine/loop/mutes"
	"github.com/scheduler/scheduler/internal/engine/loop/notifications"
	"github.com/scheduler/scheduler/internal/engine/loop/persist"
	"github.com/scheduler/scheduler/internal/engine/loop/refusals"
	"github.com/scheduler/scheduler/internal/engine/loop/repos"
	"github.com/scheduler/scheduler/internal/engine/loop/running"
	"github.com/scheduler/scheduler/internal/engine/loop/scheduling"
)

// tickInterval paces the duties that no event prompts.
const tickInterval = time.Second

// session is the life of one planner, from a start to a stop or to a failure of the store. It is the loop's
// goroutine: it waits for events, hands each to the parts that it concerns, and decides when to write.
type session struct {
	loop    *Loop
	planner *planner.Planner
	events  *event.Queue
	writer  *persist.Writer

	repos         *repos.Repos
	jobs          *jobs.Jobs
	periodic      *jobs.Periodic
	tags          *jobs.Tags
	controls      *controls.Controls
	audit         *controls.AuditLog
	mutes         *mutes.Mutes
	muteRules     *mutes.Rules
	claims        *claims.Claims
	lastGreen     *lastgreen.Refs
	pools         *scheduling.Pools
	tasks         *running.Tasks
	waits         *running.RecentWaits
	dispatcher    *dispatch.Dispatcher
	refusals      *refusals.Refusals
	hints         *hints.Listeners
	notifications *notifications.Notifications
	queues        *landing.Queues
	inbox         *inbox

	// findingsChanged is set if the culprits or the obstacles may have changed since the last tick.
	findingsChanged bool
}

// run returns nil when the context ends or the work is done, and an error if the store fails. By then all of the
// session's background goroutines have returned.
func (s *session) run() error {
	defer s.events.Close()
	ticker := time.NewTicker(tickInterval)
	defer ticker.Stop()
	for {
		if err := s.step(); err != nil {
			return err
		}
		if s.loop.config.UntilIdle && s.idle() {
			return nil
		}
		if err := s.awaitEvents(ticker.C); err != nil {
			return err
		}
		if s.events.Context().Err() != nil {
			return nil
		}
	}
}

// awaitEvents waits until something happens, and then handles everything that has happened by then. Whatever woke it,
// the order is events, then the tick, then one request. A select alone would choose at random, and a simulation could
// not be replayed.
func (s *session) awaitEvents(ticks <-chan time.Time) error {
	requests := s.loop.config.Requests.incoming
	var arrived *request
	ticked := false
	select {
	case e := <-s.events.Posted():
		if err := s.deliver(e); err != nil {
			return err
		}
	case <-s.writer.Lingered():
		s.writer.Hurry()
	case <-s.loop.feed.Changed():
	case arrived = <-requests:
		s.inbox.add(arrived)
	case <-ticks:
		ticked = true
	case <-s.events.Context().Done():
		return nil
	}
	for range len(s.events.Posted()) {
		if err := s.deliver(<-s.events.Posted()); err != nil {
			return err
		}
	}
	if _, ready := receiveNow(ticks); ticked || ready {
		if err := s.tick(); err != nil {
			return err
		}
	}
	if arrived == nil {
		if r, ready := receiveNow(requests); ready {
			s.inbox.add(r)
		}
	}
	return s.serveRequests()
}

// receiveNow receives from a channel only if that needs no waiting.
func receiveNow[T any](from <-chan T) (value T, ready bool) {
	select {
	case value = <-from:
		return value, true
	default:
		return value, false
	}
}

// step acts on the events so far: it plans rounds, and stores the outcome.
func (s *session) step() error {
	if err := s.deliverEmitted(); err != nil {
		return err
	}
	s.repos.StartLoads()
	s.queues.Advance()
	if err := s.deliverEmitted(); err != nil {
		return err
	}
	s.stopUnneededRuns()
	s.pools.Schedule()
	if !s.writer.Urgent() {
		s.writer.Linger()
		return nil
	}
	if err := s.flush(); err != nil {
		return err
	}
	s.loop.readiness.storeWorks.Store(true)
	s.loop.readiness.allReposRead.Store(s.repos.AllRead())
	return nil
}

// flush stores all pending changes, and then lets each part do what had to wait for that. Call it before anybody
// is told of the planner's state, so that nobody sees what a crash could still undo.
func (s *session) flush() error {
	s.loop.noteProgress()
	s.planner.CompareNewFailures()
	changedJobs := s.writer.AddPlannerChanges(s.planner.TakeChanges())
	s.notifications.JobsChanged(changedJobs)
	s.queues.AddChanges()
	batch, err := s.writer.Write(s.events.Context())
	if !batch.Empty() {
		s.findingsChanged = true
		s.loop.config.Requests.Touch()
	}
	if err != nil {
		return err
	}
	if !batch.Empty() {
		s.loop.readiness.awaitsWrite.Store(false)
	}
	s.notifications.Stored(batch.State.Notices)
	s.tasks.Stored()
	s.pools.Stored()
	s.audit.Stored()
	s.muteRules.Stored()
	s.lastGreen.Stored()
	s.queues.Stored()
	s.inbox.stored()
	s.showBisection()
	return nil
}

// tick does the duties that depend on the time, or that are too costly to do after every event.
func (s *session) tick() error {
	if err := s.flush(); err != nil {
		return err
	}
	s.writer.Hurry()
	isService := !s.loop.config.UntilIdle
	if isService && s.loop.readiness.awaitsWrite.Load() {
		s.writer.AddProbe(s.loop.now())
	}
	s.controls.ExpireSkipRules()
	s.mutes.Expire()
	retriesDue := s.planner.SetTime(s.loop.now())
	if retriesDue {
		s.events.Emit(event.WorkChanged{})
		s.loop.config.Requests.Touch()
	}
	if isService {
		s.periodic.StartDue()
		s.tags.ReadNew()
		s.muteRules.StartReview()
		s.claims.Review()
		s.lastGreen.Review()
	}
	if s.findingsChanged {
		s.findingsChanged = false
		s.loop.config.Observer.Findings(s.planner.Culprits(), s.obstacles())
		s.notifications.FindingsChanged()
		s.jobs.CompareOlderFailures()
		if isService {
			s.pools.BacklogChanged()
		}
	}
	s.notifications.Review()
	s.pools.CountBacklog()
	return nil
}

// serveRequests runs the API requests that have nothing more to wait for.
func (s *session) serveRequests() error {
	for s.inbox.hasReady() {
		if err := s.flush(); err != nil {
			return err
		}
		// Whoever waits for a change to be stored should not also wait for the write to linger.
		s.writer.Hurry()
		s.inbox.runNext(s)
	}
	return nil
}

func (s *session) idle() bool {
	return s.repos.AllRead() && !s.repos.Loading() && s.tasks.Count() == 0 &&
		!slices.ContainsFunc(s.loop.config.Planner.Pools, s.planner.HasWork)
}

func (s *session) obstacles() (all []planner.Obstacle) {
	for _, source := range s.loop.config.Sources {
		all = append(all, s.planner.Obstacles(source.Repo())...)
	}
	return all
}

// finish follows a run that ended without an error. It stores the last results, and sums up.
func (s *session) finish() (*Summary, error) {
	defer s.inbox.dismiss()
	if stop := s.loop.config.StopWorkers; stop != nil {
		stop()
	}
	s.tasks.CollectFinalResults()
	err := s.deliverEmitted()
	if err == nil {
		err = s.flush()
	}
	summary := &Summary{Snapshots: maps.Collect(s.repos.Snapshots()), Culprits: s.planner.Culprits(), Flakes: s.planner.Flakes(), Obstacles: s.obstacles()}
	summary.Bisection = s.planner.Bisection()
	summary.Outages = s.planner.Outages()
	summary.Suspects = s.planner.Suspects()
	summary.EvidenceOf = s.planner.Evidence // The loop has stopped, so the planner no longer changes.
	for repo, snapshot := range s.repos.Snapshots() {
		for _, c := range snapshot.Commits {
			if c.Head {
				summary.HeadJobs = append(summary.HeadJobs, s.planner.JobsAt(repo, c.ID)...)
			}
		}
	}
	return summary, err
}
