package config_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/parse/tasksfile"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/samples"
)

// These tests cover the schema of the tasks file as well as that of the configuration.

// node holds the keywords of a schema that the tests look at.
type node struct {
	Ref          string `json:"$ref"`
	Type         json.RawMessage
	Description  string
	Properties   map[string]*node
	Values       json.RawMessage `json:"additionalProperties"`
	Items        *node
	AllOf, AnyOf []*node
	Definitions  map[string]*node

	Examples, Enum   []json.RawMessage
	Minimum, Maximum *int64
}

// format is a kind of file, with its schema and its parser.
type format struct {
	*testing.T
	root   node
	schema *jsonschema.Schema
	parse  func(text string) error
}

func newFormat(t *testing.T, text string, parse func(string) error) *format {
	f, compiler := &format{T: t, parse: parse}, jsonschema.NewCompiler()
	assert.Equal(t, "decoding", json.Unmarshal([]byte(text), &f.root), nil)
	assert.Equal(t, "adding", compiler.AddResource("schema", assert.Must(jsonschema.UnmarshalJSON(strings.NewReader(text)))), nil)
	f.schema = assert.Must(compiler.Compile("schema"))
	return f
}

func tasksFormat(t *testing.T) *format {
	return newFormat(t, tasksfile.Schema(), func(text string) error {
		_, err := tasksfile.Parse("tasks.yaml", []byte(text), "")
		return err
	})
}

func configFormat(t *testing.T) *format {
	path := filepath.Join(t.TempDir(), "config.yaml")
	return newFormat(t, config.Schema(), func(text string) error {
		assert.Equal(t, "writing", os.WriteFile(path, []byte(text), 0o600), nil)
		_, err := config.Read(path)
		return err
	})
}

func (f *format) validate(text []byte) error {
	return f.schema.Validate(assert.Must(jsonschema.UnmarshalJSON(bytes.NewReader(assert.Must(yaml.YAMLToJSON(text))))))
}

// problemsWith returns the parser's errors about one value. It puts the value alone on line 2, to tell them from others.
func (f *format) problemsWith(place, value string) (all string) {
	for line := range strings.Lines(fmt.Sprint(f.parse(strings.Replace(place, "VALUE", "\n "+value+"\n ", 1)))) {
		// Errors that only say that the rest of the file lacks something do not count.
		if strings.Contains(line, ".yaml:2: ") && !outOfContext.MatchString(line) {
			all += line
		}
	}
	return all
}

var outOfContext = regexp.MustCompile(`cannot have|needs (public_url|firestore)|unknown (task|casSpec)|there is no executor`)

// walk compares a part of the schema with the parser. place is a file with VALUE where that part goes.
func (f *format) walk(n *node, place string) {
	if name, isRef := strings.CutPrefix(n.Ref, "#/definitions/"); isRef {
		n = f.root.Definitions[name]
	}
	for _, part := range slices.Concat(n.AllOf, n.AnyOf) {
		f.walk(part, place)
	}
	f.checkValues(n, place)
	within := func(value string) string { return strings.Replace(place, "VALUE", value, 1) }
	if string(n.Values) == "false" {
		_, keys, _ := strings.Cut(f.problemsWith(f.inContext(place), "{zzzzzzzzzzzzzzzzzzzzzzzz: 1}"), "the keys are ")
		keys, _, _ = strings.Cut(keys, "\n")
		assert.Equal(f, "the keys at "+place, strings.Join(slices.Sorted(maps.Keys(n.Properties)), ", "), keys)
	} else if n.Values != nil {
		var values node
		assert.Equal(f, "decoding", json.Unmarshal(n.Values, &values), nil)
		f.walk(&values, within("{name: VALUE}"))
	}
	for key, property := range n.Properties {
		f.walk(property, within("{"+key+": VALUE}"))
		if property.Description == "" {
			f.Errorf("%s at %s has no description", key, place)
		}
	}
	if n.Items != nil {
		f.walk(n.Items, within("[VALUE]"))
	}
}

