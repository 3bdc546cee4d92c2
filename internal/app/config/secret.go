package config

import (
	"regexp"

	"github.com/scheduler/scheduler/internal/parse/document"
)

var variableNamePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// secretsType is the secrets of a pool: a map from each name to where the secret is kept, or a list of the
// service's environment variables, which tasks then get under the same names.
var secretsType = document.NewType(document.MapSchema(document.SecretSource.Schema).With(func(s *document.Schema) {
	s.Type = []string{"object", "array", "null"}
	s.Items = document.Types("string")
}), readSecrets)

func readSecrets(r *document.Reader, n *document.Node, what string) map[string]document.Secret {
	secrets := map[string]document.Secret{}
	add := func(line int, name string, secret document.Secret) {
		if !variableNamePattern.MatchString(name) {
			r.Errorf(line, `a secret's name is that of a variable: letters, digits and "_"`)
		}
		secrets[name] = secret
	}
	if n.Kind == document.List {
		for _, item := range n.Items {
			add(item.Line, item.Text, r.NoteSecret(item.Line, document.Secret{Env: item.Text}))
		}
		return secrets
	}
	for _, entry := range r.Entries(n, what) {
		add(entry.Line, entry.Key, document.SecretSource.Read(r, entry.Value, "a secret"))
	}
	return secrets
}
