package container

import (
	"strings"
	"sync"
)

// The most that an error quotes of a program's output.
const (
	maxQuotedBytes = 1000
	maxQuotedLines = 5
)

// tail is a writer that keeps the end of a program's output, to quote it in an error. It is safe for concurrent use.
type tail struct {
	mutex sync.Mutex
	data  []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.data = append(t.data, data[max(0, len(data)-maxQuotedBytes):]...)
	t.data = append(t.data[:0], t.data[max(0, len(t.data)-maxQuotedBytes):]...)
	return len(data), nil
}

// lastLines returns the last few lines as one line.
func (t *tail) lastLines() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	lines := linesOf(t.data)
	return strings.Join(lines[max(0, len(lines)-maxQuotedLines):], " | ")
}

// linesOf returns the lines of a program's output that are not empty.
func linesOf(output []byte) []string {
	text := strings.TrimSpace(strings.ToValidUTF8(string(output), "?"))
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}
