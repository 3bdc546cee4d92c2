package process

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scheduler/scheduler/internal/core/spec"
)

// drainWait is how long a pipe may stay silent and open after the last process is gone.
const drainWait = 100 * time.Millisecond

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// logFile copies a command's output to a file. The command gets a pipe and not
// the file itself, which "> /dev/stderr" would truncate.
type logFile struct {
	file   *os.File
	capped *cappedWriter
	// errors is the same as output, unless it is searched.
	output, errors *pipe
	finder         *spec.OutOfMemoryFinder
	opened         time.Time
	// lastOutput is the time from opened to the latest output.
	lastOutput atomic.Int64
	draining   atomic.Bool
	copying    sync.WaitGroup
	// failed is closed when a write fails, with err.
	failed  chan struct{}
	failing sync.Once
	err     error
}

type pipe struct{ input, end *os.File }

func openLog(c *Command) (_ *logFile, err error) {
	keys := c.OutOfMemoryKeys
	l := &logFile{output: &pipe{}, finder: spec.NewOutOfMemoryFinder(keys), opened: time.Now(), failed: make(chan struct{})}
	if l.errors = l.output; len(keys) > 0 {
		l.errors = &pipe{}
	}
	l.file, err = os.OpenFile(c.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	l.capped = &cappedWriter{to: l.file, limit: c.MaxLogBytes}
	for _, p := range l.pipes() {
		if err == nil {
			p.end, p.input, err = os.Pipe()
		}
	}
	if err != nil {
		_, _, _ = l.file.Close(), l.output.input.Close(), l.output.end.Close() // those that were opened
	}
	return l, err
}

func (l *logFile) pipes() []*pipe {
	if l.errors == l.output {
		return []*pipe{l.output}
	}
	return []*pipe{l.output, l.errors}
}

// copy begins once the command has the pipes' other ends.
func (l *logFile) copy(secrets []string) {
	for _, p := range l.pipes() {
		_ = p.input.Close() // nothing was written to it here
		l.copying.Go(func() { l.copyPipe(p, secrets) })
	}
}

func (l *logFile) copyPipe(p *pipe, secrets []string) {
	masker, buffer := newMasker(l.capped, secrets), buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	to := io.Writer(masker)
	if p != l.output {
		to = io.MultiWriter(l.finder, masker)
	}
	for {
		if l.draining.Load() {
			p.limitWait()
		}
		n, err := p.end.Read(buffer[:])
		if err != nil {
			l.fail(masker.flush())
			return
		}
		l.lastOutput.Store(int64(time.Since(l.opened)))
		if _, err := to.Write(buffer[:n]); err != nil {
			l.fail(err)
			to = io.Discard
		}
	}
}

func (l *logFile) fail(err error) {
	if err != nil {
		l.failing.Do(func() {
			l.err = err
			close(l.failed)
		})
	}
}

func (p *pipe) limitWait() {
	_ = p.end.SetReadDeadline(time.Now().Add(drainWait)) // where pipes take none, every writer has been killed by now
}

func (l *logFile) silentFor() time.Duration {
	return time.Since(l.opened) - time.Duration(l.lastOutput.Load())
}

// close copies what is left in the pipes, and does not wait for an outsider who holds one open.
func (l *logFile) close() (err error) {
	l.draining.Store(true)
	for _, p := range l.pipes() {
		p.limitWait()
	}
	l.copying.Wait()
	for _, p := range l.pipes() {
		err = errors.Join(err, p.end.Close())
	}
	return errors.Join(cmp.Or(l.err, l.capped.finish()), err, l.file.Close())
}
