package config

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scheduler/scheduler/executor/kubernetes"
	"github.com/scheduler/scheduler/internal/parse/document"
	"github.com/scheduler/scheduler/types"
)

// Kubernetes is the settings of a Kubernetes executor. A pool has a copy of its executor's, with its own
// settings laid over them.
type Kubernetes struct {
	kubernetes.Options
	// CAFile holds the certificates that Load puts in Options.ServerCA.
	CAFile string
}

// podKeys are the keys that both a Kubernetes executor and its pools may have.
var podKeys = document.Keys[Kubernetes]{
	document.NewKey("namespace", "The namespace in which pods are created.",
		namespaceType, func(k *Kubernetes, namespace string) { k.Namespace = namespace }),
	document.NewKey("image", "The container image of the tasks that name none.",
		document.Image, func(k *Kubernetes, image string) { k.Image = image }),
	document.NewKey("runner_image", "An image that holds the scheduler program, which is copied into each pod to run its task.",
		document.Image.WithSchema(document.StringSchema("", "example.com/scheduler:1")), func(k *Kubernetes, image string) { k.RunnerImage = image }),
	document.NewKey("node_selectors", "For each dimension, the labels that a node must have to offer it.",
		nodeSelectorsType, func(k *Kubernetes, selectors nodeSelectors) { k.NodeSelectors = selectors }),
	document.NewKey("pod_template", `The template from which each pod is made. The task runs in its container named "task".`,
		podTemplateType, func(k *Kubernetes, template *corev1.PodTemplateSpec) { k.Template = template }),
	document.NewKey("schedule_timeout", "How long a pod may be unschedulable. The default is 10m.",
		document.Duration, func(k *Kubernetes, timeout time.Duration) { k.ScheduleTimeout = timeout }),
}

// kubernetesKeys are all the keys of a Kubernetes executor.
var kubernetesKeys = slices.Concat(podKeys, document.Keys[Kubernetes]{
	document.NewKey("kubeconfig", "The kubeconfig file. By default it is found as kubectl finds it, or else the service's own pod's account is used.",
		document.Path, func(k *Kubernetes, path string) { k.Kubeconfig = path }),
	document.NewKey("context", "The context of the kubeconfig to use.",
		document.Text, func(k *Kubernetes, context string) { k.Context = context }),
	document.NewKey("server_url", "The address at which pods reach the service. The default is public_url.",
		document.NewType(webURLType.Schema, readServerURL), func(k *Kubernetes, url string) { k.ServerURL = url }),
	document.NewKey("ca_file", "A file with the certificate that pods trust at server_url.",
		document.Path, func(k *Kubernetes, path string) { k.CAFile = path }),
})

var namespaceType = textMatching(regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`), `up to 63 small letters, digits and "-"`, "ci")

func readKubernetes(r *document.Reader, n *document.Node, what string) *Kubernetes {
	k := &Kubernetes{}
	kubernetesKeys.Read(r, n, what, k)
	return k
}

func readServerURL(r *document.Reader, n *document.Node, what string) string {
	text := strings.TrimRight(r.Text(n, what), "/")
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.Path != "" || u.User != nil {
		r.Errorf(n.Line, "server_url must be a URL such as https://scheduler.ci.svc, with no path or password")
	}
	return text
}

// nodeSelectors maps a dimension to the labels of the nodes that offer it.
type nodeSelectors map[types.Dimension]map[string]string

var nodeSelectorsType = document.NewType(
	document.MapSchema(&document.Schema{Type: []string{"object", "null"}, AdditionalProperties: document.Text.Schema}), readNodeSelectors)

func readNodeSelectors(r *document.Reader, n *document.Node, what string) nodeSelectors {
	selectors := nodeSelectors{}
	for _, entry := range r.Entries(n, what) {
		d := types.Dimension(entry.Key)
		checkDimension(r, entry.Line, d)
		selectors[d] = map[string]string{}
		for _, label := range r.Entries(entry.Value, "the labels of "+entry.Key) {
			value := r.Text(label.Value, "a label's value")
			problems := slices.Concat(validation.IsQualifiedName(label.Key), validation.IsValidLabelValue(value))
			if len(problems) > 0 {
				r.Errorf(label.Line, "%q is not a node's label: %s", label.Key+"="+value, problems[0])
			}
			selectors[d][label.Key] = value
		}
	}
	return selectors
}

// Load returns the executor's options for a pool, with the certificates of CAFile read in.
func (k *Kubernetes) Load(pool types.Pool) (kubernetes.Options, error) {
	options := k.Options
	options.Pool = pool
	if k.CAFile == "" {
		return options, nil
	}
	data, err := document.ReadFile(k.CAFile)
	if err != nil {
		return options, err
	}
	// Only certificates are copied. The file may hold a private key too, which must not reach a pod.
	for block, rest := pem.Decode(bytes.TrimPrefix(data, []byte("\uFEFF"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			options.ServerCA += string(pem.EncodeToMemory(block))
		}
	}
	if options.ServerCA == "" {
		return options, fmt.Errorf("%s holds no certificate in PEM", k.CAFile)
	}
	return options, nil
}
