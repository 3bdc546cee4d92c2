package swarming

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// closeTimeout bounds the wait for the server to end its side of a stream.
const closeTimeout = 500 * time.Millisecond

// streamCloser is a gRPC interceptor that closes a pull's stream before canceling it.
// Google's client only cancels, and Google's emulator goes on handing messages to such a stream,
// so a restarted service would get few of them. Wait returns once all streams have ended.
type streamCloser struct{ sync.WaitGroup }

func (f *streamCloser) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	// Until the stream has started, the end of ctx cancels it at once.
	stopCanceling := context.AfterFunc(ctx, end)
	inner, err := start(life, desc, conn, method, options...)
	stopCanceling()
	if err != nil {
		end()
		return nil, err
	}
	stream := &closableStream{ClientStream: inner, end: end}
	f.Go(func() {
		select {
		case <-ctx.Done():
			defer time.AfterFunc(closeTimeout, end).Stop()
			_ = stream.CloseSend() // CloseSend never fails.
			<-life.Done()
		case <-life.Done():
		}
	})
	return stream, nil
}

// closableStream is a stream on which CloseSend may be called concurrently with SendMsg.
type closableStream struct {
	grpc.ClientStream
	end     context.CancelFunc
	sending sync.Mutex
}

func (s *closableStream) SendMsg(message any) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.ClientStream.SendMsg(message)
}

func (s *closableStream) CloseSend() error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.ClientStream.CloseSend()
}

func (s *closableStream) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if err != nil {
		s.end()
	}
	return err
}
