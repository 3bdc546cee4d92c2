package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

const shopTasks = `
tasks:
  build: {command: "mkdir out && cp src/price out/", inputs: [src], outputs: [out], idempotent: true}
  test: {command: "cat out/price && grep -q 900 out/price", dependencies: [build]}
  flaky: {matrix: {os: [a]}, command: 'test $SCHEDULER_ATTEMPT != 0', head_only: true}`

// answer is the JSON that a command printed. With OnlyShape, its values vary from run to run, and only keys and types
// are compared.
type answer struct {
	Command   string          `json:"command"`
	OnlyShape bool            `json:"only_shape,omitempty"`
	Printed   json.RawMessage `json:"printed"`
}

func recordDataFolder(t *testing.T, f fixture) {
	shop := gittest.New(t)
	for i, price := range []string{"900", "900", "0", "0"} {
		shop.Commit(fmt.Sprint("Commit ", i), gittest.Files{"tasks.yaml": shopTasks, "src/price": price})
	}
	shop.Git("bundle", "create", f.path("shop.bundle"), "main")
	s := newSite(t, f.path("shop.bundle"))
	stopService := s.serve()
	stopWorker, _ := s.start("worker --name w --data worker --slots 2")
	proctest.Eventually(t, "all has run", func() bool {
		return bytes.Count(s.output("tasks --json"), []byte(`"finished"`)) == 4+6+2
	})
	for _, change := range []string{
		"trigger test --wait", "try main test --wait", "skip add old --task ^old$ --reason unused", "pause idle --reason rest", "token create $PLACE --role viewer --name bot",
		"machines quarantine w --reason rest",
	} {
		s.output(change)
	}
	stopWorker()
	stopService()
	for _, name := range []string{".gitignore", "scheduler.lock", "mirrors", "worker"} {
		assert.Equal(t, "removing", os.RemoveAll(filepath.Join(s.dir, "data", name)), nil)
	}
	assert.Equal(t, "copying", os.CopyFS(f.path("data"), os.DirFS(s.dir+"/data")), nil)

	s = reopen(t, f)
	var answers []answer
	for _, line := range []string{
		"tasks", "jobs", "culprits", "flakes", "skip", "changes", "logs test", "outputs build", "outputs build out/price", "token list $PLACE", "store copy data copy.db", "validate --config config.yaml",
	} {
		answers = append(answers, answer{Command: line + " --json", Printed: s.output(line + " --json")})
	}
	for _, line := range []string{
		"status", "why test", "pools", "machines", "version", "doctor $PLACE", "simulate --history $PLACE", "trigger test",
		"run --repo https://example.com/shop.git --data other --commits 3",
	} {
		answers = append(answers, answer{line + " --json", true, encode(shapeOf(decode[any](s.output(line + " --json"))))})
	}
	f.write(t, "answers.json", encode(answers))
}

// reopen starts a service on a copy of the fixture's data folder.
func reopen(t *testing.T, f fixture) *site {
	s := newSite(t, f.path("shop.bundle"))
	assert.Equal(t, "copying", os.CopyFS(s.dir+"/data", os.DirFS(f.path("data"))), nil)
	s.serve()
	return s
}

func TestAServiceOnAnOldDataFolderGivesTheOldAnswers(t *testing.T) {
	eachRelease(t, recordDataFolder, func(t *testing.T, f fixture) {
		s := reopen(t, f)
		for _, a := range decode[[]answer](f.read("answers.json")) {
			assert.Equal(t, a.Command, breaks(a.Printed, s.output(a.Command), a.OnlyShape), nil)
		}
	})
}

// flagsOf lists a command and its subcommands, and every flag of each, by reading --help.
func (s *site) flagsOf(command string) []string {
	help, all := string(s.output(command+" --help")), []string{command}
	_, usage, _ := strings.Cut(help, "Usage:")
	commands, flags, _ := strings.Cut(usage, "Flags:")
	for _, flag := range regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`).FindAllStringSubmatch(flags, -1) {
		all = append(all, strings.TrimSpace(command+" "+flag[2]+" "+flag[1]))
	}
	for _, below := range regexp.MustCompile(`(?m)^  ([a-z-]+) +[A-Z]`).FindAllStringSubmatch(commands, -1) {
		if name := below[1]; name != "scheduler" && name != "help" && name != "completion" {
			all = append(all, s.flagsOf(strings.TrimSpace(command+" "+name))...)
		}
	}
	return all
}

// keysOf lists the keys that a JSON Schema describes, each with the keys that lead to it.
func keysOf(path string, value any, definitions map[string]any) (all []string) {
	node, _ := value.(map[string]any)
	if ref, is := node["$ref"].(string); is {
		return keysOf(path, definitions[strings.TrimPrefix(ref, "#/definitions/")], definitions)
	}
	properties, _ := node["properties"].(map[string]any)
	for key, below := range properties {
		all = append(append(all, path+" "+key), keysOf(path+" "+key, below, definitions)...)
	}
	allOf, _ := node["allOf"].([]any)
	anyOf, _ := node["anyOf"].([]any)
	for _, part := range slices.Concat(allOf, anyOf, []any{node["items"], node["additionalProperties"]}) {
		if part != nil {
			all = append(all, keysOf(path, part, definitions)...)
		}
	}
	return all
}

func TestNoCommandFlagOrKeyIsGone(t *testing.T) {
	list := func(t *testing.T) []string {
		s := &site{T: t, dir: t.TempDir()}
		all := s.flagsOf("")
		for _, file := range []string{"tasks", "config"} {
			schema := decode[map[string]any](s.output("schema " + file))
			all = append(all, keysOf(file+".yaml:", schema, schema["definitions"].(map[string]any))...)
		}
		return all
	}
	eachRelease(t, func(t *testing.T, f fixture) { f.writeLines(t, "words.txt", list(t)) }, func(t *testing.T, f fixture) { f.checkLines(t, "words.txt", list(t)) })
}

func TestNoMetricIsGone(t *testing.T) {
	list := func(t *testing.T) []string {
		repo := gittest.New(t)
		repo.Commit("First", nil)
		s := newSite(t, repo.Dir)
		s.serve()
		response, err := http.Get(s.url + "/metrics")
		assert.Equal(t, "asking", err, nil)
		defer response.Body.Close()
		return regexp.MustCompile(`# TYPE scheduler_.*`).FindAllString(string(assert.Must(io.ReadAll(response.Body))), -1)
	}
	eachRelease(t, func(t *testing.T, f fixture) { f.writeLines(t, "metrics.txt", list(t)) }, func(t *testing.T, f fixture) { f.checkLines(t, "metrics.txt", list(t)) })
}
