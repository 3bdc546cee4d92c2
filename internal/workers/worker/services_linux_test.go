package worker

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/types"
)

func service(name types.ServiceName, text string, ready ...string) types.Service {
	return types.Service{Name: name, Image: podmantest.Image, Command: []string{"sh", "-c", text}, Ready: ready}
}

func (f fixture) serviceLog(result types.TaskResult, name string) string {
	return f.filesOf(result.Outputs)[types.ServiceLogsFolder+"/"+name+".log"]
}

func TestServicesAreReachedByTheirNames(t *testing.T) {
	f, podman := newContainerFixture(t)
	f.readyTimeout = time.Minute
	// Like a database's image, this one has an entry point, a user and a volume of its own.
	id := podman.MakeImage(t, "localhost/db:1", files{"serve": `#!/bin/sh
		mkdir /tmp/www; echo "$GREETING $1 $(id -u)" >/tmp/www/index.html; exec httpd -f -vv -p 5432 -h /tmp/www`},
		`ENTRYPOINT ["/serve"]`, "USER 70", "VOLUME /data")
	request := f.contained(`wget -qO- "http://db:5432/$SECRET"; until nc chatty 7 </dev/null; do sleep 0.05; done 2>/dev/null`, nil)
	request.NoNetwork, request.Secrets = true, map[string]string{"SECRET": "index.html"}
	request.Services = []types.Service{
		{Name: "db", Image: "db:1", Command: []string{"--flag"}, Environment: map[string]string{"GREETING": "two\nlines"}, Ready: []string{"wget", "-q", "--spider", "db:5432"}},
		service("chatty", "hostname -i >/dev/null && seq 400000 && exec nc -ll -p 7 -e true"),
	}
	result, log := f.run(request)
	if result.Status != types.TaskSuccess || log != "two\nlines --flag 70\n" {
		t.Fatalf("got %+v\n%s", result, log)
	}
	assert.Equal(t, "the services' images", result.Images.Services, "db="+id+" chatty="+result.Images.Task)
	assert.Equal(t, "the images that the names stand for", assert.Must(f.ResolveImages(t.Context(), request)), result.Images)
	if log := f.serviceLog(result, "db"); !strings.Contains(log, "url:/***") {
		t.Errorf("the secret is not masked in %q", log)
	}
	if log := f.serviceLog(result, "chatty"); len(log) > 1200<<10 || !strings.HasPrefix(log, "1\n2\n") || !strings.Contains(log, "the log is cut here") {
		t.Errorf("the long log has %d bytes, and begins %.20q", len(log), log)
	}
}

func TestAServiceThatFailsIsNotTheTasksFault(t *testing.T) {
	f, _ := newContainerFixture(t)
	with := func(text string, s types.Service) *types.TaskRequest {
		request := f.contained(text, nil)
		request.Services = []types.Service{s}
		return request
	}
	result := f.expect(with("true", service("db", "echo no password; exit 3", "false")), types.ReasonSetupFailed, "service db", "code 3", "no password")
	assert.Equal(t, "the log", f.serviceLog(result, "db"), "no password\n")

	// The service ends at the first connection, which stays open until then.
	dying := service("db", `exec nc -l -p 7 -e sh -c "echo crashed >&3; exit 4" 3>&1`, "sh", "-c", "netstat -ltn | grep -q :7")
	f.expect(with("nc db 7; exit 1", dying), types.ReasonMachineFailed, "service db", "code 4", "crashed")

	missing := service("db", "")
	missing.Image = podmantest.MissingImage(t)
	f.expect(with("true", missing), types.ReasonImagePullFailed, "service db")

	f.readyTimeout = time.Millisecond
	f.expect(with("true", service("db", "exec sleep 600", "false")), types.ReasonSetupFailed, "service db was not ready")
}

func TestAServicesLogSurvivesACancel(t *testing.T) {
	f, _ := newContainerFixture(t)
	request := f.contained("echo started; exec sleep 600", nil)
	request.Services = []types.Service{service("db", "echo up; touch /up; exec sleep 600", "test", "-e", "/up")}
	ctx, cancel := context.WithCancel(t.Context())
	wait := f.startTask(ctx, request, nil, "started")
	cancel()
	result, _ := wait()
	assert.Equal(t, "the reason", result.Reason, types.ReasonCanceled)
	assert.Equal(t, "the log", f.serviceLog(result, "db"), "up\n")
}

func TestAWorkerWithoutContainersRefusesWhatNeedsOne(t *testing.T) {
	f := newFixture(t)
	request := script("echo direct")
	request.Image = podmantest.Image
	assert.Equal(t, "a task that only names an image", f.output(request), "direct\n")
	request.NeedsContainer = true
	f.expect(request, types.ReasonSetupFailed, "must run in a container", "--containers")
	request.Services = []types.Service{service("db", "")}
	f.expect(request, types.ReasonSetupFailed, "has services", "--containers")
	request.Image = ""
	f.expect(request, types.ReasonSetupFailed, "has services", "needs an image")
}
