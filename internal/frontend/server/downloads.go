package server

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"

	"connectrpc.com/connect"

	"github.com/scheduler/scheduler/internal/frontend/format"
)

// maxTailBytes limits how much of a log one request for its end can hold in memory.
const maxTailBytes = 1 << 20

// byteCount parses a field of the query, which is 0 if it is absent.
func byteCount(r *http.Request, key string, limit int64) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get(key), "0"), 10, 64)
	if err != nil || n < 0 || n > limit {
		return 0, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("%s must be a number of bytes, up to %d", key, limit))
	}
	return n, nil
}

// serveLog sends a task's log as plain text, starting at the byte ?offset. With ?tail, it sends at most that many bytes
// from the end. The header Log-Offset says where the response begins, and Log-Ended whether the log is complete.
func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	offset, offsetErr := byteCount(r, "offset", 1<<50)
	tail, err := byteCount(r, "tail", maxTailBytes)
	if err := cmp.Or(offsetErr, err); err != nil {
		writeTextError(w, r, err)
		return
	}
	log, ended, err := s.API.OpenLog(r.Context(), r.PathValue("id"), offset)
	if err != nil {
		writeTextError(w, r, err)
		return
	}
	defer log.Close()
	var content io.Reader = log
	if tail > 0 {
		content, offset, err = tailOf(log, offset, tail)
		if err != nil {
			writeTextError(w, r, err)
			return
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Log-Offset", strconv.FormatInt(offset, 10))
	w.Header().Set("Log-Ended", strconv.FormatBool(ended))
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // break the connection, so that the client cannot take a part for the whole
	}
}

// tailOf takes a log that is open at an offset. It returns at most tail bytes from the end, and the offset at which
// they begin. A log that cannot seek is read through, with at most twice tail bytes in memory.
func tailOf(log io.Reader, offset, tail int64) (io.Reader, int64, error) {
	if file, isFile := log.(io.Seeker); isFile {
		size, err := file.Seek(0, io.SeekEnd)
		if err == nil {
			offset, err = file.Seek(max(offset, size-tail), io.SeekStart)
		}
		return io.LimitReader(log, tail), offset, err
	}
	var end bytes.Buffer
	for {
		_, err := io.CopyN(&end, log, tail)
		dropped := end.Next(max(0, end.Len()-int(tail)))
		offset += int64(len(dropped))
		if errors.Is(err, io.EOF) {
			return &end, offset, nil
		}
		if err != nil {
			return nil, 0, err
		}
	}
}

// serveOutput sends an output file. So that a browser never runs what a task has written, it is a download, or plain text
// if it is a service's log.
func (s *Server) serveOutput(w http.ResponseWriter, r *http.Request) {
	copyTo, err := s.API.FindOutput(r.Context(), r.PathValue("id"), r.PathValue("path"))
	if err != nil {
		writeTextError(w, r, err)
		return
	}
	if format.ServiceOfLog(r.PathValue("path")) != "" {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	} else {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(r.PathValue("path"))}), "attachment"))
	}
	// A corrupt file is detected only after its last byte. Without a Content-Length, the download can still fail then.
	counted := &countingWriter{Writer: w}
	if err := copyTo(counted); err != nil {
		if counted.bytes > 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Del("Content-Disposition")
		writeTextError(w, r, err)
	}
}

// countingWriter tells whether a response has begun, after which its status cannot be changed.
type countingWriter struct {
	io.Writer
	bytes int
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.bytes += len(data)
	return w.Writer.Write(data)
}
