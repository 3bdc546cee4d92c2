// Package outofmemory looks in a task's output for the texts which show that it has run out of memory.
package outofmemory

import (
	"bytes"
	"fmt"
)

// Finder is a writer that finds plain texts, wherever the writes are cut.
type Finder struct {
	keys    []string
	longest int
	// tail is the end of what was written, in which a key may have begun.
	tail  []byte
	found string
}

// NewFinder takes keys that are not empty.
func NewFinder(keys []string) *Finder {
	f := &Finder{keys: keys}
	for _, key := range keys {
		f.longest = max(f.longest, len(key))
	}
	return f
}

func (f *Finder) Write(data []byte) (int, error) {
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

// Evidence says what was found, or is empty.
func (f *Finder) Evidence() string {
	if f.found == "" {
		return ""
	}
	return fmt.Sprintf("it printed %q", f.found)
}
