package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/emulator"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/kubetest"
	"github.com/scheduler/scheduler/internal/testing/swarmingtest"
	"github.com/scheduler/scheduler/internal/tools/doctor"
)

// runDoctor runs "scheduler doctor", and returns its findings as a map from "check subject" to "status: found".
func (s *site) runDoctor(wantStatus int, config string, args ...string) map[string]string {
	s.t.Helper()
	var printed struct{ Checks []doctor.Finding }
	p := s.start(append([]string{"doctor", "--json", "--config", config, "--data", "data"}, args...)...)
	defer func() {
		if s.t.Failed() {
			s.t.Log(p.stdout.String())
		}
	}()
	assert.Equal(s.t, "parsing", json.Unmarshal(p.expectExit(wantStatus).stdout.Bytes(), &printed), nil)
	found := map[string]string{}
	for _, f := range printed.Checks {
		assert.Equal(s.t, f.Check+" has advice", f.Advice != "", f.Status != doctor.OK)
		found[strings.TrimSpace(f.Check+" "+f.Subject)] = fmt.Sprint(f.Status, ": ", f.Found)
	}
	return found
}

func expectFindings(t *testing.T, found, want map[string]string) {
	t.Helper()
	for name, pattern := range want {
		if !regexp.MustCompile("^" + pattern).MatchString(found[name]) {
			t.Errorf("%s is %q, want %q", name, found[name], pattern)
		}
	}
}

func TestTheDoctorOnSwarming(t *testing.T) {
	t.Parallel()
	pubsub := emulator.InProcessPubSub(t)
	s := newSiteWith(t, 2, swarmingtest.Options{PubSub: pubsub.Addr})
	s.Commit("first", files{"a": "a"})
	s.pools = "{p: {executor: lab}, q: {executor: lab}}"
	expectFindings(t, s.runDoctor(0, s.config()), map[string]string{
		"pool p": "ok: .* 2 bots", "pool q": "warning: .* no bot", "content store lab": "ok", "subscription lab": "ok", "repository " + s.Dir: "ok", "cgroups": "$",
	})
	assert.Equal(t, "tasks that it ran", s.swarmingTasks(), nil)

	s.pools, s.subscription = "{p: {executor: lab}, absent: {executor: lab}}", "projects/project/subscriptions/absent"
	s.lab.CAS.FailWith(codes.PermissionDenied)
	expectFindings(t, s.runDoctor(1, s.config()), map[string]string{
		"pool p": "ok", "pool absent": "failed: .*refused", "content store lab": "failed: .*refused", "subscription lab": "failed: there is no " + s.subscription,
	})

	const otherTopic = "projects/project/topics/other"
	assert.Must(pubsub.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: otherTopic}))
	for want, wrong := range map[string]*pubsubpb.Subscription{
		"belongs to " + otherTopic: {Name: "projects/project/subscriptions/other", Topic: otherTopic},
		"is a push subscription":   {Name: "projects/project/subscriptions/pushed", Topic: swarmingtest.Topic, PushConfig: &pubsubpb.PushConfig{PushEndpoint: "https://example.com"}},
	} {
		s.subscription = assert.Must(pubsub.GServer.CreateSubscription(t.Context(), wrong)).Name
		expectFindings(t, s.runDoctor(1, s.config()), map[string]string{"subscription lab": "failed: .*" + want})
	}
}

func TestTheDoctorNamesEachRightThatKubernetesWithholds(t *testing.T) {
	t.Parallel()
	for want, verbs := range map[string][]string{
		"ok":                               {"create", "get", "list", "watch", "delete"},
		"failed: .*may not watch, delete ": {"create", "get", "list"},
		"failed: .*cannot create":          {"get", "list", "watch", "delete"},
	} {
		s := newPodSite(t, "tasks: {}", "")
		kubeconfig := filepath.Join(s.dir, "kubeconfig")
		assert.Equal(t, "writing", kubetest.WriteKubeconfig(kubeconfig, s.Account(verbs...)), nil)
		config := string(assert.Must(os.ReadFile(filepath.Join(s.dir, "config.yaml"))))
		gittest.WriteFiles(t, s.dir, files{"config.yaml": strings.Replace(config, s.Kubeconfig, kubeconfig, 1)})
		expectFindings(t, s.runDoctor(map[bool]int{false: 1}[want == "ok"], "config.yaml"), map[string]string{"pool p": want, "secrets": "ok: 1 secret ", "access": "ok"})
		assert.Equal(t, "pods", len(s.Pods()), 0)
	}
}

func TestTheDoctorSendsASpanAndGivesUpOnWhatHangs(t *testing.T) {
	s := newSite(t, 1)
	s.Commit("first", files{"a": "a"})
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/hangs/v1/traces" {
			<-r.Context().Done()
		} else if r.URL.Path != "/v1/traces" || !bytes.Contains(body, []byte("doctor")) {
			http.NotFound(w, r)
		}
	}))
	defer collector.Close()
	s.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}
	expectFindings(t, s.runDoctor(0, s.config()), map[string]string{"traces": "ok: the collector took a span"})
	s.env = append(s.env, "OTEL_TRACES_EXPORTER=OTLP,console")
	expectFindings(t, s.runDoctor(0, s.config()), map[string]string{"traces": `warning: the collector took a span; OTEL_TRACES_EXPORTER names "console"`})
	s.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL + "/wrong"}
	expectFindings(t, s.runDoctor(1, s.config()), map[string]string{"traces": "failed: .*404"})
	s.env = []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL + "/hangs"}
	expectFindings(t, s.runDoctor(1, s.config(), "--timeout", "200ms"), map[string]string{"traces": "failed: no good answer in 200ms"})
}
