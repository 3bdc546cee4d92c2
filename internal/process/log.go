package process

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"
)

// drainWait is how long the pipe may stay silent and open after the last process is gone.
const drainWait = 100 * time.Millisecond

// logFile copies a command's output to a file. The command gets a pipe and not
// the file itself, which "> /dev/stderr" would truncate.
type logFile struct {
	input, pipe, file *os.File
	opened            time.Time
	// lastOutput is the time from opened to the latest output.
	lastOutput atomic.Int64
	draining   atomic.Bool
	// failed is closed when a write fails, with err; done when copy has ended.
	failed, done chan struct{}
	err          error
}

func openLog(path string) (*logFile, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	pipe, input, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &logFile{input: input, pipe: pipe, file: file, opened: time.Now(), failed: make(chan struct{}), done: make(chan struct{})}, nil
}

func (l *logFile) copy(secrets []string) {
	defer close(l.done)
	buffer := make([]byte, 32<<10)
	masker := newMasker(l.file, secrets)
	for to := io.Writer(masker); ; {
		if l.draining.Load() {
			l.limitWait()
		}
		n, err := l.pipe.Read(buffer)
		if err != nil {
			if l.err == nil {
				l.err = masker.flush()
			}
			return
		}
		l.lastOutput.Store(int64(time.Since(l.opened)))
		if _, err := to.Write(buffer[:n]); err != nil {
			l.err, to = err, io.Discard
			close(l.failed)
		}
	}
}

func (l *logFile) limitWait() {
	_ = l.pipe.SetReadDeadline(time.Now().Add(drainWait)) // where pipes take none, every writer has been killed by now
}

func (l *logFile) silentFor() time.Duration {
	return time.Since(l.opened) - time.Duration(l.lastOutput.Load())
}

// close copies what is left in the pipe, and does not wait for an outsider who holds it open.
func (l *logFile) close() error {
	l.draining.Store(true)
	l.limitWait()
	<-l.done
	return errors.Join(l.err, l.pipe.Close(), l.file.Close())
}
