package google

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
)

// These settings find an HTTP/2 connection that has died without being closed. A call that times out leaves its
// connection in use, so without pings such a connection would fail every call for many minutes.
const (
	// PingAfter is how long a connection may be silent before it is pinged.
	PingAfter = 30 * time.Second
	// PingTimeout is how long the answer may take before the connection is closed.
	PingTimeout = 15 * time.Second
)

// KeepAlive returns the option that pings a gRPC connection while it has calls under way.
func KeepAlive() grpc.DialOption {
	return grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * PingAfter, Timeout: PingTimeout})
}

// reconnectSoon shortens the longest pause between gRPC's tries to connect. The default of two minutes would prolong
// an outage by as much.
func reconnectSoon() grpc.DialOption {
	pauses := backoff.DefaultConfig
	pauses.MaxDelay = 3 * time.Second
	return grpc.WithConnectParams(grpc.ConnectParams{Backoff: pauses, MinConnectTimeout: 20 * time.Second})
}

// PerCall returns credentials that add a token to each gRPC or pRPC call. Concurrent calls share one fetch of the
// token, and each waits for it only until its own deadline. With gRPC's own credentials, the calls would wait one
// after another, and past their deadlines.
func PerCall(source oauth2.TokenSource) credentials.PerRPCCredentials {
	return &perCall{source: source}
}

type perCall struct {
	source   oauth2.TokenSource
	fetching singleflight.Group
}

func (p *perCall) RequireTransportSecurity() bool { return true }

func (p *perCall) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	select {
	case fetched := <-p.fetching.DoChan("", func() (any, error) { return p.source.Token() }):
		if fetched.Err != nil {
			return nil, fetched.Err
		}
		token := fetched.Val.(*oauth2.Token)
		return map[string]string{"authorization": token.Type() + " " + token.AccessToken}, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for a token: %w", ctx.Err())
	}
}