func (f *format) checkValues(n *node, place string) {
	taken := map[string]bool{}
	for _, value := range slices.Concat(n.Examples, n.Enum) {
		taken[string(value)] = true
	}
	if n.Minimum != nil {
		taken[fmt.Sprint(*n.Minimum)] = true
		taken[fmt.Sprint(*n.Minimum-1)] = false
	}
	if n.Maximum != nil {
		taken[fmt.Sprint(*n.Maximum)] = true
		taken[fmt.Sprint(*n.Maximum+1)] = false
	}
	for value, want := range taken {
		// A key that suits only another kind of pool is refused whatever its value.
		if problems := f.problemsWith(f.inContext(place), value); (problems == "") != want {
			f.Errorf("%s at %s: the schema takes it: %v; the parser says %q", value, place, want, problems)
		}
	}
}

// inContext puts a pool on Kubernetes if its key needs that.
func (f *format) inContext(place string) string {
	if strings.Contains(fmt.Sprint(f.parse(strings.Replace(place, "VALUE", "1", 1))), "only for a pool on Kubernetes") {
		return strings.Replace(place, "{pools: {name: {", "{executors: {e: {kubernetes: {}}}, pools: {name: {executor: e, ", 1)
	}
	if strings.Contains(place, "{rerun: ") {
		return strings.Replace(place, "{rerun: ", "{reports: stdout, rerun: ", 1)
	}
	return place
}

func TestTheSchemasHaveTheParsersKeysAndBounds(t *testing.T) {
	for _, f := range []*format{tasksFormat(t), configFormat(t)} {
		f.walk(&f.root, "VALUE")
	}
}

func TestTheSchemaAndTheParserAcceptTheSameFiles(t *testing.T) {
	for f, texts := range map[*format][]string{
		tasksFormat(t): {
			"", "tasks: []", "tasks: {t: make}", "x-a: &a {command: x}\ntasks: {t: {<<: *a, x-note: 1}}", "tasks: {t: {command: []}}", "tasks: {t: {command: true}}",
			"tasks: {t: {command: x, timeout: 10}}", "tasks: {t: {command: x, timeout: 1.5d}}", "tasks: {t: {command: x, dimensions: [{os: Linux}]}}",
			"tasks: {t: {command: x, resources: {memory: 2GB}}}", "tasks: {t: {command: x, checkout: true}}", "jobs: {j: {trigger: daily}}", "jobs: {j: {priority: 0}}",
			"tasks: {t: {command: x, matrix: {m: {a: {n: 3, t: 1m}}}, max_attempts: <(matrix.m.n), timeout: <(matrix.m.t)}}", "tasks: {t: {command: x, matrix: {os: Linux}}}",
			"defaults: {image: a}\ntasks: {t: {script: [a, [b]], shell: [bash], image: null}}", "defaults: {script: x}", "include: {local: a}",
			"tasks: {t: {script: <(matrix.f), matrix: {os: [a], include: [{os: b, f: c}, {f: d}]}}}", "tasks: {t: {script: x, matrix: {include: [a]}}}",
		},
		configFormat(t): {
			"pools: {a: }", "pools: [a]", "repos: [{}]", "pools: {a: {memory_retry: off}}", "pools: {a: {secrets: [A]}}", "pools: {a: {secrets: {A: hush}}}",
			"pools: {a: {secrets: {A: {env: A, file: a}}}}", "retention: {logs: 30d}", "store: {firestore: }", "public_url: ci.example.com", "access: {tokens: {a: {role: root, secret: {env: A}}}}",
		},
	} {
		for _, text := range texts {
			if schemas, parsers := f.validate([]byte(text)), f.parse(text); (schemas == nil) != (parsers == nil) {
				t.Errorf("%s: the schema says %v, and the parser %v", text, schemas, parsers)
			}
		}
	}
}

func TestTheManualsFilesFitTheSchemas(t *testing.T) {
	tasks, configs, count := tasksFormat(t), configFormat(t), 0
	for _, page := range assert.Must(filepath.Glob("../../../docs/*.md")) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(assert.Must(os.ReadFile(page)), -1) {
			f := map[bool]*format{true: tasks, false: configs}[regexp.MustCompile(`(?m)^tasks:`).Match(block[1])]
			assert.Equal(t, page, f.validate(block[1]), nil)
			count++
		}
	}
	assert.Equal(t, "there are some", count > 10, true)
}

func TestSkiasFileFitsTheSchema(t *testing.T) {
	assert.Equal(t, "it", tasksFormat(t).validate(assert.Must(os.ReadFile(samples.Path(t, "tasks/skia-2022.tasks.json")))), nil)
}
