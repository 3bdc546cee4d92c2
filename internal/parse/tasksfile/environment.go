package tasksfile

import (
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
)

func (p *parser) environment(n *document.Node) map[string]string {
	env := map[string]string{}
	for _, entry := range p.Entries(n, "environment") {
		env[p.variableName(entry.Line, entry.Key)] = p.textOrEmpty(entry)
	}
	return env
}

func (p *parser) envPrefixes(n *document.Node) map[string][]string {
	prefixes := map[string][]string{}
	for _, entry := range p.Entries(n, "env_prefixes") {
		prefixes[p.variableName(entry.Line, entry.Key)] = p.Texts(entry.Value, "the prefixes of "+entry.Key)
	}
	return prefixes
}

func (p *parser) secrets(n *document.Node) []string {
	var names []string
	for _, item := range p.Items(n, "secrets") {
		names = append(names, p.variableName(item.Line, p.Text(item, "each of secrets")))
	}
	return names
}

func (p *parser) variableName(line int, name string) string {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		p.Errorf(line, "%q cannot be the name of an environment variable", name)
	}
	return name
}
