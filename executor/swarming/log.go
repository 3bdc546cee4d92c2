package swarming

import (
	"bytes"
	"context"
	"io"

	api "go.chromium.org/luci/swarming/proto/api_v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/scheduler/scheduler/types"
)

const logPageBytes = 4 << 20

// OpenLog implements types.LogReader.
func (e *Executor) OpenLog(ctx context.Context, id types.ExecutorTaskID, offset int64) (io.ReadCloser, error) {
	if !validID(string(id)) {
		return nil, unknown(id)
	}
	log := &logReader{offset: offset, readPage: func(offset int64) ([]byte, error) {
		page, err := e.tasks.GetStdout(ctx, &api.TaskIdWithOffsetRequest{TaskId: string(id), Offset: offset, Length: logPageBytes})
		if status.Code(err) == codes.NotFound {
			return nil, unknown(id)
		}
		return page.GetOutput(), e.callError("GetStdout", err)
	}}
	if err := log.nextPage(); err != nil {
		return nil, err
	}
	return io.NopCloser(log), nil
}

// logReader reads a log a page at a time. A page that is not full is the last.
type logReader struct {
	readPage func(offset int64) ([]byte, error)
	page     bytes.Reader
	// offset is where the next page starts.
	offset int64
}

func (l *logReader) nextPage() error {
	data, err := l.readPage(l.offset)
	if err == nil {
		l.page.Reset(data)
		l.offset += int64(len(data))
	}
	return err
}

func (l *logReader) Read(to []byte) (int, error) {
	if l.page.Len() == 0 && l.page.Size() == logPageBytes {
		if err := l.nextPage(); err != nil {
			return 0, err
		}
	}
	return l.page.Read(to)
}
