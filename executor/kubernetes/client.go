package kubernetes

import (
	"context"
	"errors"
	"net/http"
	"strconv"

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

// podClient is a client for pods alone. The typed clients of client-go would link every API group into the program.
type podClient struct {
	rest      *rest.RESTClient
	http      *http.Client
	namespace string
	// ownSelector is the label selector for this service's pods.
	ownSelector string
}

func newPodClient(o Options) (*podClient, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.Kubeconfig
	// By default, loading copies a kubeconfig from its legacy path to ~/.kube/config. Do not write to the user's files.
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.Context}
	overrides.Context.Namespace = o.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("this is no pod, and there is no kubeconfig; name one in the executor's settings")
	}
	if err != nil {
		return nil, err
	}
	c := &podClient{ownSelector: ownerLabel + "=" + ownerOf(o)}
	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "scheduler"
	// The library's default of 5 requests a second, in bursts of 10, would slow a round that creates many pods.
	config.QPS, config.Burst = 100, 200
	config.WarningHandler = rest.NoWarnings{}
	c.namespace, _, err = loader.Namespace()
	if err != nil {
		return nil, err
	}
	c.http, err = rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	c.rest, err = rest.RESTClientForConfigAndClient(config, c.http)
	return c, err
}

func (c *podClient) close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// newRequest starts building a request about the pods of the client's namespace.
func (c *podClient) newRequest(verb string) *rest.Request {
	return c.rest.Verb(verb).Namespace(c.namespace).Resource("pods")
}

// create sends a single request, without the library's retries, so that the caller knows of every request
// that may have created the pod.
func (c *podClient) create(ctx context.Context, pod *corev1.Pod, dryRun bool) error {
	request := c.newRequest(http.MethodPost).MaxRetries(0).Body(pod)
	if dryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return request.Do(ctx).Error()
}

// get returns a pod, or nil if there is no such pod.
func (c *podClient) get(ctx context.Context, name string) (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	err := c.newRequest(http.MethodGet).Name(name).Do(ctx).Into(pod)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return pod, nil
}

func (c *podClient) remove(ctx context.Context, name string) error {
	if err := c.newRequest(http.MethodDelete).Name(name).Do(ctx).Error(); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// log returns the end of what a container has printed. With previous, it does so for the run before its last restart.
func (c *podClient) log(ctx context.Context, pod, container string, previous bool) ([]byte, error) {
	result := c.newRequest(http.MethodGet).Name(pod).SubResource("log").Param("container", container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(maxServiceLogLines)).Param("limitBytes", strconv.Itoa(maxServiceLogBytes)).Do(ctx)
	// Unlike the error of Raw, this one has the API server's message.
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// list returns our pods, and the version from which to watch them.
func (c *podClient) list(ctx context.Context) (pods []corev1.Pod, version string, _ error) {
	for next := ""; ; {
		page := &corev1.PodList{}
		if err := c.newRequest(http.MethodGet).Param("labelSelector", c.ownSelector).Param("limit", "500").Param("continue", next).Do(ctx).Into(page); err != nil {
			return nil, "", err
		}
		pods = append(pods, page.Items...)
		next = page.Continue
		if next == "" {
			return pods, page.ResourceVersion, nil
		}
	}
}

func (c *podClient) watch(ctx context.Context, version string) (watch.Interface, error) {
	return c.newRequest(http.MethodGet).Param("labelSelector", c.ownSelector).Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
}
