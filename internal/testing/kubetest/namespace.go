package kubetest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// Namespace is a Kubernetes namespace that belongs to one test.
type Namespace struct {
	*Cluster
	Name string
	t    testing.TB
}

// NewNamespace creates a namespace, and waits until pods can be created in it.
func NewNamespace(t testing.TB) *Namespace {
	n := &Namespace{Cluster: Shared(t), Name: strings.ToLower(rand.Text()), t: t}
	n.Post("/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q}}`, n.Name))
	proctest.Eventually(t, "the namespace has its account", func() bool { return n.call(http.MethodGet, "serviceaccounts/default").Do(t.Context()).Error() == nil })
	return n
}

func (n *Namespace) call(verb, path string) *rest.Request {
	return n.rest.Verb(verb).AbsPath("/api/v1/namespaces", n.Name, path)
}

// Post sends JSON to the API server, and returns the response. The path is relative to the namespace, unless it begins
// with a slash.
func (n *Namespace) Post(path, body string) []byte {
	n.t.Helper()
	request := n.call(http.MethodPost, path)
	if path[0] == '/' {
		request = request.AbsPath(path)
	}
	answer, err := request.SetHeader("Content-Type", "application/json").Body([]byte(body)).DoRaw(n.t.Context())
	if err != nil {
		n.t.Fatalf("%s: %s", err, answer)
	}
	return answer
}

// Get returns the JSON at an absolute path of the API.
func (n *Namespace) Get(path string) string {
	n.t.Helper()
	answer, err := n.rest.Get().AbsPath(path).DoRaw(n.t.Context())
	if err != nil {
		n.t.Fatalf("%s: %s", err, answer)
	}
	return string(answer)
}

// SetQuota creates a resource quota from the JSON of its hard limits, and waits until it is in force.
func (n *Namespace) SetQuota(hard string) {
	n.Post("resourcequotas", `{"metadata": {"name": "compute"}, "spec": {"hard": `+hard+`}}`)
	proctest.Eventually(n.t, "the quota is counted", func() bool {
		quota := &corev1.ResourceQuota{}
		return n.call(http.MethodGet, "resourcequotas/compute").Do(n.t.Context()).Into(quota) == nil && len(quota.Status.Used) > 0
	})
}

// Account creates a service account that may use only the given verbs, and only on pods. It returns the settings of a
// client with that account.
func (n *Namespace) Account(verbs ...string) *rest.Config {
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + n.Name
	n.Post("serviceaccounts", `{"metadata": {"name": "scheduler"}}`)
	n.Post(rbac+"/roles", `{"metadata": {"name": "pods"}, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["`+strings.Join(verbs, `", "`)+`"]}]}`)
	n.Post(rbac+"/rolebindings", `{"metadata": {"name": "pods"}, "roleRef": {"kind": "Role", "name": "pods"}, "subjects": [{"kind": "ServiceAccount", "name": "scheduler"}]}`)
	return n.As("scheduler", n.Name)
}

// As returns the settings of a client with one of n's service accounts. Roles take effect after a delay, so it waits
// until the account may list the pods of the given namespace.
func (n *Namespace) As(account, namespace string) *rest.Config {
	var answer struct{ Status struct{ Token string } }
	if err := json.Unmarshal(n.Post("serviceaccounts/"+account+"/token", "{}"), &answer); err != nil {
		n.t.Fatal(err)
	}
	config := rest.CopyConfig(n.Config)
	config.BearerToken = answer.Status.Token
	proctest.Eventually(n.t, "the role holds", func() bool {
		client, err := rest.RESTClientFor(config)
		return err == nil && client.Get().Namespace(namespace).Resource("pods").Do(n.t.Context()).Error() == nil
	})
	return config
}

// Pods lists the namespace's pods.
func (n *Namespace) Pods() []corev1.Pod {
	list := &corev1.PodList{}
	if err := n.call(http.MethodGet, "pods").Do(context.Background()).Into(list); err != nil {
		n.t.Error(err)
	}
	return list.Items
}

// SetStatus merges JSON into a pod's status. It does nothing if the pod is gone.
func (n *Namespace) SetStatus(pod, status string) {
	_ = n.rest.Patch(types.MergePatchType).AbsPath("/api/v1/namespaces", n.Name, "pods", pod, "status").Body([]byte(`{"status": ` + status + `}`)).Do(context.Background())
}

// Delete removes a pod at once, unless it is gone.
func (n *Namespace) Delete(pod string) {
	_ = n.call(http.MethodDelete, "pods/"+pod).Param("gracePeriodSeconds", "0").Do(context.Background())
}

// Ended returns the status of a pod whose task container has ended.
func Ended(code int, reason string) string {
	return fmt.Sprintf(`{"phase": %q, "containerStatuses": [{"name": "task", "state": {"terminated": {"exitCode": %d, "reason": %q}}}]}`,
		map[bool]string{true: "Succeeded", false: "Failed"}[code == 0], code, reason)
}

// RunNode stands in for a kubelet until the test ends. It calls run for each pod, for at most maxPods at once, with the
// environment variables of the pod's task container. The context ends when the pod is deleted. run returns the
// container's exit code.
func (n *Namespace) RunNode(maxPods int, run func(ctx context.Context, env map[string]string) int) {
	ctx, stop := context.WithCancel(context.Background())
	var all sync.WaitGroup
	n.t.Cleanup(func() { stop(); all.Wait() })
	all.Go(func() {
		room, seen := make(chan struct{}, maxPods), map[string]context.CancelFunc{}
		for retry.Sleep(ctx, 30*time.Millisecond) {
			present := map[string]bool{}
			for _, pod := range n.Pods() {
				present[pod.Name] = true
				if seen[pod.Name] != nil || len(room) == maxPods {
					continue
				}
				env := map[string]string{}
				for _, variable := range pod.Spec.Containers[0].Env {
					env[variable.Name] = variable.Value
				}
				running, cancel := context.WithCancel(ctx)
				seen[pod.Name] = cancel
				room <- struct{}{}
				all.Go(func() {
					n.SetStatus(pod.Name, `{"phase": "Running"}`)
					n.SetStatus(pod.Name, Ended(run(running, env), ""))
					<-room
				})
			}
			for name, cancel := range seen {
				if !present[name] {
					cancel()
				}
			}
		}
	})
}
