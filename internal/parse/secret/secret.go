// Package secret reads the values that a configuration names, and never holds.
package secret

import (
	"fmt"
	"os"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
)

const mostBytes = 64 << 10

// Source says where a value is kept.
type Source struct {
	// Env is a variable of the service, and File a path. One of them is set.
	Env, File string
	// Place is "file:line", for errors.
	Place string
}

// Read returns the value, less the line end that an editor adds to a file.
func (s Source) Read() (string, error) {
	value, source := os.Getenv(s.Env), "the variable "+s.Env
	if s.File != "" {
		data, err := document.ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("%s: read the secret: %w", s.Place, err)
		}
		value, source = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n"), s.File
	}
	switch {
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("%s: %s is unset or empty, and should hold a secret", s.Place, source)
	case len(value) > mostBytes || strings.ContainsRune(value, 0):
		return "", fmt.Errorf("%s: %s must hold text of at most %d KiB", s.Place, source, mostBytes>>10)
	}
	return value, nil
}
