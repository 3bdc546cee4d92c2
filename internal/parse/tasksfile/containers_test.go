package tasksfile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

func TestServicesAreReadInOrderOfName(t *testing.T) {
	result := mustParse(t, "tasks.yaml", `tasks:
  test:
    command: x
    image: docker:27-cli
    matrix: {pg: [17, 18]}
    services:
      queue-1: {image: "localhost:5000/redis", command: "redis-server --save '' --name \"a \\\"b\" c\\ d *", ready: [redis-cli, ping]}
      db:
        image: postgres:<(matrix.pg)
        environment: {VERSION: <(matrix.pg), EMPTY: }
        command: [-c, fsync=off]
        ready: pg_isready -U "$USER"
`)
	assert.Equal(t, "the warnings", len(result.Warnings), 0)
	assert.Equal(t, "the services", result.File.Task("test[pg=18]").Services, []types.Service{
		{
			Name: "db", Image: "postgres:18", Environment: map[string]string{"VERSION": "18", "EMPTY": ""},
			Command: []string{"-c", "fsync=off"}, Ready: []string{"sh", "-c", `pg_isready -U "$USER"`},
		},
		{
			Name: "queue-1", Image: "localhost:5000/redis",
			Command: []string{"redis-server", "--save", "", "--name", `a "b`, "c d", "*"}, Ready: []string{"redis-cli", "ping"},
		},
	})
}

func TestMistakesInImagesAndServices(t *testing.T) {
	var many []string
	for i := range maxServices + 1 {
		many = append(many, fmt.Sprintf("s%d: {image: i}", i))
	}
	for keys, want := range map[string]string{
		"image: --privileged":                                     "is not the name of an image",
		"image: oci-archive:/etc/image.tar":                       "would be read from a worker's own files",
		"image: dir:images":                                       "would be read from a worker's own files",
		"image: docker://postgres":                                `must be named without "docker://"`,
		"services: {db: {image: 'docker-archive:x.tar'}}":         "would be read from a worker's own files",
		"services: [postgres]":                                    "services must be a map from each service's name",
		"services: {db: postgres}":                                `service "db" must be a map, such as {image: "postgres"}`,
		"services: {db: }":                                        `service "db" needs an image`,
		"services: {db: {ready: x}}":                              `service "db" needs an image`,
		"services: {db: {image: i, ports: [5432]}}":               `unknown key "ports" in service "db"`,
		"services: {db: {image: i, ready: ' '}}":                  "ready is empty",
		"services: {db: {image: i, command: []}}":                 "command is empty",
		"services: {db: {image: i, command: a && b}}":             "no shell runs a service's command",
		"services: {db: {image: i, command: a $HOME}}":            "no shell runs a service's command",
		"services: {db: {image: i, command: a 'b}}":               "no shell runs a service's command",
		"services: {db: {image: i, environment: {A=: b}}}":        "cannot be the name of an environment variable",
		"services: {my_db: {image: i}}":                           `"my_db" cannot be the name of a service`,
		"services: {DB: {image: i}}":                              `"DB" cannot be the name of a service`,
		"services: {'10': {image: i}}":                            `"10" cannot be the name of a service`,
		"services: {" + strings.Repeat("a", 51) + ": {image: i}}": "cannot be the name of a service",
		"services: {localhost: {image: i}}":                       `cannot be called "localhost"`,
		"services: {" + strings.Join(many, ", ") + "}":            "more than the limit of 10 services",
	} {
		_, err := Parse("tasks.yaml", []byte("tasks:\n  test:\n    command: x\n    "+keys+"\n"), "p")
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "tasks.yaml:4: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %v, want only %q", keys, err, want)
		}
	}
}
