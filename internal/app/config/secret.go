package config

import (
	"fmt"
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
)

// secret never repeats what it finds, which may be the value.
func (p *parser) secret(n *document.Node, what string) document.Secret {
	s := document.Secret{Place: fmt.Sprintf("%s:%d", p.file, n.Line)}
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

func (p *parser) noteSecret(s document.Secret) {
	if s.Env != "" {
		p.SecretVariables = append(p.SecretVariables, s.Env)
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// secrets reads a map of names to places, or a list of the service's variables.
func (p *parser) secrets(n *document.Node) map[string]document.Secret {
	all := map[string]document.Secret{}
	add := func(line int, name string, s document.Secret) {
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
		s := document.Secret{Env: item.Text, Place: fmt.Sprintf("%s:%d", p.file, item.Line)}
		p.noteSecret(s)
		add(item.Line, item.Text, s)
	}
	return all
}
