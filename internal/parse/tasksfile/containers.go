package tasksfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

const (
	maxServices = 10
	// maxServiceNameBytes leaves room for a suffix in the 63 bytes that a container's name may have on Kubernetes.
	maxServiceNameBytes = 50
)

// containerKeys are the keys of a task that name containers.
var containerKeys = document.Keys[taskDraft]{
	document.CustomKey("image", "The container image to run in. It applies on Kubernetes, and in a pool that has a worker with containers.",
		document.Image.Schema, (*taskDraft).readImage),
	document.CustomKey("services", "Containers that run beside the task, such as a database. The task reaches each by its name, as in db:5432.",
		document.MapSchema(document.Define("service", serviceKeys.Schema())), (*taskDraft).readServices),
}

func (t *taskDraft) readImage(r *document.Reader, n *document.Node) {
	t.Image = document.Image.Read(r, n, "image")
	t.imageLine = n.Line
}

var serviceKeys = append(document.Keys[types.Service]{
	document.NewKey("image", "The service's container image.",
		document.Image, func(s *types.Service, image string) { s.Image = image }).Required(),
	document.NewKey("environment", "The service's environment variables. It gets none of the task's.",
		environmentType, func(s *types.Service, env map[string]string) { s.Environment = env }),
	document.NewKey("ready", "A command that is run in the service's container until it succeeds. The task starts only then. A string is a script for sh -c.",
		argvType("pg_isready", scriptArgv), func(s *types.Service, argv []string) { s.Ready = argv }),
	document.NewKey("command", "Replaces the image's own command, and is passed to its entry point. A string is split into words, and no shell runs it.",
		argvType("postgres -c fsync=off", splitArgv), func(s *types.Service, argv []string) { s.Command = argv }),
}, foreignServiceKeys...)

// serviceName matches what is valid both as a host name and as the name of a container on Kubernetes. The first letter
// keeps it from being read as an address.
var serviceName = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)

func (t *taskDraft) readServices(r *document.Reader, n *document.Node) {
	if n.Kind != document.Map {
		r.Errorf(n.Line, "services must be a map from each service's name to its settings, such as {db: {image: postgres}}")
		return
	}
	entries := r.Entries(n, "services")
	if len(entries) > maxServices {
		r.Errorf(entries[maxServices].Line, "%s has more than the limit of %d services", t.what, maxServices)
		return
	}
	t.Services = nil
	for _, entry := range entries {
		t.Services = append(t.Services, readService(r, entry))
	}
	slices.SortFunc(t.Services, func(a, b types.Service) int { return cmp.Compare(a.Name, b.Name) })
}

func readService(r *document.Reader, entry document.Entry) types.Service {
	service := types.Service{Name: types.ServiceName(entry.Key)}
	switch {
	case !serviceName.MatchString(entry.Key) || len(entry.Key) > maxServiceNameBytes:
		r.Errorf(entry.Line, `%q cannot be the name of a service, which is also its host name: use up to %d small letters, digits and "-", begin with a letter, and do not end with "-"`,
			entry.Key, maxServiceNameBytes)
	case entry.Key == "localhost":
		r.Errorf(entry.Line, `a service cannot be called "localhost", which is the task's own host name`)
	}
	what := fmt.Sprintf("service %q", entry.Key)
	if entry.Value.Kind == document.Scalar {
		r.Errorf(entry.Line, "%s must be a map, such as {image: %q}", what, entry.Value.Text)
		return service
	}
	serviceKeys.Read(r, entry.Value, what, &service)
	namesImage := slices.ContainsFunc(entry.Value.Entries, func(field document.Entry) bool {
		return strings.EqualFold(field.Key, "image") && field.Value.Kind != document.Null
	})
	if !namesImage && entry.Value.Kind != document.List {
		r.Errorf(entry.Line, "%s needs an image", what)
	}
	return service
}

// argvType is a list of a program and its arguments, or a text that fromText turns into one.
func argvType(example string, fromText func(text string) ([]string, error)) document.Type[[]string] {
	schema := &document.Schema{Type: []string{"string", "number", "boolean", "array"}, Items: document.Text.Schema, MinItems: 1, Examples: []any{example}}
	return document.NewType(schema, func(r *document.Reader, n *document.Node, what string) []string {
		if n.Kind == document.List {
			argv := r.Texts(n, what)
			if len(argv) == 0 || argv[0] == "" && n.Items[0].Kind == document.Scalar {
				r.Errorf(n.Line, "%s is empty", what)
			}
			return argv
		}
		text := r.Text(n, what)
		argv, err := fromText(text)
		switch {
		case n.Kind != document.Scalar:
		case err != nil:
			r.Errorf(n.Line, "%v", err)
		case len(argv) == 0 || strings.TrimSpace(text) == "":
			r.Errorf(n.Line, "%s is empty", what)
		}
		return argv
	})
}

func scriptArgv(script string) ([]string, error) { return []string{"sh", "-c", script}, nil }

// splitArgv does not wrap the text in a shell, because an entry point such as that of postgres looks at its arguments.
func splitArgv(text string) ([]string, error) {
	words, isPlain := shell.SplitWords(text)
	if !isPlain {
		return nil, errors.New(`no shell runs a service's command, so it can have only words and matching quotes; for more, write [sh, -c, "SCRIPT"]`)
	}
	return words, nil
}
