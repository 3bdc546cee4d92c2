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
)

// longestTail bounds what one request for the end of a log holds in memory.
const longestTail = 1 << 20

func number(r *http.Request, key string, most int64) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get(key), "0"), 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, connect.NewError(connect.CodeInvalidArgument, fmt.Errorf("%s must be a number of bytes, up to %d", key, most))
	}
	return n, nil
}

// log serves plain text from ?offset on. With ?tail it leaves out all but so many bytes at the end.
func (s *Server) log(w http.ResponseWriter, r *http.Request) {
	offset, offsetErr := number(r, "offset", 1<<50)
	tail, err := number(r, "tail", longestTail)
	if err := cmp.Or(offsetErr, err); err != nil {
		refuseAsText(w, r, err)
		return
	}
	log, ended, err := s.API.OpenLog(r.Context(), r.PathValue("id"), offset)
	if err != nil {
		refuseAsText(w, r, err)
		return
	}
	defer log.Close()
	var content io.Reader = log
	if tail > 0 {
		if content, offset, err = endOf(log, offset, tail); err != nil {
			refuseAsText(w, r, err)
			return
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Log-Offset", strconv.FormatInt(offset, 10))
	w.Header().Set("Log-Ended", strconv.FormatBool(ended))
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // else a part would pass for the whole
	}
}

// endOf returns the last bytes of a log that is open at an offset, and where they begin.
func endOf(log io.Reader, offset, tail int64) (io.Reader, int64, error) {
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
		offset += int64(len(end.Next(max(0, end.Len()-int(tail)))))
		if errors.Is(err, io.EOF) {
			return &end, offset, nil
		} else if err != nil {
			return nil, 0, err
		}
	}
}

// output serves a file as a download, whatever it holds.
func (s *Server) output(w http.ResponseWriter, r *http.Request) {
	copyTo, err := s.API.FindOutput(r.Context(), r.PathValue("id"), r.PathValue("path"))
	if err != nil {
		refuseAsText(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(r.PathValue("path"))}), "attachment"))
	// It has no Content-Length: damage shows only after the last byte, and the download must then fail.
	counted := &countingWriter{Writer: w}
	if err := copyTo(counted); err != nil && counted.bytes == 0 {
		w.Header().Del("Content-Disposition")
		refuseAsText(w, r, err)
	} else if err != nil {
		panic(http.ErrAbortHandler)
	}
}

type countingWriter struct {
	io.Writer
	bytes int
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.bytes += len(data)
	return w.Writer.Write(data)
}
