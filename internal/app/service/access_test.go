package service

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	pb "github.com/scheduler/scheduler/api/scheduler/v1"
	"github.com/scheduler/scheduler/db"
	"github.com/scheduler/scheduler/internal/protocol/access"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/types"
)

// needs is the role of every route, written out on its own. A route that is not here fails the test.
var needs = map[types.Role]string{
	access.Anyone: `/, GET /signin, POST /signin, POST /signout, GET /signin/start, GET /signin/callback, GET /static/{file}, POST /hooks/{host}, API/, OVERVIEW/, TESTS/, CLAIMS/, MEASURES/, QUEUES/, REVERTS/, WORKERS/`,
	types.RoleViewer: `GET /{$}, GET /commits/{commit}, GET /jobs/{id}, GET /tasks/{id}, GET /why, GET /pools, GET /search, GET /trigger, GET /skip, GET /changes,
		GET /metrics, GET /version, GET /tasks/{id}/log, GET /tasks/{id}/outputs/{path...},
		/grpc.reflection.v1.ServerReflection/, /grpc.reflection.v1alpha.ServerReflection/,
		API/GetStatus, API/GetCommit, API/ListJobs, API/GetJob, API/ListTasks, API/GetTask, API/Explain, API/ReadLog, API/ListOutputs, API/ReadOutput,
		API/ListCulprits, API/ListFlakes, API/ListMachines, API/ListPools, API/ListSkipRules, API/ListChanges, API/WatchTask,
		OVERVIEW/GetStateVersion, OVERVIEW/ListRepos, OVERVIEW/ListAncestors, OVERVIEW/GetGrid,
		GET /tests, GET /test, TESTS/ListTests, TESTS/GetTest, TESTS/ListTestFailures, TESTS/ListMutes, CLAIMS/ListClaims, REVERTS/ListReverts,
		GET /measures, MEASURES/ListMeasures,
		GET /queue, GET /queue/{id}, QUEUES/ListQueues, QUEUES/GetQueueEntry`,
	types.RoleEditor: `POST /trigger, POST /try, POST /jobs/{id}/cancel, POST /skip, POST /skip/delete, POST /pools/pause, POST /pools/resume, POST /hooks/fetch,
		POST /pools/machine, POST /tasks/{id}/send, API/SendCommand, API/ManageMachine,
		API/TriggerJobs, API/TryJobs, API/CancelJob, API/AddSkipRule, API/DeleteSkipRule, API/PausePool, API/ResumePool, API/Fetch,
		POST /claim, POST /unclaim, CLAIMS/AddClaim, CLAIMS/DeleteClaim, REVERTS/RevertCommit,
		POST /test/mute, POST /tests/unmute, TESTS/AddMute, TESTS/DeleteMute,
		POST /queue/land, POST /queue/remove, POST /queue/pause, POST /queue/resume, QUEUES/Land, QUEUES/RemoveQueueEntry, QUEUES/PauseQueue, QUEUES/ResumeQueue`,
	types.RoleWorker: `WORKERS/Handshake, WORKERS/Poll, WORKERS/UpdateTask, WORKERS/ReportError, WORKERS/ReadProgram,
		WORKERS/FindMissingBlobs, WORKERS/ReadBlobs, WORKERS/WriteBlobs, WORKERS/ReadPack`,
}

