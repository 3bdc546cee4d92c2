package kubernetes_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scheduler/scheduler/internal/storage/cas/castest"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

func requestWithDatabase(id types.TaskID, script string) *types.TaskRequest {
	r := request(id, script, 1<<30)
	r.NeedsContainer, r.Services = true, []types.Service{{Name: "db", Image: "postgres"}}
	return r
}

// setDatabaseStatus gives the container of the service "db" some fields of a status.
func (r *rig) setDatabaseStatus(id types.TaskID, fields string) {
	r.SetStatus("task-"+string(id), `{"initContainerStatuses": [{"name": "service-db", `+fields+`}]}`)
}

func (r *rig) outputsOf(result types.TaskResult) map[string]string {
	return castest.Subject(r.t, r.Executor, r.store).GetFiles(result.Outputs)
}

func (r *rig) expectRejection(request *types.TaskRequest, cause string) {
	r.t.Helper()
	_, err := r.TriggerTask(r.t.Context(), request)
	for _, err := range []error{err, r.CheckRequest(r.t.Context(), request)} {
		if !errors.Is(err, types.ErrRejected) || !strings.Contains(err.Error(), cause) {
			r.t.Errorf("got %v, want a rejection that says %q", err, cause)
		}
	}
	assert.Equal(r.t, "pods", len(r.Pods()), 0)
}

func TestServicesBecomeSidecarsWithoutThePodsCredentials(t *testing.T) {
	r := newRig(t)
	r.options.RunnerImage = "runner"
	memory := corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")}}
	r.options.Template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ServiceAccountName: "default", HostAliases: []corev1.HostAlias{{IP: "192.0.2.1", Hostnames: []string{"db", "git"}}},
		InitContainers: []corev1.Container{{Name: "scheduler-service", Resources: memory}},
		Containers:     []corev1.Container{{Name: "service-cache", Image: "side", Resources: memory}},
	}}
	task := requestWithDatabase("task", "true")
	task.Secrets = map[string]string{"KEY": "hush"}
	task.Services = []types.Service{
		{Name: "db", Image: "postgres", Command: []string{"-c", "$(A)"}, Environment: map[string]string{"B": "$$", "A": "$(B)"}, Ready: []string{"sh", "-c", "test $(cat f)"}},
		{Name: "cache", Image: "redis"}, {Name: "task", Image: "other"}, {Name: types.ServiceName(strings.Repeat("x", 63)), Image: "long"},
	}
	r.SetQuota(`{"limits.memory": "8Gi"}`)
	assert.Must(r.start().TriggerTask(t.Context(), task))
	pod := r.Pods()[0]
	var names []string
	for _, c := range pod.Spec.InitContainers {
		names = append(names, c.Name)
	}
	assert.Equal(t, "init containers", names, []string{"scheduler-runner", "service-db", "service-1", "service-task", "service-2"})
	db := pod.Spec.InitContainers[1]
	assert.Equal(t, "the database", []any{*db.RestartPolicy, db.Command, db.Args, db.Env, db.StartupProbe.Exec.Command, db.VolumeMounts}, []any{
		corev1.ContainerRestartPolicyAlways, []string(nil), []string{"-c", "$$(A)"}, []corev1.EnvVar{{Name: "A", Value: "$$(B)"}, {Name: "B", Value: "$$$$"}},
		[]string{"sh", "-c", "test $$(cat f)"}, []corev1.VolumeMount{{Name: "scheduler-no-token", ReadOnly: true, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount"}},
	})
	assert.Equal(t, "host names", pod.Spec.HostAliases, []corev1.HostAlias{
		{IP: "127.0.0.1", Hostnames: []string{"db", "cache", "task", strings.Repeat("x", 63)}}, {IP: "192.0.2.1", Hostnames: []string{"git"}},
	})
	assert.Equal(t, "the task has the token, and the pod no secret", []bool{strings.Contains(pod.Spec.Containers[0].String(), "kube-api-access"), strings.Contains(pod.String(), "hush")}, []bool{true, false})

	// The quota counts the services, and so leaves less for the task.
	task.ID, task.Resources.MemoryBytes = "large", 4<<30
	large, _ := errors.AsType[*types.TooLargeError](r.CheckRequest(t.Context(), task))
	assert.Equal(t, "what the task could have", large.MostMemoryBytes, 3<<30)
	assert.Equal(t, "a task without services", r.trigger("plain", 1<<30), nil)
	assert.Equal(t, "its init containers", len(r.Pods()[0].Spec.InitContainers), 1)
}

func TestATaskIsRejectedWhereItsServicesCannotBeHad(t *testing.T) {
	t.Run("a quota wants resources", func(t *testing.T) {
		r := newRig(t).start()
		r.SetQuota(`{"limits.memory": "8Gi"}`)
		r.expectRejection(requestWithDatabase("task", "true"), "add an init container named scheduler-service")
	})
	t.Run("the network is the node's", func(t *testing.T) {
		r := newRig(t)
		r.options.Template = &corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostNetwork: true}}
		r.start().expectRejection(requestWithDatabase("task", "true"), "hostNetwork")
	})
	t.Run("the cluster is old", func(t *testing.T) {
		r := newRig(t).start()
		// An API server drops a field that it does not know.
		r.fault.Store(new(func(w http.ResponseWriter, request *http.Request, pass http.Handler) {
			if request.Method == http.MethodPost {
				body := bytes.ReplaceAll(assert.Must(io.ReadAll(request.Body)), []byte(`"restartPolicy":"Always"`), []byte(`"unknownPolicy":"Always"`))
				request.Body = io.NopCloser(bytes.NewReader(body))
			}
			pass.ServeHTTP(w, request)
		}))
		r.expectRejection(requestWithDatabase("task", "true"), "Kubernetes 1.29 or later")
	})
}

