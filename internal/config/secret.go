package config

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/scheduler/scheduler/internal/document"
)

const mostSecretBytes = 64 << 10

// Secret says where a secret's value is kept. The file itself never holds one.
type Secret struct {
	// Env is a variable of the service, and File a path. One of them is set.
	Env, File string
	// place is "file:line", for errors.
	place string
}

// Read returns the value, less the line end that an editor adds to a file.
func (s Secret) Read() (string, error) {
	value, source := os.Getenv(s.Env), "the variable "+s.Env
	if s.File != "" {
		data, err := document.ReadFile(s.File)
		if err != nil {
			return "", fmt.Errorf("%s: read the secret: %w", s.place, err)
		}
		value, source = strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n"), s.File
	}
	switch {
	case strings.TrimSpace(value) == "":
		return "", fmt.Errorf("%s: %s is unset or empty, and should hold a secret", s.place, source)
	case len(value) > mostSecretBytes || strings.ContainsRune(value, 0):
		return "", fmt.Errorf("%s: %s must hold text of at most %d KiB", s.place, source, mostSecretBytes>>10)
	}
	return value, nil
}

// secret never repeats what it finds, which may be the value.
func (p *parser) secret(n *document.Node, what string) Secret {
	s := Secret{place: fmt.Sprintf("%s:%d", p.file, n.Line)}
	if n.Kind == document.Map {
		p.Fields(n, what, document.Fields{
			"env":  func(n *document.Node) { s.Env = p.Text(n, "env") },
			"file": func(n *document.Node) { s.File = p.path(p.Text(n, "file")) },
		})
	}
	if (s.Env == "") == (s.File == "") {
		p.Errorf(n.Line, "%s must say where its value is kept: {env: NAME} or {file: PATH}", what)
	}
	p.noteSecret(s)
	return s
}

func (p *parser) noteSecret(s Secret) {
	if s.Env != "" {
		p.SecretVariables = append(p.SecretVariables, s.Env)
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// secrets reads a map of names to places, or a list of the service's variables.
func (p *parser) secrets(n *document.Node) map[string]Secret {
	all := map[string]Secret{}
	add := func(line int, name string, s Secret) {
		if all[name] = s; !variableName.MatchString(name) {
			p.Errorf(line, "a secret's name is that of a variable: letters, digits and \"_\"")
		}
	}
	if n.Kind != document.List {
		for _, entry := range p.Entries(n, "secrets") {
			add(entry.Line, entry.Key, p.secret(entry.Value, "a secret"))
		}
	}
	for _, item := range n.Items {
		s := Secret{Env: item.Text, place: fmt.Sprintf("%s:%d", p.file, item.Line)}
		p.noteSecret(s)
		add(item.Line, item.Text, s)
	}
	return all
}
