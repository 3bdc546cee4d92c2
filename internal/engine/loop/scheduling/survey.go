package scheduling

import (
	"context"
	"sync"
	"time"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/engine/loop/event"
	"github.com/scheduler/scheduler/internal/engine/loop/pool"
)

// surveyPause is the least time between two surveys that the executor prompts.
const surveyPause = 100 * time.Millisecond

// surveyor fetches the list of all of a pool's machines, busy or not. It runs in background goroutines.
type surveyor struct {
	pool   *pool.Client
	events *event.Queue
	// mutex is held from a survey's first call until its event is posted, so that an older list never follows a newer one.
	mutex sync.Mutex
}

func (s *surveyor) survey(ctx context.Context, prompted bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	machines, err := s.pool.Calls.GetAllMachines(ctx, s.pool.Name)
	// If this call fails, the next survey finds the same refunds.
	refunds, _ := s.pool.Calls.Refunds(ctx)
	surveyed := event.MachinesSurveyed{Pool: s.pool.Name, Machines: machines, Containers: s.pool.Containers(), Refunds: refunds, Prompted: prompted, Err: err}
	if s.pool.AbsentMachines != nil {
		surveyed.Absent = s.pool.AbsentMachines(s.pool.Name)
	}
	s.events.Post(surveyed)
}

// followChanges surveys the pool whenever its executor says that the machines have changed. It returns at once
// for an executor that cannot say so, whose changes the polls find.
func (s *surveyor) followChanges() {
	changed := make(chan struct{}, 1)
	ctx, stop := context.WithCancel(s.events.Context())
	defer stop()
	s.events.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-changed:
				s.survey(ctx, true)
				retry.Sleep(ctx, surveyPause)
			case <-ctx.Done():
			}
		}
	})
	_ = s.pool.Calls.WatchMachines(ctx, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
}
