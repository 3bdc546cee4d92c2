package tasksfile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/parse/document"
)

var (
	// textMapSchema describes a map whose values are scalars or null.
	textMapSchema = document.MapSchema(document.Types("string", "number", "boolean", "null"))

	environmentType = document.NewType(textMapSchema, readEnvironment)
	envPrefixesType = document.NewType(document.MapSchema(document.Texts.Schema.Described("Folders, relative to the task's own.")), readEnvPrefixes)
	// variableNameType is the name of an environment variable.
	variableNameType = document.Text.Checked(func(r *document.Reader, n *document.Node, _, name string) { checkVariableName(r, n.Line, name) })
)

func readEnvironment(r *document.Reader, n *document.Node, what string) map[string]string {
	env := map[string]string{}
	for _, entry := range r.Entries(n, what) {
		checkVariableName(r, entry.Line, entry.Key)
		env[entry.Key] = textOrEmpty(r, entry)
		warnOfReferences(r, entry.Line, entry.Key, env[entry.Key])
	}
	return env
}

// variableReference matches $NAME and ${NAME}.
var variableReference = regexp.MustCompile(`\$\{?(\w+)\}?`)

// warnOfReferences warns of a value that is clearly meant to be expanded. Other names may be meant for the program
// that reads the variable, as $ORIGIN is for a linker.
func warnOfReferences(r *document.Reader, line int, name, value string) {
	for _, match := range variableReference.FindAllStringSubmatch(value, -1) {
		if slices.Contains([]string{name, "HOME", "PATH", "PWD"}, match[1]) {
			r.Warnf(line, "%s in the value of %s is not expanded; use env_prefixes to extend a list of folders, or export the variable in the command", match[0], name)
			return
		}
	}
}

func readEnvPrefixes(r *document.Reader, n *document.Node, what string) map[string][]string {
	prefixes := map[string][]string{}
	for _, entry := range r.Entries(n, what) {
		checkVariableName(r, entry.Line, entry.Key)
		prefixes[entry.Key] = r.Texts(entry.Value, "the prefixes of "+entry.Key)
	}
	return prefixes
}

func checkVariableName(r *document.Reader, line int, name string) {
	if name == "" || strings.ContainsAny(name, "=\x00") {
		r.Errorf(line, "%q cannot be the name of an environment variable", name)
	}
}

// readTextMap reads a map of texts, in which null means the empty text. The result is never nil.
func readTextMap(r *document.Reader, n *document.Node, what string) map[string]string {
	texts := map[string]string{}
	for _, entry := range r.Entries(n, what) {
		texts[entry.Key] = textOrEmpty(r, entry)
	}
	return texts
}

func textOrEmpty(r *document.Reader, entry document.Entry) string {
	if entry.Value.Kind == document.Null {
		return ""
	}
	return r.Text(entry.Value, "the value of "+entry.Key)
}
