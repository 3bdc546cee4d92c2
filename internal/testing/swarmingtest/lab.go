// Package swarmingtest runs a Swarming server for tests, on loopback. A Lab combines LUCI's own request handlers over
// its in-memory datastore, a content store (CAS), a Pub/Sub topic, and bots that run real processes. LUCI leaves the
// matching of tasks to bots to a closed service, so this package does that itself.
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
	// Pools are the pools that the server is configured with.
	Pools []types.Pool
	// ServiceAccounts lists the accounts that tasks may act as.
	ServiceAccounts []string
	// PubSub, if set, is the address of an emulator, in which the lab creates its topic and subscription.
	PubSub string
	// Run, if set, gives each task's outcome, and no process is started.
	Run func(context.Context, *Request) Outcome
}

// Fault intercepts a call to the server. It may call handle to let the call take effect, or not. The caller gets the
// error that it returns.
type Fault func(ctx context.Context, method string, request proto.Message, handle func() error) error

// Lab is one Swarming server with its bots.
type Lab struct {
	// Handler serves Swarming's API, and Host is the URL at which it listens.
	Handler http.Handler
	Host    string
	CAS     *CAS
	// PubSub is nil unless Options.PubSub is set.
	PubSub *PubSub

	t       testing.TB
	options Options
	ctx     context.Context
	config  *cfg.Provider
	manager tasks.Manager
	// goroutines must all return before the test ends.
	goroutines sync.WaitGroup

	// transactions serializes writes to the datastore, which retries conflicts only a few times. It also guards bots
	// and queue.
	transactions sync.Mutex
	bots         []*bot
	// queue holds the pending tasks, oldest first.
	queue []*model.TaskRequest

	// mutex guards calls and fault.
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
	l.ctx = ctx
	l.config = cfgtest.MockConfigs(ctx, configs)
	l.manager = tasks.NewManager(queues, "project", "test", nil, true)
	queues.EnqueueRBE.AttachHandler(l.enqueue)
	queues.CancelRBE.AttachHandler(func(context.Context, proto.Message) error { return nil })
	queues.PubSubNotify.AttachHandler(l.notify)
	l.goroutines.Go(func() { deliveries.Run(ctx) })

	server := httptest.NewUnstartedServer(l.newHandler())
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	l.Handler, l.Host = server.Config.Handler, server.URL
	t.Cleanup(func() {
		cancel()
		server.Close()
		l.goroutines.Wait()
	})
	return l
}

// permissions grants the caller exactly what docs/swarming.md asks for, so that the tests show that list to be enough.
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
	luciInterceptor := rpcs.ServerInterceptor(l.config, []string{stubs.Bots_ServiceDesc.ServiceName, stubs.Tasks_ServiceDesc.ServiceName}).Unary()
	server := &prpc.Server{UnaryServerInterceptor: func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		method := path.Base(info.FullMethod)
		handle := func() (err error) {
			if method == "NewTask" || method == "CancelTask" {
				l.transactions.Lock()
				defer l.transactions.Unlock()
			}
			response, err = luciInterceptor(ctx, request, info, handler)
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

// Context returns the context that the server's handlers need, which holds its datastore.
func (l *Lab) Context() context.Context { return l.ctx }

// SetFault sets the function that intercepts every call. Nil removes it.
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

// ExecutorOptions returns the options that connect an executor to the lab.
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

// Earlier starts a second server on the same datastore, with a clock that is behind, and returns its URL. Tasks created
// through it are never given to a bot.
func (l *Lab) Earlier(by time.Duration) (host string) {
	ctx, _ := tq.TestingContext(clock.Set(l.ctx, earlierClock{clock.GetSystemClock(), by}), nil)
	server := httptest.NewUnstartedServer(l.Handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	l.t.Cleanup(server.Close)
	return server.URL
}

// must fails the test on an error, unless the lab is shutting down. Any goroutine may call it.
func (l *Lab) must(err error) {
	if err != nil && l.ctx.Err() == nil {
		l.t.Errorf("in the lab: %v", err)
	}
}
