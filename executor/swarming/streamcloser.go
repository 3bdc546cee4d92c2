package swarming

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// farewellTimeout bounds the wait for the server to end its side of a stream.
const farewellTimeout = 500 * time.Millisecond

// farewell closes a pull's stream before canceling it. Google's client only cancels,
// and Google's emulator goes on handing messages to such a stream, so that a
// restarted service would get few.
type farewell struct{ sync.WaitGroup }

func (f *farewell) intercept(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, start grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	whileStarting := context.AfterFunc(ctx, end)
	inner, err := start(life, desc, conn, method, options...)
	if whileStarting(); err != nil {
		end()
		return nil, err
	}
	stream := &closableStream{ClientStream: inner, end: end}
	f.Go(func() {
		select {
		case <-ctx.Done():
			defer time.AfterFunc(farewellTimeout, end).Stop()
			_ = stream.CloseSend() // it never fails
			<-life.Done()
		case <-life.Done():
		}
	})
	return stream, nil
}

// closableStream can be closed while it is being sent on.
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
