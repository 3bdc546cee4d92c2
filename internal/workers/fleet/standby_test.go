package fleet

import (
	"errors"
	"testing"
	"time"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/fleet/machines"
	"github.com/scheduler/scheduler/internal/workers/fleet/tasks"
	"github.com/scheduler/scheduler/internal/workers/fleet/workerapi"
	"github.com/scheduler/scheduler/internal/workers/lifecycle"
	"github.com/scheduler/scheduler/types"
)

func TestAnInheritedIDNeverStarts(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		w := l.join("w")
		l.trigger("known")
		assert.Equal(t, "poll", w.poll(), "run known")
		l.restart()
		for _, id := range []types.TaskID{"known", "elsewhere"} {
			assert.Equal(t, "inheriting", l.Inherit(id), nil)
			l.trigger(id)
		}
		assert.Equal(t, "the one that the journal has", l.result("known").Status, types.TaskRunning)
		l.expectEnd("elsewhere", types.ReasonInterrupted, lifecycle.StatusLost)
	})
}

func TestAServiceInDoubtJudgesAndStartsNothing(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		w := l.join("w")
		l.trigger("held")
		w.poll()
		l.sureFrom.Store(new(time.Now().Add(time.Hour)))
		_, triggered := l.TriggerTask(t.Context(), request("new", "true"))
		_, found := l.FindTask(t.Context(), "p", "the-next-leaders")
		assert.Equal(t, "refusals", errors.Is(triggered, tasks.ErrInDoubt) && errors.Is(found, tasks.ErrInDoubt), true)
		time.Sleep(time.Hour + machines.DefaultTimeout - time.Second)
		assert.Equal(t, "its worker has the whole time-out to come back", l.result("held").Status, types.TaskRunning)
		time.Sleep(3 * time.Second)
		l.expectEnd("held", types.ReasonMachineLost, lifecycle.StatusLost)
	})
}

func TestAServiceInDoubtTakesNoResultAndHandsNothingOut(t *testing.T) {
	inLab(t, func(t *testing.T, l *lab) {
		w := l.join("w")
		l.trigger("held")
		l.trigger("queued")
		w.poll()
		l.sureFrom.Store(new(time.Now().Add(5 * time.Second)))
		_, err := w.update("held", &pb.UpdateTaskRequest{StartedAgo: justNow, End: &pb.TaskEnd{Status: string(types.TaskSuccess), Reason: "exit"}})
		assert.Equal(t, "the result is refused", errors.Is(err, workerapi.ErrUnavailable), true)
		// As when an embedded task ends.
		l.lock.Lock()
		l.dispatcher.Finish(l.tasks.Get("held"), lifecycle.Mishap(types.ReasonInterrupted, ""))
		l.lock.Unlock()
		assert.Equal(t, "the next", l.result("queued").Status, types.TaskPending)
		time.Sleep(10 * time.Second)
		assert.Equal(t, "once it is sure again", w.poll(), "run queued")
	})
}
