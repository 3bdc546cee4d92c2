package kubernetes

import (
	"context"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// podClient knows pods alone. The typed clients would link every API group into the program.
type podClient struct {
	rest      *rest.RESTClient
	http      *http.Client
	namespace string
	// ours selects the pods of this service.
	ours string
}

func newPodClient(o Options) (*podClient, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.Kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	overrides.Context.Namespace = o.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("this is no pod, and there is no kubeconfig; name one in the executor's settings")
	} else if err != nil {
		return nil, err
	}
	c := &podClient{ours: ownerLabel + "=" + ownerOf(o)}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath, config.GroupVersion, config.NegotiatedSerializer = "/api", &corev1.SchemeGroupVersion, serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.QPS, config.Burst, config.WarningHandler = "scheduler", 100, 200, rest.NoWarnings{}
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	} else if c.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	c.rest, err = rest.RESTClientForConfigAndClient(config, c.http)
	return c, err
}

func (c *podClient) close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

func (c *podClient) call(verb string) *rest.Request {
	return c.rest.Verb(verb).Namespace(c.namespace).Resource("pods")
}

// create is never repeated by the library, so that the caller knows of every call that may have had its effect.
func (c *podClient) create(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	request := c.call(http.MethodPost).MaxRetries(0).Body(pod)
	if dryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return request.Do(ctx).Error()
}

// get returns nil if there is no such pod.
func (c *podClient) get(ctx context.Context, name string) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	if err := c.call(http.MethodGet).Name(name).Do(ctx).Into(pod); apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return pod, nil
}

func (c *podClient) remove(ctx context.Context, name string) error {
	if err := c.call(http.MethodDelete).Name(name).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// list returns our pods, and the version from which to watch them.
func (c *podClient) list(ctx context.Context) (pods []corev1.Pod, version string, _ error) {
	for next := ""; ; {
		page := &corev1.PodList{}
		if err := c.call(http.MethodGet).Param("labelSelector", c.ours).Param("limit", "500").Param("continue", next).Do(ctx).Into(page); err != nil {
			return nil, "", err
		}
		if pods, next = append(pods, page.Items...), page.Continue; next == "" {
			return pods, page.ResourceVersion, nil
		}
	}
}

func (c *podClient) watch(ctx context.Context, version string) (watch.Interface, error) {
	return c.call(http.MethodGet).Param("labelSelector", c.ours).Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
}
