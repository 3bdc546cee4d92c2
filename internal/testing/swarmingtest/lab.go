// Package swarmingtest is a Swarming for tests, on loopback: LUCI's own server
// handlers over its in-memory datastore, a content store, and bots that run real
// processes. What LUCI keeps internal, the matching of tasks to bots, is played here.
package swarmingtest

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	"go.chromium.org/luci/auth/identity"
	"go.chromium.org/luci/common/clock"
	"go.chromium.org/luci/gae/filter/txndefer"
	"go.chromium.org/luci/gae/impl/memory"
	"go.chromium.org/luci/gae/service/datastore"
	"go.chromium.org/luci/grpc/prpc"
	"go.chromium.org/luci/server/auth"
	"go.chromium.org/luci/server/auth/authtest"
	"go.chromium.org/luci/server/auth/realms"
	"go.chromium.org/luci/server/caching"
	"go.chromium.org/luci/server/router"
	"go.chromium.org/luci/server/secrets"
	"go.chromium.org/luci/server/tq"
	stubs "go.chromium.org/luci/swarming/proto/api_v2/grpcpb"
	"go.chromium.org/luci/swarming/server/acls"
	"go.chromium.org/luci/swarming/server/cfg"
	"go.chromium.org/luci/swarming/server/cfg/cfgtest"
	"go.chromium.org/luci/swarming/server/model"
	"go.chromium.org/luci/swarming/server/rpcs"
	"go.chromium.org/luci/swarming/server/tasks"
	"go.chromium.org/luci/swarming/server/tqtasks"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/executor/swarming"
	"github.com/scheduler/scheduler/types"
)

// The names that every lab has.
const (
	Realm        = "project:ci"
	CASInstance  = "projects/project/instances/default"
	Topic        = "projects/project/topics/tasks"
	Subscription = "projects/project/subscriptions/scheduler"

	caller    = identity.Identity("user:scheduler@example.com")
	poolRealm = "project:pools"
)

// Options describe a lab.
type Options struct {
	Pools []types.Pool
	// ServiceAccounts are those that tasks may act as.
	ServiceAccounts []string
	// PubSub, if set, is an emulator in which the lab makes its topic and subscription.
	PubSub string
	// Run, if set, stands in for the bots' processes.
	Run func(context.Context, *Request) Outcome
}

// Fault comes between a call and its handler, which it may run or not. An error is the call's.
type Fault func(ctx context.Context, method string, request proto.Message, handle func() error) error

// Lab is one Swarming server with its bots.
type Lab struct {
	// Handler is the server, and Host where it listens.
	Handler http.Handler
	Host    string
	CAS     *CAS
	PubSub  *PubSub

	t       testing.TB
	options Options
	ctx     context.Context
	config  *cfg.Provider
	manager tasks.Manager
	workers sync.WaitGroup

	// writing keeps transactions apart, since this datastore hardly retries them. It also guards bots and queue.
	writing sync.Mutex
	bots    []*bot
	queue   []*model.TaskRequest

	mutex sync.Mutex
	calls map[string]int
	fault Fault
}

// New starts a lab without bots. It ends with the test.
func New(t testing.TB, options Options) *Lab {
	l := &Lab{t: t, options: options, calls: map[string]int{}, CAS: newCAS(t)}
	if options.PubSub != "" {
		l.PubSub = newPubSub(t, options.PubSub)
	}
	ctx, cancel := context.WithCancel(txndefer.FilterRDS(memory.Use(context.Background())))
	datastore.GetTestable(ctx).AutoIndex(true)
	datastore.GetTestable(ctx).Consistent(true)
	ctx = secrets.GeneratePrimaryTinkAEADForTest(caching.WithEmptyProcessCache(ctx))
	queues := tqtasks.Register(&tq.Dispatcher{})
	ctx, deliveries := tq.TestingContext(auth.WithState(ctx, permissions(options.ServiceAccounts)), queues.TQ)
	configs := cfgtest.NewMockedConfigs()
	for _, pool := range options.Pools {
		configs.MockPool(string(pool), poolRealm)
	}
	l.ctx, l.config, l.manager = ctx, cfgtest.MockConfigs(ctx, configs), tasks.NewManager(queues, "project", "test", nil, true)
	queues.EnqueueRBE.AttachHandler(l.enqueue)
	queues.CancelRBE.AttachHandler(func(context.Context, proto.Message) error { return nil })
	queues.PubSubNotify.AttachHandler(l.notify)
	l.workers.Go(func() { deliveries.Run(ctx) })

	server := httptest.NewUnstartedServer(l.newHandler())
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	l.Handler, l.Host = server.Config.Handler, server.URL
	t.Cleanup(func() {
		cancel()
		server.Close()
		l.workers.Wait()
	})
	return l
}

