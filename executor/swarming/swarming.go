// Package swarming is an executor that runs tasks on LUCI Swarming, through its v2 pRPC API. Files travel
// through a content store that has the Remote Execution API, and hints arrive through Pub/Sub. As in
// [types.TaskExecutor], a "task" in this package is one attempt.
//
// The executor makes each call to Swarming once. Its caller sets the deadlines, and repeats the calls that
// fail.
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
	// maxTriggers bounds how many of one pool's triggers are in progress at once.
	maxTriggers = 64
	// pageSize is the most items that Swarming lists, or looks up, in one call.
	pageSize = 1000
)

// Options say which Swarming server to use, and how. Only Host is required.
//
// A host or an endpoint is HOST[:PORT], optionally after http:// or https://. A loopback address gets
// plain HTTP and no credentials, unless it starts with https://.
type Options struct {
	// Host is the Swarming server.
	Host string
	// Realm is the LUCI realm of the tasks, as "project:name". The default is the pool's own.
	Realm string
	// Priority goes from 1, the most urgent, to 255. The default is 90.
	Priority int
	// SkipPoolTemplate prevents a pool's task template from adding to our tasks.
	SkipPoolTemplate bool
	// KeyFile is the path of a service account's key. The default is Google's application default
	// credentials.
	KeyFile string

	// CASInstance is the content store's instance, as "projects/P/instances/I". Without it, no task can have inputs.
	CASInstance string
	// CASEndpoint is the content store's server. The default is Google's.
	CASEndpoint string
	// Topic is the full name of the Pub/Sub topic on which Swarming is to announce changes to tasks.
	Topic string
	// Subscription is the full name of a pull subscription to Topic. Without it, there are no hints.
	Subscription string
	// PubSubEndpoint is the Pub/Sub server. The default is Google's. PUBSUB_EMULATOR_HOST overrides it.
	PubSubEndpoint string

	// Expirations holds each pool's default expiration. Pending tasks are looked for at least that far
	// back.
	Expirations map[types.Pool]time.Duration
	// Log is by default slog.Default().
	Log *slog.Logger
}

// Executor implements [types.TaskExecutor], [types.TaskFinder], [types.Notifier], [types.LogReader],
// [types.MachineLister], [types.BlobStore] and [types.RequestChecker].
type Executor struct {
	options Options
	host    google.Endpoint
	// transport holds the connections of the http client, which wraps it for tracing.
	transport *http.Transport
	http      *http.Client
	// tokens is nil for a host that gets no credentials.
	tokens  credentials.PerRPCCredentials
	bots    stubs.BotsClient
	tasks   stubs.TasksClient
	results *resultReader
	files   contentStore

	mutex sync.Mutex
	// triggers has a client for each pool, so that one whose triggers hang holds up no other.
	triggers map[types.Pool]stubs.TasksClient
	// expirations holds the longest expiration that a task of each pool is known to have.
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
	options.Priority = cmp.Or(options.Priority, defaultPriority)
	options.Log = cmp.Or(options.Log, slog.Default())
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

// newClient returns a client that makes at most maxAtOnce calls at a time, or any number for zero.
func (e *Executor) newClient(maxAtOnce int) *prpc.Client {
	return &prpc.Client{
		Host: e.host.Host, C: e.http, MaxConcurrentRequests: maxAtOnce,
		Options: &prpc.Options{Insecure: e.host.Plain, UserAgent: "scheduler", PerRPCCredentials: e.tokens},
	}
}

// Close closes the connections. The tasks run on.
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
		// The client would report a request that cannot be encoded as an internal error, which is retried.
		_, err = proto.Marshal(converted)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", types.ErrRejected, err)
	}
	converted.EvaluateOnly = evaluateOnly
	response, err := e.triggerClient(request.Dimensions.Pool()).NewTask(ctx, converted)
	return response, e.callError("NewTask", err)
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
	return e.callError("CancelTask", err)
}

func unknown(id types.ExecutorTaskID) error { return fmt.Errorf("%w: %q", types.ErrUnknownTask, id) }

// callError describes the error of a call to Swarming, or returns nil for none. It wraps types.ErrRejected
// around the kinds that a repeat would only get again.
func (e *Executor) callError(method string, err error) error {
	switch s := status.Convert(err); s.Code() {
	case codes.OK:
		return nil
	case codes.InvalidArgument, codes.PermissionDenied, codes.FailedPrecondition:
		return fmt.Errorf("%s %w %s: %s", e.host.Host, types.ErrRejected, method, s.Message())
	default:
		return fmt.Errorf("%s failed at %s: %s: %s", e.host.Host, method, s.Code(), s.Message())
	}
}
