package process

import (
	"fmt"
	"io"
	"sync"

	"github.com/dustin/go-humanize"
)

// DefaultMaxLogBytes is where the log of a task is cut, unless its request says otherwise.
const DefaultMaxLogBytes = 2 << 30

// KeptTailBytes is how much is kept of the end of a log that is cut. The end usually says why a command has failed.
const KeptTailBytes = 64 << 10

// LogGapNotice begins each line that marks a place where output is missing from a log. A reader that needs the whole
// output, as that of a test report does, looks for it.
const LogGapNotice = "\n[scheduler: "

// cappedWriter passes on the first limit bytes and, when it is finished, the tail of the rest. It is safe for concurrent use.
type cappedWriter struct {
	to io.Writer
	// limit is zero if there is none.
	limit int64

	mutex sync.Mutex
	// seen counts all bytes that were written.
	seen int64
	// tail holds the latest bytes past the limit. It may grow to twice KeptTailBytes, to save copying.
	tail []byte
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	room := w.limit - w.seen
	w.seen += int64(len(data))
	if w.limit == 0 || w.seen <= w.limit {
		return w.to.Write(data)
	}
	w.tail = append(w.tail, data[max(0, room):]...)
	if len(w.tail) > 2*KeptTailBytes {
		w.tail = append(w.tail[:0], w.tail[len(w.tail)-KeptTailBytes:]...)
	}
	if room < 0 {
		return len(data), nil
	}
	_, err := fmt.Fprintf(w.to, "%s%sthe log is cut here, at its limit of %s; its end follows when the task ends]\n", data[:room], LogGapNotice, humanize.IBytes(uint64(w.limit)))
	return len(data), err
}

// finish writes the tail. Call it after the last Write.
func (w *cappedWriter) finish() error {
	if len(w.tail) == 0 {
		return nil
	}
	end := w.tail[max(0, len(w.tail)-KeptTailBytes):]
	_, err := fmt.Fprintf(w.to, "[scheduler: %d bytes are left out]\n%s", w.seen-w.limit-int64(len(end)), end)
	return err
}
