package process

import (
	"cmp"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// drainWait is how long a pipe may stay silent and open after the last process is gone.
const drainWait = 100 * time.Millisecond

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// logFile copies a command's output to a file. The command gets a pipe and not
// the file itself, which "> /dev/stderr" would truncate.
type logFile struct {
	file   io.WriteCloser
	capped *cappedWriter
	// stdout and stderr are the same pipe, which keeps their order, unless stderr has to be searched.
	stdout, stderr *pipe
	finder         *OutOfMemoryFinder
	opened         time.Time
	// lastOutput is the time from opened to the latest output.
	lastOutput atomic.Int64
	// draining is set once the command's processes are gone.
	draining atomic.Bool
	// copying counts the goroutines that copy a pipe.
	copying sync.WaitGroup
	// failed is closed when a write has failed, and err is set.
	failed  chan struct{}
	failing sync.Once
	err     error
}

type pipe struct{ reader, writer *os.File }

func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (s *supervisor) openLog(c *Command) (_ *logFile, err error) {
	keys := c.OutOfMemoryKeys
	l := &logFile{stdout: &pipe{}, finder: NewOutOfMemoryFinder(keys), opened: time.Now(), failed: make(chan struct{})}
	l.stderr = l.stdout
	if len(keys) > 0 {
		l.stderr = &pipe{}
	}
	if s.inContainer {
		l.file = logSender{s.reports}
	} else {
		l.file, err = appendTo(c.Log)
	}
	l.capped = &cappedWriter{to: l.file, limit: c.MaxLogBytes, backupPath: c.TailFile}
	for _, p := range l.pipes() {
		if err == nil {
			p.reader, p.writer, err = os.Pipe()
		}
	}
	if err != nil {
		// Closing a file that was never opened does nothing.
		_ = l.file.Close()
		_ = l.stdout.writer.Close()
		_ = l.stdout.reader.Close()
	}
	return l, err
}

func (l *logFile) pipes() []*pipe {
	if l.stderr == l.stdout {
		return []*pipe{l.stdout}
	}
	return []*pipe{l.stdout, l.stderr}
}

// copy starts copying the pipes to the file. Call it once the command has inherited their write ends.
func (l *logFile) copy(secrets []string) {
	for _, p := range l.pipes() {
		_ = p.writer.Close() // This process has written nothing to it.
		l.copying.Go(func() { l.copyPipe(p, secrets) })
	}
}

func (l *logFile) copyPipe(p *pipe, secrets []string) {
	masker := newMasker(l.capped, secrets)
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	to := io.Writer(masker)
	if p != l.stdout {
		to = io.MultiWriter(l.finder, masker)
	}
	for {
		if l.draining.Load() {
			p.limitWait()
		}
		n, err := p.reader.Read(buffer[:])
		if err != nil {
			l.fail(masker.flush())
			return
		}
		l.lastOutput.Store(int64(time.Since(l.opened)))
		if _, err := to.Write(buffer[:n]); err != nil {
			l.fail(err)
			// Go on reading, so that the command does not block on a full pipe.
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
	_ = p.reader.SetReadDeadline(time.Now().Add(drainWait)) // Where pipes have no deadlines, no writer can be left.
}

func (l *logFile) silentFor() time.Duration {
	return time.Since(l.opened) - time.Duration(l.lastOutput.Load())
}

// close copies what is left in the pipes, but does not wait for an unrelated process that holds one open.
func (l *logFile) close() (err error) {
	l.draining.Store(true)
	for _, p := range l.pipes() {
		p.limitWait()
	}
	l.copying.Wait()
	for _, p := range l.pipes() {
		err = errors.Join(err, p.reader.Close())
	}
	return errors.Join(cmp.Or(l.err, l.capped.finish()), err, l.file.Close())
}
