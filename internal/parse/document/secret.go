package document

import (
	"fmt"
	"os"
	"strings"
)

const maxSecretBytes = 64 << 10

// Secret says where a secret value is kept. A configuration names its secrets, and never holds them.
type Secret struct {
	// Env names an environment variable of the service. Exactly one of Env and File is set.
	Env string
	// File is the path of a file that holds the value.
	File string
	// Place is the "file:line" at which the secret is named, for errors.
	Place string
}

// SecretSource is the type of a key that says where a secret is kept. Its problems never repeat what was
// written, in case that is the secret itself.
var SecretSource = NewType(Define("secret", secretKeys.Schema().With(func(s *Schema) {
	s.Type = []string{"object"}
	s.OneOf = []*Schema{{Required: []string{"env"}}, {Required: []string{"file"}}}
})), readSecret)

var secretKeys = Keys[Secret]{
	NewKey("env", "The environment variable of the service that holds the secret.",
		Text, func(s *Secret, name string) { s.Env = name }),
	NewKey("file", "The file that holds the secret. A relative path starts from the folder of this file.",
		Path, func(s *Secret, path string) { s.File = path }),
}

func readSecret(r *Reader, n *Node, what string) Secret {
	var given Secret
	if n.Kind == Map {
		secretKeys.Read(r, n, what, &given)
	}
	if (given.Env == "") == (given.File == "") {
		r.Errorf(n.Line, "%s must say where its value is kept: {env: NAME} or {file: PATH}", what)
	}
	return r.NoteSecret(n.Line, given)
}

// NoteSecret records that the document names a secret at a line, and returns the secret with its Place.
func (r *Reader) NoteSecret(line int, s Secret) Secret {
	s.Place = fmt.Sprintf("%s:%d", r.name, line)
	if s.Env != "" {
		r.secretVariables = append(r.secretVariables, s.Env)
	}
	return s
}

// SecretVariables returns the environment variables that hold the secrets read so far.
func (r *Reader) SecretVariables() []string { return r.secretVariables }

// Read returns the secret's value, without the byte order mark and line end that an editor may add to a file.
func (s Secret) Read() (string, error) {
	value, source := os.Getenv(s.Env), "the variable "+s.Env
	if s.File != "" {
		data, err := ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("%s: read the secret: %w", s.Place, err)
		}
		value = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n")
		source = s.File
	}
	switch {
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("%s: %s is unset or empty, and should hold a secret", s.Place, source)
	case len(value) > maxSecretBytes || strings.ContainsRune(value, 0):
		return "", fmt.Errorf("%s: %s must hold text of at most %d KiB", s.Place, source, maxSecretBytes>>10)
	}
	return value, nil
}
