// Package rpc implements the API, for its clients and for our own pages. It
// checks what is asked, but not who asks: package server has done that.
package rpc

import (
	"slices"
	"sync"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/engine/loop"
	"github.com/scheduler/scheduler/internal/source/repo"
	"github.com/scheduler/scheduler/internal/source/repowatch"
	"github.com/scheduler/scheduler/internal/storage/cas"
	"github.com/scheduler/scheduler/internal/workers/fleet"
	"github.com/scheduler/scheduler/types"
)

// Options are all that the API works with.
type Options struct {
	Requests *loop.Requests
	DB       db.DB
	Store    *cas.Store
	Watchers []*repowatch.Watcher
	Pools    []loop.Pool
	Fleet    *fleet.Executor
	// LogFile and ExecutorURL return "" for a task that has none.
	LogFile, ExecutorURL func(*types.Task) string
	TraceURL             string
}

// API implements the service's handler.
type API struct {
	Options

	mutex        sync.Mutex
	descriptions map[types.RepoState]repo.Description
}

var _ pb.SchedulerServiceHandler = (*API)(nil)

// New returns the API.
func New(options Options) *API { return &API{Options: options} }

func (a *API) pool(name types.Pool) *loop.Pool {
	if i := slices.IndexFunc(a.Pools, func(p loop.Pool) bool { return p.Name == name }); i >= 0 {
		return &a.Pools[i]
	}
	return nil
}
