package swarmingtest

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.chromium.org/luci/gae/service/datastore"
	internals "go.chromium.org/luci/swarming/proto/internals"
	"go.chromium.org/luci/swarming/server/botinfo"
	"go.chromium.org/luci/swarming/server/model"
	"go.chromium.org/luci/swarming/server/tasks"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/types"
)

// Condition is a bot's health. Only a healthy bot takes tasks.
type Condition int

// The conditions of a bot.
const (
	Healthy Condition = iota
	Quarantined
	InMaintenance
	Dead
)

type bot struct {
	id         string
	dimensions []string
	condition  Condition
	busy       bool
}

func (b *bot) fits(request *model.TaskRequest) bool {
	for key, values := range request.TaskSlices[0].Properties.Dimensions {
		for _, value := range values {
			if !slices.ContainsFunc(strings.Split(value, "|"), func(v string) bool { return slices.Contains(b.dimensions, key+":"+v) }) {
				return false
			}
		}
	}
	return b.condition != Dead
}

// AddBot adds an idle bot. One of its dimensions names its pool.
func (l *Lab) AddBot(id string, dimensions ...types.Dimension) {
	b := &bot{id: id, dimensions: []string{"id:" + id}}
	for _, d := range dimensions {
		b.dimensions = append(b.dimensions, string(d))
	}
	slices.Sort(b.dimensions)
	l.transactions.Lock()
	defer l.transactions.Unlock()
	l.bots = append(l.bots, b)
	l.becomeIdle(b)
}

// SetCondition changes a bot's condition. The bot must be idle, unless the new condition is Dead.
func (l *Lab) SetCondition(id string, condition Condition) {
	l.transactions.Lock()
	defer l.transactions.Unlock()
	b := l.bots[slices.IndexFunc(l.bots, func(b *bot) bool { return b.id == id })]
	b.condition = condition
	if condition == Dead {
		l.report(b, botinfo.Update{EventType: model.BotEventMissing})
	} else {
		l.becomeIdle(b)
	}
}

// report records a bot's event in the datastore. It returns false if the update's Prepare function has declined it.
func (l *Lab) report(b *bot, update botinfo.Update) (happened bool) {
	update.BotID, update.TasksManager = b.id, l.manager
	submitted, err := update.Submit(l.ctx)
	l.must(err)
	return submitted != nil
}

func (l *Lab) becomeIdle(b *bot) {
	health := map[Condition]botinfo.HealthInfo{Quarantined: {Quarantined: "broken"}, InMaintenance: {Maintenance: "upgrading"}}[b.condition]
	l.report(b, botinfo.Update{EventType: model.BotEventIdle, Dimensions: b.dimensions, HealthInfo: &health})
	b.busy = false
	l.queue = slices.DeleteFunc(l.queue, func(request *model.TaskRequest) bool { return l.offer(b, request) })
}

// enqueue plays the part of Remote Build Execution, the service to which Swarming hands each new task for matching.
func (l *Lab) enqueue(_ context.Context, payload proto.Message) error {
	key, err := model.TaskIDToRequestKey(l.ctx, payload.(*internals.EnqueueRBETask).GetPayload().GetTaskId())
	if err != nil {
		return err
	}
	request, err := model.FetchTaskRequest(l.ctx, key)
	if err != nil {
		return err
	}
	l.transactions.Lock()
	defer l.transactions.Unlock()
	switch {
	case !slices.ContainsFunc(l.bots, func(b *bot) bool { return b.fits(request) }):
		l.expire(request, tasks.NoResource)
	case !slices.ContainsFunc(l.bots, func(b *bot) bool { return l.offer(b, request) }):
		l.queue = append(l.queue, request)
		l.goroutines.Go(func() {
			select {
			case <-l.ctx.Done():
			case <-time.After(shortenedLimit(request.TaskSlices[0].ExpirationSecs)):
				l.transactions.Lock()
				defer l.transactions.Unlock()
				l.expire(request, tasks.Expired)
			}
		})
	}
	return nil
}

