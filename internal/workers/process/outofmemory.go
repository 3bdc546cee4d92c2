package process

import (
	"bytes"
	"fmt"
)

// OutOfMemoryFinder is a writer that searches a task's output for the texts which show that it ran out of
// memory. It finds a text even when it is split between two writes.
type OutOfMemoryFinder struct {
	// keys are the texts to search for.
	keys []string
	// longest is the length of the longest key.
	longest int
	// tail is the end of the output so far, in which a key may have begun.
	tail []byte
	// found is the first key that was found, or empty.
	found string
}

// NewOutOfMemoryFinder returns a finder for the given texts, none of which may be empty.
func NewOutOfMemoryFinder(keys []string) *OutOfMemoryFinder {
	f := &OutOfMemoryFinder{keys: keys}
	for _, key := range keys {
		f.longest = max(f.longest, len(key))
	}
	return f
}

// Write searches the next piece of output. It never fails.
func (f *OutOfMemoryFinder) Write(data []byte) (int, error) {
	if f.found != "" {
		return len(data), nil
	}
	f.tail = append(f.tail, data...)
	for _, key := range f.keys {
		if f.found == "" && bytes.Contains(f.tail, []byte(key)) {
			f.found = key
		}
	}
	f.tail = append(f.tail[:0], f.tail[max(0, len(f.tail)-f.longest):]...)
	return len(data), nil
}

// Evidence returns a phrase for users that says which text was found, or "" if none was.
func (f *OutOfMemoryFinder) Evidence() string {
	if f.found == "" {
		return ""
	}
	return fmt.Sprintf("it printed %q", f.found)
}
