// Package swarming runs tasks on LUCI Swarming, through its v2 pRPC API. Files
// travel through a Remote Execution content store, and hints through Pub/Sub.
//
// It makes each call to Swarming once. The caller sets deadlines and repeats.
package swarming

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"go.chromium.org/luci/grpc/prpc"
	api "go.chromium.org/luci/swarming/proto/api_v2"
	stubs "go.chromium.org/luci/swarming/proto/api_v2/grpcpb"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/scheduler/scheduler/internal/base/google"
	"github.com/scheduler/scheduler/types"
)

const (
	defaultPriority = 90
	// maxTriggers is how many of one pool's triggers are under way at once.
	maxTriggers = 64
	// pageSize is the most that Swarming lists, or looks up, in one call.
	pageSize = 1000
)

// Options say which Swarming to use, and how. Only Host is needed.
//
// A host or an endpoint is HOST[:PORT], or that after http:// or https://. A
// loopback one gets plain HTTP and no credentials, unless it says https://.
type Options struct {
	Host string
	// Realm is that of the tasks, as "project:name". The default is the pool's own.
	Realm string
	// Priority goes from 1, the most urgent, to 255. The default is 90.
	Priority int
	// SkipPoolTemplate keeps a pool's task template from adding to our tasks.
	SkipPoolTemplate bool
	// KeyFile is a service account's. The default is Google's application default credentials.
	KeyFile string

	// CASInstance is "projects/P/instances/I". Without it no task can have inputs.
	CASInstance, CASEndpoint string
	// Topic is where Swarming is to publish, and Subscription where that arrives. Both are full names.
	Topic, Subscription, PubSubEndpoint string

	// Expirations holds each pool's default, as far back as which pending tasks are looked for.
	Expirations map[types.Pool]time.Duration
	Log         *slog.Logger
}

// Executor implements types.TaskExecutor and all of its optional interfaces.
type Executor struct {
	options Options
	host    google.Endpoint
	// transport is beneath http, and holds its connections.
	transport *http.Transport
	http      *http.Client
	tokens    credentials.PerRPCCredentials
	bots      stubs.BotsClient
	tasks     stubs.TasksClient
	results   *resultReader
	files     contentStore

	mutex sync.Mutex
	// triggers has a client for each pool, so that one whose triggers hang holds up no other.
	triggers map[types.Pool]stubs.TasksClient
	// expirations holds the longest that each pool's tasks are known to have.
	expirations map[types.Pool]time.Duration
}

var (
	_ types.TaskExecutor   = (*Executor)(nil)
	_ types.TaskFinder     = (*Executor)(nil)
	_ types.Notifier       = (*Executor)(nil)
	_ types.LogReader      = (*Executor)(nil)
	_ types.MachineLister  = (*Executor)(nil)
	_ types.BlobStore      = (*Executor)(nil)
	_ types.RequestChecker = (*Executor)(nil)
)

// New returns an executor. It finds the credentials for Swarming, and calls nothing yet.
func New(ctx context.Context, options Options) (*Executor, error) {
	host, err := google.ParseEndpoint(options.Host)
	if err != nil {
		return nil, fmt.Errorf("the Swarming host %q: %w", options.Host, err)
	}
	options.Priority, options.Log = cmp.Or(options.Priority, defaultPriority), cmp.Or(options.Log, slog.Default())
	e := &Executor{
		options: options, host: host, transport: http.DefaultTransport.(*http.Transport).Clone(),
		triggers: map[types.Pool]stubs.TasksClient{}, expirations: map[types.Pool]time.Duration{},
	}
	e.transport.MaxIdleConnsPerHost = maxTriggers
	e.transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: google.PingAfter, PingTimeout: google.PingTimeout}
	e.http = &http.Client{Transport: otelhttp.NewTransport(e.transport, otelhttp.WithSpanNameFormatter(func(_ string, r *http.Request) string {
		return r.Method + " " + r.URL.Path
	}))}
	if !host.Plain {
		found, err := google.Credentials(ctx, options.KeyFile, google.EmailScope)
		if err != nil {
			return nil, err
		}
		e.tokens = google.PerCall(found.TokenSource)
	}
	e.bots, e.tasks = stubs.NewBotsClient(e.newClient(0)), stubs.NewTasksClient(e.newClient(0))
	e.results = &resultReader{read: e.readResults}
	return e, nil
}

