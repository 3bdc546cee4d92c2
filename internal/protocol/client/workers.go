package client

import (
	"net/http"
	"time"

	"connectrpc.com/connect"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
)

// Workers holds two clients of the workers' protocol, for the same service.
type Workers struct {
	Address
	// GRPC uses gRPC over HTTP/2.
	GRPC pb.WorkerServiceClient
	// HTTP1 uses the Connect protocol over HTTP/1.1, for a proxy that does not pass HTTP/2 on.
	HTTP1      pb.WorkerServiceClient
	transports [2]*transport
}

// NewWorkers checks the options and returns the clients. It does not connect until the first call.
func NewWorkers(o Options) (*Workers, error) {
	u, http2, err := o.open()
	if err != nil {
		return nil, err
	}
	_, http1, _ := o.open() // the same options have just been accepted
	http1.Protocols = new(http.Protocols)
	http1.Protocols.SetHTTP1(true)
	http2.Protocols = new(http.Protocols)
	http2.Protocols.SetHTTP2(true)
	http2.Protocols.SetUnencryptedHTTP2(true)
	// All calls share one connection. Pings find out when it has died, so that it is replaced.
	http2.HTTP2 = &http.HTTP2Config{SendPingTimeout: 25 * time.Second, PingTimeout: 10 * time.Second}
	if http1.TLSClientConfig != nil {
		// A clone of the default transport offers HTTP/2 in the TLS handshake.
		http1.TLSClientConfig.NextProtos = nil
	}
	return &Workers{
		Address: Address{u.String()}, transports: [2]*transport{http1, http2},
		GRPC:  pb.NewWorkerServiceClient(http2.client(), u.String(), connect.WithGRPC(), withoutCompression),
		HTTP1: pb.NewWorkerServiceClient(http1.client(), u.String(), withoutCompression),
	}, nil
}

// Close closes the idle connections.
func (w *Workers) Close() {
	for _, t := range w.transports {
		t.CloseIdleConnections()
	}
}