// permissions are just those that docs/swarming.md asks for.
func permissions(serviceAccounts []string) auth.State {
	grants := []authtest.MockedDatum{authtest.MockPermission(caller, Realm, acls.PermTasksCreateInRealm)}
	for _, permission := range []realms.Permission{acls.PermPoolsListBots, acls.PermPoolsListTasks, acls.PermPoolsCreateTask} {
		grants = append(grants, authtest.MockPermission(caller, poolRealm, permission))
	}
	for _, account := range serviceAccounts {
		grants = append(grants, authtest.MockPermission(identity.Identity("user:"+account), Realm, acls.PermTasksActAs))
	}
	return &authtest.FakeState{Identity: caller, FakeDB: authtest.NewFakeDB(grants...)}
}

func (l *Lab) newHandler() http.Handler {
	theirs := rpcs.ServerInterceptor(l.config, []string{stubs.Bots_ServiceDesc.ServiceName, stubs.Tasks_ServiceDesc.ServiceName}).Unary()
	server := &prpc.Server{UnaryServerInterceptor: func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		method := path.Base(info.FullMethod)
		handle := func() (err error) {
			if method == "NewTask" || method == "CancelTask" {
				l.writing.Lock()
				defer l.writing.Unlock()
			}
			response, err = theirs(ctx, request, info, handler)
			return err
		}
		l.mutex.Lock()
		l.calls[method]++
		fault := l.fault
		l.mutex.Unlock()
		if fault == nil {
			err = handle()
		} else {
			err = fault(ctx, method, request.(proto.Message), handle)
		}
		return response, err
	}}
	stubs.RegisterBotsServer(server, &rpcs.BotsServer{BotQuerySplitMode: model.SplitCompletely, TasksManager: l.manager})
	stubs.RegisterTasksServer(server, &rpcs.TasksServer{TaskQuerySplitMode: model.SplitCompletely, TasksManager: l.manager})
	routes := router.New()
	server.InstallHandlers(routes, nil)
	return routes
}

// Context holds the server's datastore and all else that its handlers need.
func (l *Lab) Context() context.Context { return l.ctx }

// SetFault replaces the fault. Nil sets none.
func (l *Lab) SetFault(fault Fault) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.fault = fault
}

// Calls counts the calls of a method so far.
func (l *Lab) Calls(method string) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.calls[method]
}

// ExecutorOptions point an executor at the lab.
func (l *Lab) ExecutorOptions() swarming.Options {
	options := swarming.Options{Host: l.Host, Realm: Realm, CASInstance: CASInstance, CASEndpoint: l.CAS.Endpoint}
	if l.PubSub != nil {
		options.Topic, options.Subscription, options.PubSubEndpoint = Topic, Subscription, l.options.PubSub
	}
	return options
}

// Requests returns every task that was created, newest first.
func (l *Lab) Requests() (all []*model.TaskRequest) {
	l.must(datastore.GetAll(l.ctx, datastore.NewQuery("TaskRequest"), &all))
	return all
}

type earlierClock struct {
	clock.Clock
	by time.Duration
}

func (c earlierClock) Now() time.Time { return c.Clock.Now().Add(-c.by) }

// Earlier returns a server for the same data whose clock is behind. No bot hears of its tasks.
func (l *Lab) Earlier(by time.Duration) (host string) {
	ctx, _ := tq.TestingContext(clock.Set(l.ctx, earlierClock{clock.GetSystemClock(), by}), nil)
	server := httptest.NewUnstartedServer(l.Handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	l.t.Cleanup(server.Close)
	return server.URL
}

// must fails the test, from any goroutine, unless the lab is ending.
func (l *Lab) must(err error) {
	if err != nil && l.ctx.Err() == nil {
		l.t.Errorf("in the lab: %v", err)
	}
}