func TestAServiceThatKeepsTheRunnerFromStartingIsNamed(t *testing.T) {
	r := newRig(t)
	r.options.ScheduleTimeout = time.Nanosecond
	r.start()
	now, earlier := time.Now().Format(time.RFC3339), time.Now().Add(-3*time.Minute).Format(time.RFC3339)
	const logFile = types.ServiceLogsFolder + "/db.log"
	noRight := "[This log cannot be read: the scheduler's account may not get pods/log in the namespace " + r.Name + ".]\n"
	for i, c := range []struct{ status, want, log string }{
		{`"state": {"waiting": {"reason": "ImagePullBackOff", "message": "no postgres"}}`, "image_pull_failed: the service db could not start: ImagePullBackOff: no postgres", ""},
		{`"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 3, "message": "no password"}}`,
			"setup_failed: the service db exited with 3, so the command did not run: no password", noRight},
		{`"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}`, "setup_failed: the service db ran out of memory, so the command did not run", noRight},
		{fmt.Sprintf(`"state": {"terminated": {"exitCode": 128, "reason": "StartError", "startedAt": "1970-01-01T00:00:00Z", "finishedAt": %q}}`, now),
			"setup_failed: the service db could not start, so the command did not run", noRight},
		{fmt.Sprintf(`"state": {"running": {"startedAt": %q}}`, earlier), "setup_failed: the service db was not ready after 2m0s", noRight},
		{fmt.Sprintf(`"state": {"terminated": {"exitCode": 137, "startedAt": %q, "finishedAt": %q}}`, earlier, now), "setup_failed: the service db was not ready after 2m0s", noRight},
	} {
		id := types.TaskID(fmt.Sprint("t", i))
		assert.Must(r.TriggerTask(t.Context(), requestWithDatabase(id, "true")))
		// Neither a service that is starting nor one that has long been ready ends the task.
		r.setDatabaseStatus(id, fmt.Sprintf(`"state": {"running": {"startedAt": %q}}`, now))
		r.setDatabaseStatus(id, fmt.Sprintf(`"started": true, "state": {"running": {"startedAt": %q}}`, earlier))
		r.setDatabaseStatus(id, c.status)
		result := r.await(id)
		assert.Equal(t, c.status, []any{result.Status, fmt.Sprint(result.Reason, ": ", result.Detail), r.outputsOf(result)[logFile]}, []any{types.TaskMishap, c.want, c.log})
	}
	r.awaitPods("")
	assert.Equal(t, "only the right to logs is missing", []bool{r.CheckRights(t.Context()) == nil, r.CheckLogRight(t.Context()) == nil}, []bool{true, false})
	r.AllowLogs()
	proctest.Eventually(t, "it has the right", func() bool { return r.CheckLogRight(t.Context()) == nil })
}

func TestAFailureBesideAServiceThatHasEndedIsAMishap(t *testing.T) {
	const running = `"started": true, "state": {"running": {}}`
	const restarted = running + `, "restartCount": 1, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}`
	const oneRun, twoRuns = "service-db false ***\n", "service-db true ***\n[Kubernetes has restarted the service.]\nservice-db false ***\n"
	for name, c := range map[string]struct {
		exitCode           int
		service, want, log string
	}{
		"a failure stands":   {1, running, "FAILURE exit ", oneRun},
		"a success stands":   {0, restarted, "SUCCESS exit ", twoRuns},
		"a failure does not": {1, restarted, "MISHAP machine_failed the service db ran out of memory while the command ran", twoRuns},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).start()
			var podReads atomic.Int32
			r.fault.Store(new(func(w http.ResponseWriter, request *http.Request, pass http.Handler) {
				switch {
				case strings.HasSuffix(request.URL.Path, "/log"):
					// The API server would ask the pod's kubelet.
					_, _ = fmt.Fprintln(w, request.FormValue("container"), request.FormValue("previous"), "hush-hush")
				case c.exitCode != 0 && request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/task-task") && podReads.Add(1) == 1:
					// A failure has to wait until the pod can be read.
					w.WriteHeader(http.StatusBadGateway)
				default:
					pass.ServeHTTP(w, request)
				}
			}))
			release := filepath.Join(t.TempDir(), "release")
			task := requestWithDatabase("task", fmt.Sprintf("until [ -e %s ]; do sleep 0.01; done; echo made >out; exit %d", release, c.exitCode))
			task.Secrets, task.Outputs = map[string]string{"KEY": "hush-hush"}, []string{"out"}
			assert.Must(r.TriggerTask(t.Context(), task))
			r.RunNode(1, r.runRunner)
			proctest.Eventually(t, "it runs", func() bool { return r.result("task").Status == types.TaskRunning })
			r.setDatabaseStatus("task", c.service)
			assert.Equal(t, "releasing", os.WriteFile(release, nil, 0o600), nil)
			result := r.await("task")
			want := map[string]string{types.ServiceLogsFolder + "/db.log": c.log}
			if result.Status != types.TaskMishap {
				want["out"] = "made\n"
			}
			assert.Equal(t, "the end", []any{fmt.Sprint(result.Status, " ", result.Reason, " ", result.Detail), r.outputsOf(result)}, []any{c.want, want})
		})
	}
}
