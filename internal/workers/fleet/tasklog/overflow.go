package tasklog

import (
	"fmt"

	"github.com/scheduler/scheduler/internal/workers/process"
)

// allowance is how far a stored log may go past its task's limit before the service cuts it. A worker that keeps to
// the limit needs that room for the end of the log, and for its notes on the cut.
const allowance = process.KeptTailBytes + 4<<10

const cutNote = process.LogGapNotice + "the service has cut the log here, because its worker did not; its end follows when the task ends]\n"

// overflow takes the part of a log that is past its limit, and keeps only the end of that, in memory.
type overflow struct {
	// start and next are the offsets, in the worker's copy of the log, of the cut and of the next byte that is wanted.
	start, next int64
	// tail holds the last bytes before next.
	tail []byte
}

// add takes a piece, and returns the offset from which the worker is to go on.
func (o *overflow) add(offset int64, data []byte) (next int64) {
	if offset > o.next {
		// A restart has lost the tail. The worker has to send that again, but nothing before it.
		o.next = max(o.next, offset-process.KeptTailBytes)
		o.tail = nil
		return o.next
	}
	if known := o.next - offset; known < int64(len(data)) {
		o.tail = append(o.tail, data[known:]...)
		o.tail = o.tail[max(0, len(o.tail)-process.KeptTailBytes):]
		o.next = offset + int64(len(data))
	}
	return o.next
}

// ending returns the text with which the stored log ends.
func (o *overflow) ending() []byte {
	return fmt.Appendf(nil, "[scheduler: %d bytes are left out]\n%s", o.next-o.start-int64(len(o.tail)), o.tail)
}
