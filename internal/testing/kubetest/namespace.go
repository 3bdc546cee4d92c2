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

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/scheduler/scheduler/internal/testing/proctest"
)

// Namespace is a Kubernetes namespace that belongs to one test.
type Namespace struct {
	*Cluster
	Name string
	// PullSecrets maps each private image to the name of the Secret that RunNode needs in order to pull it.
	PullSecrets map[string]string

	t testing.TB
	// containers maps the name of each pod that RunNode has started to its context.CancelCauseFunc.
	containers sync.Map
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

// AllowLogs lets the account that Account has created read the logs of pods. That takes effect after a delay.
func (n *Namespace) AllowLogs() {
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + n.Name
	n.Post(rbac+"/roles", `{"metadata": {"name": "logs"}, "rules": [{"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}]}`)
	n.Post(rbac+"/rolebindings", `{"metadata": {"name": "logs"}, "roleRef": {"kind": "Role", "name": "logs"}, "subjects": [{"kind": "ServiceAccount", "name": "scheduler"}]}`)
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
