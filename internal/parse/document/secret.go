package document

import (
	"fmt"
	"os"
	"strings"
)

const maxSecretBytes = 64 << 10

// Secret says where a secret value is kept. A configuration names its secrets, and never holds them.
type Secret struct {
	// Env is a variable of the service, and File a path. One of them is set.
	Env, File string
	// Place is "file:line", for errors.
	Place string
}

// Read returns the value, less the line end that an editor adds to a file.
func (s Secret) Read() (string, error) {
	value, source := os.Getenv(s.Env), "the variable "+s.Env
	if s.File != "" {
		data, err := ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("%s: read the secret: %w", s.Place, err)
		}
		value, source = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n"), s.File
	}
	switch {
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("%s: %s is unset or empty, and should hold a secret", s.Place, source)
	case len(value) > maxSecretBytes || strings.ContainsRune(value, 0):
		return "", fmt.Errorf("%s: %s must hold text of at most %d KiB", s.Place, source, maxSecretBytes>>10)
	}
	return value, nil
}