func (e *Executor) newClient(maxAtOnce int) *prpc.Client {
	return &prpc.Client{
		Host: e.host.Host, C: e.http, MaxConcurrentRequests: maxAtOnce,
		Options: &prpc.Options{Insecure: e.host.Plain, UserAgent: "scheduler", PerRPCCredentials: e.tokens},
	}
}

// Close lets go of the connections. Tasks go on.
func (e *Executor) Close() error {
	e.transport.CloseIdleConnections()
	return e.files.close()
}

// TaskURL returns the address of a task's page in Swarming.
func (e *Executor) TaskURL(id types.ExecutorTaskID) string {
	scheme := "https://"
	if e.host.Plain {
		scheme = "http://"
	}
	return scheme + e.host.Host + "/task?id=" + string(id)
}

// TriggerTask implements types.TaskExecutor.
func (e *Executor) TriggerTask(ctx context.Context, request *types.TaskRequest) (types.TaskResult, error) {
	e.noteExpiration(request.Dimensions.Pool(), expirationOf(request))
	response, err := e.newTask(ctx, request, false)
	if err != nil {
		return types.TaskResult{}, err
	}
	if response.GetTaskResult() == nil && validID(response.GetTaskId()) {
		return types.TaskResult{ExecutorID: types.ExecutorTaskID(response.GetTaskId()), Status: types.TaskPending}, nil
	}
	return e.convertResult(response.GetTaskResult())
}

// CheckRequest implements types.RequestChecker.
func (e *Executor) CheckRequest(ctx context.Context, request *types.TaskRequest) error {
	_, err := e.newTask(ctx, request, true)
	return err
}

func (e *Executor) newTask(ctx context.Context, request *types.TaskRequest, evaluateOnly bool) (*api.TaskRequestMetadataResponse, error) {
	converted, err := e.convertRequest(request)
	if err == nil {
		_, err = proto.Marshal(converted) // the client would call this an internal error, which is worth repeating
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", types.ErrRejected, err)
	}
	converted.EvaluateOnly = evaluateOnly
	response, err := e.triggerClient(request.Dimensions.Pool()).NewTask(ctx, converted)
	return response, e.failure("NewTask", err)
}

func (e *Executor) triggerClient(pool types.Pool) stubs.TasksClient {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.triggers[pool] == nil {
		e.triggers[pool] = stubs.NewTasksClient(e.newClient(maxTriggers))
	}
	return e.triggers[pool]
}

// CancelTask implements types.TaskExecutor.
func (e *Executor) CancelTask(ctx context.Context, id types.ExecutorTaskID) error {
	if !validID(string(id)) {
		return unknown(id)
	}
	_, err := e.tasks.CancelTask(ctx, &api.TaskCancelRequest{TaskId: string(id), KillRunning: true})
	if status.Code(err) == codes.NotFound {
		return unknown(id)
	}
	return e.failure("CancelTask", err)
}

func unknown(id types.ExecutorTaskID) error { return fmt.Errorf("%w: %q", types.ErrUnknownTask, id) }

// failure words the error of a call, and marks the kinds that another would only repeat.
func (e *Executor) failure(method string, err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.OK:
		return nil
	case codes.InvalidArgument, codes.PermissionDenied, codes.FailedPrecondition:
		return fmt.Errorf("%s %w %s: %s", e.host.Host, types.ErrRejected, method, s.Message())
	default:
		return fmt.Errorf("%s failed at %s: %s: %s", e.host.Host, method, s.Code(), s.Message())
	}
}
