package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
)

func TestPeopleCanReadTheLogOfAService(t *testing.T) {
	t.Parallel()
	s := &site{Repo: gittest.New(t), t: t, dir: t.TempDir(), env: podmantest.New(t).Env()}
	s.Commit("first", files{"tasks.yaml": fmt.Sprintf(`
tasks:
  plain: {command: "true"}
  test:
    command: "false"
    max_attempts: 1
    image: %[1]q
    services:
      db: {image: %[1]q, command: [sh, -c, 'echo "<b>listening"; touch /tmp/up; exec sleep 600'], ready: test -e /tmp/up}`, podmantest.Image)})
	const log = "<b>listening\n"
	flags := []string{"--repo", s.Dir, "--data", "data", "--containers", "podman"}

	text := s.start(append([]string{"run"}, flags...)...).expectExit(1).stdout.String()
	var outcome struct {
		Tasks []struct {
			ID, Name    string
			ServiceLogs map[string]string `json:"service_logs"`
		}
	}
	assert.Equal(t, "decoding", json.Unmarshal(s.start(append([]string{"run", "--json"}, flags...)...).expectExit(1).stdout.Bytes(), &outcome), nil)
	var id, file string
	for _, task := range outcome.Tasks {
		if task.Name == "test" {
			id, file = task.ID, task.ServiceLogs["db"]
		}
	}
	assert.Equal(t, "the file, and whether the text names it", []any{read(file), strings.Contains(text, "The log of its service db is "+file+"\n")}, []any{log, true})

	service := s.start(append([]string{"serve", "--json", "--listen", "127.0.0.1:0"}, flags...)...)
	url := service.await("serving", 1)[0].URL
	service.await("culprit found", 1)
	logs := func(task, name string) *program {
		return s.start("logs", task, "--service", name, "--follow", "--server", url)
	}
	assert.Equal(t, "the command", logs(id, "db").expectExit(0).stdout.String(), log)
	for task, want := range map[string]string{id: `no log of a service "cache", but only of db`, "plain": "no log of any service"} {
		if said := logs(task, "cache").expectExit(2).log(); !strings.Contains(said, want) {
			t.Errorf("got %q, want %q", said, want)
		}
	}

	link := "/tasks/" + id + "/outputs/.scheduler-services/db.log"
	get := func(path string) (http.Header, string) {
		response, err := http.Get(url + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.Header, string(assert.Must(io.ReadAll(response.Body)))
	}
	_, page := get("/tasks/" + id)
	assert.Equal(t, "the page has a link", strings.Contains(page, `<a href="`+link+`">db</a>`), true)
	header, body := get(link)
	assert.Equal(t, "what a browser gets", []string{header.Get("Content-Type"), header.Get("X-Content-Type-Options"), body},
		[]string{"text/plain; charset=utf-8", "nosniff", log})
	service.stop()
}
