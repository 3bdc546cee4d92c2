package server

import (
	"context"
	"fmt"
	"net/http"
	"path"

	"connectrpc.com/connect"
	"connectrpc.com/grpcreflect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/internal/frontend/rpc"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/protocol/apijson"
	"github.com/scheduler/scheduler/types"
)

// addAPI gives each method a route. One that is not marked as free of side effects needs an editor.
func (s *Server) addAPI() {
	options, refuse := handlerOptions(maxRequestBytes, finisher{})
	prefix, handler := pb.NewSchedulerServiceHandler(s.API, options...)
	methods := pb.File_scheduler_v1_scheduler_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		method := methods.Get(i)
		route := access.Route{Pattern: prefix + string(method.Name()), Role: types.RoleEditor, Handler: handler.ServeHTTP}
		if method.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel() == descriptorpb.MethodOptions_NO_SIDE_EFFECTS {
			route.Role = types.RoleViewer
		}
		s.add(kind{transfer: method.IsStreamingServer() || method.Name() == "WatchTask", refuse: refuse}, route)
	}
	s.addUnknown(prefix, refuse)
	reflector := grpcreflect.NewStaticReflector(pb.SchedulerServiceName)
	for _, newHandler := range []func(*grpcreflect.Reflector, ...connect.HandlerOption) (string, http.Handler){grpcreflect.NewHandlerV1, grpcreflect.NewHandlerV1Alpha} {
		prefix, handler := newHandler(reflector)
		s.add(kind{refuse: refuse}, access.Route{Pattern: prefix, Role: types.RoleViewer, Handler: handler.ServeHTTP})
	}
}

// addWorkers serves the workers' protocol. What it sends was checked before, and is not mended.
func (s *Server) addWorkers() {
	options, refuse := handlerOptions(maxWorkerBytes, connect.UnaryInterceptorFunc(classify))
	prefix, handler := pb.NewWorkerServiceHandler(s.Workers, options...)
	methods := pb.File_scheduler_v1_worker_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		s.add(kind{refuse: refuse}, access.Route{Pattern: prefix + string(methods.Get(i).Name()), Role: types.RoleWorker, Handler: handler.ServeHTTP})
	}
	s.addUnknown(prefix, refuse)
}

func handlerOptions(maxBytes int, interceptor connect.Interceptor) ([]connect.HandlerOption, refuser) {
	options := []connect.HandlerOption{
		connect.WithCodec(apijson.Codec("json")), connect.WithCodec(apijson.Codec("json; charset=utf-8")),
		connect.WithReadMaxBytes(maxBytes), connect.WithCompressMinBytes(1 << 10), connect.WithInterceptors(interceptor),
	}
	errorWriter := connect.NewErrorWriter(options...)
	return options, func(w http.ResponseWriter, r *http.Request, err error) {
		_ = errorWriter.Write(w, r, rpc.Classify(err)) // the client is gone
	}
}

func (s *Server) addUnknown(prefix string, refuse refuser) {
	s.add(kind{refuse: refuse}, access.Route{Pattern: prefix, Role: access.Anyone, Handler: func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, connect.NewError(connect.CodeUnimplemented, fmt.Errorf("this version of the service has no method %.100q", path.Base(r.URL.Path))))
	}})
}

func classify(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		if err != nil {
			return nil, rpc.Classify(err)
		}
		return response, nil
	}
}

// finisher gives errors their codes, and makes answers fit to send.
type finisher struct{}

func (finisher) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := classify(next)(ctx, request)
		if err == nil {
			rpc.MendText(response.Any().(proto.Message).ProtoReflect())
		}
		return response, err
	}
}

func (finisher) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		if err := next(ctx, conn); err != nil {
			return rpc.Classify(err)
		}
		return nil
	}
}

func (finisher) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}