func TestEachRouteWithEachRole(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	tokens := map[string]string{"none": "", "wrong": "wrong"}
	for _, role := range []types.Role{types.RoleViewer, types.RoleEditor, types.RoleWorker} {
		tokens[string(role)] = s.newToken(role)
	}
	s.more = "access: {required: true}"
	s.start()
	var patterns []string
	tryAll := func(refusals map[types.Role]map[string]int) {
		patterns = nil
		for role, list := range needs {
			for pattern := range strings.SplitSeq(strings.NewReplacer("API/", apiPath, "OVERVIEW/", overviewPath, "REVERTS/", "/"+pb.RevertServiceName+"/", "CLAIMS/", "/"+pb.ClaimServiceName+"/", "TESTS/", "/"+pb.TestServiceName+"/", "MEASURES/", "/"+pb.MeasureServiceName+"/", "QUEUES/", "/"+pb.MergeQueueServiceName+"/", "WORKERS/", "/"+pb.WorkerServiceName+"/").Replace(list), ",") {
				pattern = strings.TrimSpace(pattern)
				patterns = append(patterns, pattern)
				method, path, hasMethod := strings.Cut(regexp.MustCompile(`\{.*?\}`).ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), "x"), " ")
				if !hasMethod {
					method, path = http.MethodPost, method
				}
				for who, token := range tokens {
					header := []string{"Content-Type", "application/json"}
					if token != "" {
						header = append(header, "Authorization", "Bearer "+token)
					}
					got := s.send(method, path, "", header...).StatusCode
					want := refusals[role][who]
					if pattern == "POST /signin" {
						assert.Equal(t, "signing in without a token", got, http.StatusUnauthorized)
					} else if got != want && (want != 0 || got == 401 || got == 403 || got == 500) {
						t.Errorf("%s as %s: got %d, want the refusal %d", pattern, who, got, want)
					}
				}
			}
		}
	}
	refusals := map[types.Role]map[string]int{
		types.RoleViewer: {"none": 401, "wrong": 401, "worker": 403},
		types.RoleEditor: {"none": 401, "wrong": 401, "worker": 403, "viewer": 403},
		types.RoleWorker: {"none": 401, "wrong": 401, "editor": 403, "viewer": 403},
	}
	tryAll(refusals)
	var served []string
	for _, route := range s.service.Routes() {
		served = append(served, route.Pattern)
	}
	assert.Equal(t, "routes", slices.Sorted(slices.Values(served)), slices.Sorted(slices.Values(patterns)))
	assert.Equal(t, "probes", []int{s.get("/healthz").StatusCode, s.get("/readyz").StatusCode}, []int{200, 200})

	s.more = "access: {anonymous: viewer}"
	s.reload()
	delete(refusals[types.RoleViewer], "none")
	tryAll(refusals)

	s.as(tokens["viewer"])
	contains(t, refusal(s.PausePool(s.ctx, &pb.PausePoolRequest{Pool: "default"})), "permission_denied", "token:viewer")
	s.as("sch_wrong")
	stream := assert.Must(s.ReadLog(s.ctx, &pb.ReadLogRequest{TaskId: "x"}))
	stream.Receive()
	contains(t, fmt.Sprint(stream.Err()), "unauthenticated", "unknown")
	s.as(tokens["editor"])
	assert.Equal(t, "who asked", s.trigger("", "build").RequestedBy, "token:editor")
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("hook:"+tokens["editor"]))
	assert.Equal(t, "a hook with the token in its URL", s.send(http.MethodPost, "/hooks/fetch", "", "Authorization", basic).StatusCode, http.StatusAccepted)
}