// shortenedLimit converts a task's time limit. The shortest that Swarming accepts, 30 seconds, lasts one second here,
// so that a test can reach it.
func shortenedLimit(seconds int64) time.Duration {
	if seconds == 30 {
		return time.Second
	}
	return time.Duration(seconds) * time.Second
}

func (l *Lab) toRunKey(request *model.TaskRequest) *datastore.Key {
	key, err := model.TaskRequestToToRunKey(l.ctx, request, 0)
	l.must(err)
	return key
}

// expire ends a pending task. It does nothing to a task that is no longer pending.
func (l *Lab) expire(request *model.TaskRequest, reason tasks.ExpireReason) {
	l.must(datastore.RunInTransaction(l.ctx, func(ctx context.Context) error {
		_, err := l.manager.ExpireSliceTxn(ctx, &tasks.ExpireSliceOp{Request: request, ToRunKey: l.toRunKey(request), Reason: reason, Config: l.config.Cached(ctx)})
		return err
	}, nil))
}

// offer tries to give a task to a bot. It reports whether the task has left the queue, either because the bot took it
// or because it was no longer pending.
func (l *Lab) offer(b *bot, request *model.TaskRequest) bool {
	if b.busy || b.condition != Healthy || !b.fits(request) {
		return false
	}
	runID := model.RequestKeyToTaskID(request.Key, model.AsRunResult)
	b.busy = l.report(b, botinfo.Update{
		EventType: model.BotEventTask, TaskInfo: &botinfo.TaskInfo{TaskID: runID, TaskName: request.Name},
		Prepare: func(ctx context.Context, _ *model.BotInfo) (*botinfo.PrepareOutcome, error) {
			claim, err := l.manager.ClaimTxn(ctx, &tasks.ClaimOp{
				Request: request, TaskToRunKey: l.toRunKey(request), ClaimID: b.id + ":" + runID, BotDimensions: model.BotDimensions{"id": {b.id}},
			})
			return &botinfo.PrepareOutcome{Proceed: err == nil && claim.Claimed}, err
		},
	})
	if b.busy {
		l.goroutines.Go(func() { l.runTask(b, request) })
	}
	return true
}

// Request is a task as the server keeps it.
type Request = model.TaskRequest

// Outcome is a bot's report of how a task ended.
type Outcome = tasks.CompleteOp

// Exited is the outcome of a command that ended by itself.
func Exited(code int64) Outcome { return Outcome{ExitCode: &code, Duration: new(1.0)} }

func (l *Lab) runTask(b *bot, request *model.TaskRequest) {
	var outcome Outcome
	if l.options.Run != nil {
		outcome = l.options.Run(l.ctx, request)
	} else {
		outcome = l.execute(b, request)
	}
	outcome.Request, outcome.BotID = request, b.id
	l.transactions.Lock()
	defer l.transactions.Unlock()
	if b.condition == Dead || l.ctx.Err() != nil {
		return
	}
	l.report(b, botinfo.Update{
		EventType: model.BotEventTaskCompleted,
		Prepare: func(ctx context.Context, _ *model.BotInfo) (*botinfo.PrepareOutcome, error) {
			_, err := l.manager.CompleteTxn(ctx, &outcome)
			return &botinfo.PrepareOutcome{Proceed: true}, err
		},
	})
	l.becomeIdle(b)
}

// mustStop sends a running task's heartbeat, and reports whether the task has been canceled or the lab is shutting
// down.
func (l *Lab) mustStop(b *bot, request *model.TaskRequest) (stop bool) {
	l.transactions.Lock()
	defer l.transactions.Unlock()
	l.must(datastore.RunInTransaction(l.ctx, func(ctx context.Context) error {
		answer, err := l.manager.UpdateTxn(ctx, &tasks.UpdateOp{Request: request, BotID: b.id})
		stop = err != nil || answer.MustStop
		return err
	}, nil))
	return stop || l.ctx.Err() != nil
}
