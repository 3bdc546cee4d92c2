package process

import (
	"fmt"
	"io"
	"sync"

	"github.com/dustin/go-humanize"
)

// keptEnd is how much of the end of a log that is cut is kept too, since that mostly says why a command has failed.
const keptEnd = 64 << 10

// cappedWriter passes on so many bytes, and the end of the rest. It is safe for concurrent use.
type cappedWriter struct {
	to io.Writer
	// limit of zero is none.
	limit int64

	mutex sync.Mutex
	seen  int64
	end   []byte
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	room := w.limit - w.seen
	if w.seen += int64(len(data)); w.limit == 0 || w.seen <= w.limit {
		return w.to.Write(data)
	}
	if w.end = append(w.end, data[max(0, room):]...); len(w.end) > 2*keptEnd {
		w.end = append(w.end[:0], w.end[len(w.end)-keptEnd:]...)
	}
	if room < 0 {
		return len(data), nil
	}
	_, err := fmt.Fprintf(w.to, "%s\n[scheduler: the log is cut here, at its limit of %s; its end follows when the task ends]\n", data[:room], humanize.IBytes(uint64(w.limit)))
	return len(data), err
}

// finish follows the last write.
func (w *cappedWriter) finish() error {
	if len(w.end) == 0 {
		return nil
	}
	end := w.end[max(0, len(w.end)-keptEnd):]
	_, err := fmt.Fprintf(w.to, "[scheduler: %d bytes are left out]\n%s", w.seen-w.limit-int64(len(end)), end)
	return err
}
