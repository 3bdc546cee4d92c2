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

// A call that times out leaves its HTTP/2 connection in use. Only a ping finds
// one that has died in silence, which would else fail every call for many minutes.
const (
	PingAfter   = 30 * time.Second
	PingTimeout = 15 * time.Second
)

// KeepAlive has a gRPC connection with calls under way pinged.
func KeepAlive() grpc.DialOption {
	return grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * PingAfter, Timeout: PingTimeout})
}

// reconnectSoon replaces gRPC's longest pause, of two minutes, which would prolong an outage by as much.
func reconnectSoon() grpc.DialOption {
	pauses := backoff.DefaultConfig
	pauses.MaxDelay = 3 * time.Second
	return grpc.WithConnectParams(grpc.ConnectParams{Backoff: pauses, MinConnectTimeout: 20 * time.Second})
}

// PerCall gives each call of gRPC or pRPC a token, within the call's own deadline.
// The library's own waits for it regardless, each call in its turn.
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
