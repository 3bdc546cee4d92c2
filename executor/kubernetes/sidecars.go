package kubernetes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scheduler/scheduler/types"
)

const (
	// servicesAnnotation maps the name of each service's container to the name of the service, in JSON.
	servicesAnnotation = "scheduler/services"
	// serviceBase names the init container of a template on which each service's container is based. It never runs itself.
	serviceBase = "scheduler-service"
	// noTokenVolume is an empty volume that takes the place of the service account's token in a service's container.
	noTokenVolume = "scheduler-no-token"
	tokenPath     = "/var/run/secrets/kubernetes.io/serviceaccount"

	// readyTimeout is how long a service's container may run before it must be ready.
	readyTimeout = 2 * time.Minute
	// readyTryTimeout limits one run of a service's readiness command.
	readyTryTimeout = 30 * time.Second
)

// checkSupport rejects a request that asks for something which its pod would not give it.
func (e *Executor) checkSupport(r *types.TaskRequest) error {
	switch {
	case len(r.Services) > 0 && e.serviceRunners == nil:
		return fmt.Errorf("%w: the task has services, which this executor's Runners do not support", types.ErrRejected)
	case r.NoNetwork:
		return fmt.Errorf("%w: a pod cannot do without a network, because its runner has to reach the service; restrict the namespace with a NetworkPolicy instead", types.ErrRejected)
	case len(r.Services) > 0 && e.options.Template != nil && e.options.Template.Spec.HostNetwork:
		return fmt.Errorf("%w: the task has services, and the pool's pod_template sets hostNetwork, so the tasks on one node would reach each other's services", types.ErrRejected)
	}
	return nil
}

// takeServiceBase returns the container on which the services' containers are based, and removes it from the pod. If the
// template has none, the services follow the task's container in the settings that a cluster's policies ask for.
func takeServiceBase(spec *corev1.PodSpec, task *corev1.Container) corev1.Container {
	at := slices.IndexFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == serviceBase })
	if at < 0 {
		return corev1.Container{SecurityContext: task.SecurityContext, ImagePullPolicy: task.ImagePullPolicy}
	}
	base := spec.InitContainers[at]
	spec.InitContainers = slices.Delete(spec.InitContainers, at, at+1)
	return base
}

// addServices adds a sidecar for each service. A sidecar is an init container that goes on running. The kubelet starts
// the next container only once the sidecar's startup probe has passed, so the runner starts when all services are ready.
func addServices(pod *corev1.Pod, base corev1.Container, services []types.Service) {
	delete(pod.Annotations, servicesAnnotation)
	if len(services) == 0 {
		return
	}
	spec := &pod.Spec
	if *spec.AutomountServiceAccountToken && !slices.ContainsFunc(base.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenPath }) {
		// The API server mounts the token in every container that has nothing at this path.
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: noTokenVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		base.VolumeMounts = append(base.VolumeMounts, corev1.VolumeMount{Name: noTokenVolume, MountPath: tokenPath, ReadOnly: true})
	}
	names := map[string]types.ServiceName{}
	var hostNames []string
	for _, service := range services {
		c := sidecarFor(service, base)
		c.Name = freeContainerName(spec, service.Name)
		spec.InitContainers = append(spec.InitContainers, c)
		names[c.Name] = service.Name
		hostNames = append(hostNames, string(service.Name))
	}
	annotation, _ := json.Marshal(names) // A map of strings always has a JSON form.
	pod.Annotations[servicesAnnotation] = string(annotation)
	addLoopbackNames(spec, hostNames)
}

func sidecarFor(service types.Service, base corev1.Container) corev1.Container {
	c := *base.DeepCopy()
	c.Image = service.Image
	c.Command = nil
	c.Args = literals(service.Command)
	for _, name := range slices.Sorted(maps.Keys(service.Environment)) {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: literal(service.Environment[name])})
	}
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// A cluster without sidecars drops RestartPolicy, and would then wait for ever for the service to end. But it refuses an
	// ordinary init container that has a lifecycle, even an empty one. See explainRefusal.
	c.Lifecycle = cmp.Or(c.Lifecycle, &corev1.Lifecycle{})
	c.StartupProbe = nil
	if len(service.Ready) > 0 {
		c.StartupProbe = &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: literals(service.Ready)}},
			PeriodSeconds: 1, TimeoutSeconds: int32(readyTryTimeout.Seconds()),
			// The kubelet gives up a little later than resultOfService does, which makes the pod's status change by then.
			FailureThreshold: int32(readyTimeout.Seconds()) + 5, TerminationGracePeriodSeconds: new(int64(1)),
		}
	}
	return c
}

// freeContainerName returns "service-NAME", unless that is taken or cannot be the name of a container.
func freeContainerName(spec *corev1.PodSpec, service types.ServiceName) string {
	others := slices.Concat(spec.InitContainers, spec.Containers)
	name := "service-" + string(service)
	for number := 1; len(validation.IsDNS1123Label(name)) > 0 || slices.ContainsFunc(others, func(c corev1.Container) bool { return c.Name == name }); number++ {
		name = fmt.Sprint("service-", number)
	}
	return name
}

// addLoopbackNames makes host names stand for the pod itself, whatever the template has said about them.
func addLoopbackNames(spec *corev1.PodSpec, names []string) {
	aliases := []corev1.HostAlias{{IP: "127.0.0.1", Hostnames: names}}
	for _, alias := range spec.HostAliases {
		alias.Hostnames = slices.DeleteFunc(alias.Hostnames, func(name string) bool { return slices.Contains(names, name) })
		if len(alias.Hostnames) > 0 {
			aliases = append(aliases, alias)
		}
	}
	spec.HostAliases = aliases
}

// literal escapes a text for a place in which the kubelet expands $(NAME) and $$. Those places are a container's
// variables and arguments, and the command of a probe.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literals(texts []string) (escaped []string) {
	for _, text := range texts {
		escaped = append(escaped, literal(text))
	}
	return escaped
}

// explainRefusal adds advice to the API server's refusal of a pod, if the pod's services are the likely cause.
func explainRefusal(err error, r *types.TaskRequest) error {
	status, isStatus := errors.AsType[*apierrors.StatusError](err)
	if !isStatus || len(r.Services) == 0 {
		return err
	}
	forbidsLifecycle := func(cause metav1.StatusCause) bool {
		return cause.Type == metav1.CauseTypeForbidden && strings.HasPrefix(cause.Field, "spec.initContainers[") && strings.HasSuffix(cause.Field, "].lifecycle")
	}
	switch details := status.ErrStatus.Details; {
	case details != nil && slices.ContainsFunc(details.Causes, forbidsLifecycle):
		return fmt.Errorf("the task has services, which need sidecar containers and so Kubernetes 1.29 or later: %w", err)
	case strings.Contains(status.ErrStatus.Message, " is forbidden: failed quota: "):
		return fmt.Errorf("%w; to give the services resources, add an init container named %s to the pool's pod_template", err, serviceBase)
	}
	return err
}