func TestOnLoopbackForeignHostsAndOriginsAreRefused(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.start()
	for want, headers := range map[int][][]string{
		200: {{}, {"Host", "localhost:1"}, {"Host", "[::1]:1"}, {"Origin", s.Server}, {"Sec-Fetch-Site", "same-origin"}},
		403: {
			{"Host", "example.com"}, {"Host", "127.0.0.1.example.com"}, {"Host", "localhost.example.com:1"}, {"Host", "example.com", "Origin", "http://example.com"},
			{"Origin", "http://example.com"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Sec-Fetch-Site", "cross-site"}, {"X-Forwarded-For", "192.0.2.1"},
		},
	} {
		for _, header := range headers {
			got := []int{s.get("/", header...).StatusCode, s.get("/metrics", header...).StatusCode, s.post("Fetch", "{}", header...).StatusCode}
			assert.Equal(t, fmt.Sprint(header), got, []int{want, want, want})
		}
	}
	fromElsewhere := []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate", "Content-Type", "application/x-www-form-urlencoded"}
	assert.Equal(t, "a link from another site", s.get("/", fromElsewhere...).StatusCode, http.StatusOK)
	assert.Equal(t, "a form on another site", s.send(http.MethodPost, "/pools/pause", "pool=default", fromElsewhere...).StatusCode, http.StatusForbidden)
	assert.Equal(t, "a huge form", s.send(http.MethodPost, "/skip", strings.Repeat("x", 1<<20+1), fromElsewhere[4:]...).StatusCode, http.StatusRequestEntityTooLarge)
}

// The service must refuse to start before it opens its port.
func TestItWillNotStartInTheOpenWithoutAuthentication(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	s.writeStore(db.Batch{State: db.State{Tokens: map[string]*types.Token{"old": {Name: "old", Role: types.RoleEditor, Expires: time.Now()}}}})
	for _, c := range [][2]string{{"0.0.0.0:0"}, {":0"}, {"[::]:0"}, {"127.0.0.1:0", "public_url: https://ci.example.com"}} {
		s.more = c[1]
		options := s.options()
		options.Listen = c[0]
		contains(t, refusal(Open(s.ctx, options)), "needs authentication", "scheduler token create")
	}
}

func TestAConfiguredTokenWorksUntilAReloadChangesIt(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	const secret = `any;"characters",will+do=`
	gittest.WriteFiles(t, s.dir, files{"token": secret + "\r\n"})
	s.more = "access: {tokens: {bot: {role: viewer, secret: {file: token}}}}"
	s.start()
	signedIn := s.send(http.MethodPost, "/signin", url.Values{"token": {secret}}.Encode(), "Content-Type", "application/x-www-form-urlencoded", "Origin", s.Server)
	cookie := signedIn.Cookies()[0]
	statuses := func() []int {
		return []int{
			s.get("/metrics").StatusCode, s.get("/metrics", "Authorization", "Bearer "+secret).StatusCode,
			s.post("Fetch", "{}", "Authorization", "Bearer "+secret).StatusCode, s.get("/pools", "Cookie", cookie.Name+"="+cookie.Value).StatusCode,
		}
	}
	assert.Equal(t, "at first", statuses(), []int{401, 200, 403, 200})
	gittest.WriteFiles(t, s.dir, files{"token": "short"})
	contains(t, fmt.Sprint(s.service.Reload(s.ctx, s.options())), `the token "bot" must be one word of at least 20`)
	gittest.WriteFiles(t, s.dir, files{"token": "another-" + secret})
	s.reload()
	assert.Equal(t, "after the change", statuses(), []int{401, 401, 401, 401})
}

func TestACookieSurvivesARestartButNotASignOut(t *testing.T) {
	s := newSite(t)
	s.commit("first", breakable, nil)
	token := s.newToken(types.RoleViewer)
	s.more = "access: {required: true}"
	s.start()
	signIn := func() string {
		cookie := s.send(http.MethodPost, "/signin", "token="+token, "Content-Type", "application/x-www-form-urlencoded").Cookies()[0]
		return cookie.Name + "=" + cookie.Value
	}
	left, stays := signIn(), signIn()
	statuses := func() []int {
		return []int{s.get("/pools", "Cookie", left).StatusCode, s.get("/pools", "Cookie", stays).StatusCode}
	}
	assert.Equal(t, "signing out", s.send(http.MethodPost, "/signout", "", "Cookie", left).StatusCode, http.StatusSeeOther)
	assert.Equal(t, "afterwards", statuses(), []int{401, 200})
	s.stop()
	s.start()
	assert.Equal(t, "after a restart", statuses(), []int{401, 200})
}

func TestALogIsNotFollowedFurtherOnceAReloadHasTakenTheRoleAway(t *testing.T) {
	s := newSite(t)
	first := s.commit("first", `tasks: {test: {command: 'echo begun; `+held+`'}}`, nil)
	s.newToken(types.RoleEditor)
	s.more += "\naccess: {anonymous: viewer}"
	task := s.start().awaitTask("test", first, types.TaskRunning)
	stream := assert.Must(s.ReadLog(s.ctx, &pb.ReadLogRequest{TaskId: task.Id, Follow: true}))
	assert.Equal(t, "the log begins", stream.Receive(), true)
	var ended atomic.Bool
	go func() {
		for stream.Receive() {
		}
		ended.Store(true)
	}()
	s.more = strings.Replace(s.more, "anonymous: viewer", "required: true", 1)
	s.reload()
	s.eventually("the stream ends", ended.Load)
	assert.Error(t, "its end", stream.Err(), "unauthenticated: this needs the role viewer")
}

func TestPeopleSignInWithOIDC(t *testing.T) {
	s, provider := newSite(t), assert.Must(mockoidc.Run())
	t.Cleanup(func() { assert.Equal(t, "shutting down", provider.Shutdown(), nil) })
	s.commit("first", breakable, nil)
	gittest.WriteFiles(t, s.dir, files{"secret": provider.ClientSecret})
	s.start()
	configure := func(people string) {
		s.more = fmt.Sprintf("public_url: %s\naccess: {oidc: {issuer: %q, client_id: %q, client_secret: {file: secret}, scopes: [groups], %s}}", s.Server, provider.Issuer(), provider.ClientID, people)
		s.reload()
	}
	configure(`editors: ["Editor@example.com", "group:ops"], viewers: ["*@example.com"]`)
	signIn := func(user *mockoidc.MockUser, next string) (landed, cookie string) {
		provider.QueueUser(user)
		browser := &http.Client{Jar: assert.Must(cookiejar.New(nil))}
		answer, err := browser.Get(s.Server + "/signin/start?next=" + url.QueryEscape(next))
		assert.Equal(t, "signing in", err, nil)
		defer answer.Body.Close()
		for _, c := range browser.Jar.Cookies(answer.Request.URL) {
			cookie += c.String()
		}
		return answer.Request.URL.Path, cookie
	}
	codes := func(cookie string) []int {
		return []int{s.get("/", "Cookie", cookie).StatusCode, s.post("PausePool", `{"pool": "default"}`, "Cookie", cookie).StatusCode}
	}
	landed, editor := signIn(&mockoidc.MockUser{Subject: "1", Email: "editor@example.com", EmailVerified: true}, "/pools")
	assert.Equal(t, "an editor", []any{landed, codes(editor)}, []any{"/pools", []int{200, 200}})
	contains(t, s.get("/changes", "Cookie", editor).body, "<td>editor@example.com</td>")
	for what, c := range map[string]struct {
		user mockoidc.MockUser
		want []int
	}{
		"a viewer":              {mockoidc.MockUser{Email: "viewer@example.com", EmailVerified: true}, []int{200, 403}},
		"one of a group":        {mockoidc.MockUser{Groups: []string{"other", "ops"}}, []int{200, 200}},
		"an unverified address": {mockoidc.MockUser{Email: "editor@example.com"}, []int{401, 401}},
		"another domain":        {mockoidc.MockUser{Email: "editor@example.com@example.org", EmailVerified: true}, []int{401, 401}},
	} {
		c.user.Subject = "2"
		_, cookie := signIn(&c.user, "/")
		assert.Equal(t, what, codes(cookie), c.want)
	}
	assert.Equal(t, "a cookie that was changed", codes(strings.Replace(editor, "=M", "=N", 1)), []int{401, 401})
	assert.Equal(t, "an answer that nobody asked for", s.get("/signin/callback?code=x&state=").StatusCode, http.StatusUnauthorized)
	configure(`viewers: ["*@example.com"]`)
	assert.Equal(t, "an editor no more", codes(editor), []int{200, 403})

	token := s.newToken(types.RoleViewer)
	for next, want := range map[string]string{"/skip?a=b": "/skip?a=b", "//example.com": "/", `/\example.com`: "/", "https://example.com": "/", "/\t/example.com": "/"} {
		answer := s.send(http.MethodPost, "/signin", url.Values{"token": {token}, "next": {next}}.Encode(), "Content-Type", "application/x-www-form-urlencoded")
		assert.Equal(t, "after "+next, answer.Header.Get("Location"), want)
		contains(t, answer.Header.Get("Set-Cookie"), "HttpOnly", "SameSite=Lax")
	}
}
