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
	entries := r.Entries(n, what)
	for _, entry := range entries {
		checkVariableName(r, entry.Line, entry.Key)
		env[entry.Key] = textOrEmpty(r, entry)
	}
	for _, entry := range entries {
		switch reference := findReference(env[entry.Key], env); {
		case strings.Contains(reference, "secrets."):
			r.Warnf(entry.Line, `%s in the value of %s is not expanded; list the secret under "secrets"`, reference, entry.Key)
		case reference != "":
			r.Warnf(entry.Line, "%s in the value of %s is not expanded; use env_prefixes to extend a list of folders, or export the variable in the command", reference, entry.Key)
		}
	}
	return env
}

var (
	// variableReference matches $NAME, ${NAME} and %NAME%.
	variableReference = regexp.MustCompile(`\$\{?(\w+)\}?|%(\w+)%`)
	// otherReference matches a "~" for the home folder, and the placeholders of a command or of GitHub Actions.
	otherReference = regexp.MustCompile(`^~/|<\([A-Z_]+\)|\$\{\{.*?\}\}`)
)

// findReference returns a part of a value that is clearly meant to be expanded, or "". That is so for a variable
// that the task has, such as one in env. Other names may be meant for the program that reads the value, as $ORIGIN is
// for a linker.
func findReference(value string, env map[string]string) string {
	for _, match := range variableReference.FindAllStringSubmatch(value, -1) {
		name := match[1] + match[2]
		_, isSet := env[name]
		if isSet || slices.Contains([]string{"HOME", "PATH", "PWD"}, name) || strings.HasPrefix(name, "SCHEDULER_") {
			return match[0]
		}
	}
	return otherReference.FindString(value)
}

// warnOfReferenceInPath warns of a path such as "~/.cache", which is taken as a folder named "~".
func warnOfReferenceInPath(r *document.Reader, n *document.Node, what string) {
	if reference := findReference(n.Text, nil); reference != "" {
		r.Warnf(n.Line, "%s in %s is not expanded; write the path relative to the task's folder", reference, what)
	}
}

func readEnvPrefixes(r *document.Reader, n *document.Node, what string) map[string][]string {
	prefixes := map[string][]string{}
	for _, entry := range r.Entries(n, what) {
		checkVariableName(r, entry.Line, entry.Key)
		prefixes[entry.Key] = r.Texts(entry.Value, "the prefixes of "+entry.Key)
		for _, item := range entry.Value.Items {
			warnOfReferenceInPath(r, item, "the prefixes of "+entry.Key)
		}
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
