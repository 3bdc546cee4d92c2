package swarming

import (
	"context"
	"fmt"
	"time"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/scheduler/scheduler/types"
)

const (
	// minLookBack is the least time that a listing of pending tasks reaches back.
	minLookBack = 48 * time.Hour
	// clockSlack allows for our clock being ahead of Swarming's, and for an expiry that comes late.
	clockSlack = time.Hour
)

// GetFreeMachines implements types.TaskExecutor.
func (e *Executor) GetFreeMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	const no = api.NullableBool_FALSE
	return e.listBots(ctx, pool, &api.BotsRequest{IsDead: no, IsBusy: no, Quarantined: no, InMaintenance: no})
}

// GetAllMachines implements types.MachineLister. It leaves out only dead bots, since bots that are busy,
// quarantined or in maintenance will be back.
func (e *Executor) GetAllMachines(ctx context.Context, pool types.Pool) ([]types.Machine, error) {
	return e.listBots(ctx, pool, &api.BotsRequest{IsDead: api.NullableBool_FALSE})
}

func (e *Executor) listBots(ctx context.Context, pool types.Pool, request *api.BotsRequest) ([]types.Machine, error) {
	request.Limit = pageSize
	request.Dimensions = []*api.StringPair{{Key: "pool", Value: string(pool)}}
	var machines []types.Machine
	for {
		page, err := e.bots.ListBots(ctx, request)
		if err != nil {
			return nil, e.callError("ListBots", err)
		}
		for _, bot := range page.GetItems() {
			m := types.Machine{ID: types.MachineID(bot.GetBotId())}
			for _, pair := range bot.GetDimensions() {
				for _, value := range pair.GetValue() {
					m.Dimensions = append(m.Dimensions, types.Dimension(pair.GetKey()+":"+value))
				}
			}
			machines = append(machines, m)
		}
		request.Cursor = page.GetCursor()
		if request.Cursor == "" {
			return machines, nil
		}
	}
}

// GetPendingTasks implements types.TaskExecutor.
func (e *Executor) GetPendingTasks(ctx context.Context, pool types.Pool) ([]types.PendingTask, error) {
	request := &api.TasksWithPerfRequest{
		Limit: pageSize, State: api.StateQuery_QUERY_PENDING, Tags: []string{"pool:" + string(pool), ownTag},
		Start: timestamppb.New(time.Now().Add(-e.lookBack(pool))),
	}
	var pending []types.PendingTask
	for {
		page, err := e.tasks.ListTasks(ctx, request)
		if err != nil {
			return nil, e.callError("ListTasks", err)
		}
		for _, task := range page.GetItems() {
			// Any task can be given a "pool" tag, so the dimensions decide.
			if t := readTags(task.GetTags()); t.dimensions.Pool() == pool {
				pending = append(pending, types.PendingTask{ID: t.id, Dimensions: t.dimensions})
			}
		}
		request.Cursor = page.GetCursor()
		if request.Cursor == "" {
			return pending, nil
		}
	}
}

func (e *Executor) noteExpiration(pool types.Pool, expiration time.Duration) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.expirations[pool] = max(e.expirations[pool], expiration)
}

// lookBack returns how long ago a task of the pool that is still pending may have been created.
func (e *Executor) lookBack(pool types.Pool) time.Duration {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return max(minLookBack, min(max(e.options.Expirations[pool], e.expirations[pool]), maxExpiration)+clockSlack)
}

// FindTask implements types.TaskFinder.
func (e *Executor) FindTask(ctx context.Context, pool types.Pool, id types.TaskID) (types.TaskResult, error) {
	page, err := e.tasks.ListTasks(ctx, &api.TasksWithPerfRequest{
		Limit: 1, State: api.StateQuery_QUERY_ALL, Tags: []string{"pool:" + string(pool), idKey + ":" + string(id)},
	})
	if err != nil {
		return types.TaskResult{}, e.callError("ListTasks", err)
	}
	if len(page.GetItems()) == 0 {
		return types.TaskResult{}, fmt.Errorf("%w: %q", types.ErrUnknownTask, id)
	}
	return e.convertResult(page.GetItems()[0])
}
