package client

import (
	"net/http"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// Workers has two clients of the workers' protocol: by gRPC, and for a proxy that has no HTTP/2.
type Workers struct {
	Place
	GRPC, HTTP1 pb.WorkerServiceClient
	transports  [2]*transport
}

// NewWorkers does not connect yet.
func NewWorkers(o Options) (*Workers, error) {
	u, two, err := o.open()
	if err != nil {
		return nil, err
	}
	_, one, _ := o.open() // as above
	one.Protocols, two.Protocols = new(http.Protocols), new(http.Protocols)
	one.Protocols.SetHTTP1(true)
	two.Protocols.SetHTTP2(true)
	two.Protocols.SetUnencryptedHTTP2(true)
	// All calls share one connection, which must not stay in use once it is dead.
	two.HTTP2 = &http.HTTP2Config{SendPingTimeout: 25 * time.Second, PingTimeout: 10 * time.Second}
	if one.TLSClientConfig != nil {
		one.TLSClientConfig.NextProtos = nil
	}
	return &Workers{
		Place: Place{u.String()}, transports: [2]*transport{one, two},
		GRPC:  pb.NewWorkerServiceClient(two.client(), u.String(), connect.WithGRPC(), withoutCompression),
		HTTP1: pb.NewWorkerServiceClient(one.client(), u.String(), withoutCompression),
	}, nil
}

// Close ends the idle connections.
func (w *Workers) Close() {
	for _, t := range w.transports {
		t.CloseIdleConnections()
	}
}
