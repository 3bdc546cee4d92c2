package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scheduler/scheduler/types"
)

const (
	// ownerLabel marks this service's pods. Its value is ownerOf.
	ownerLabel = "scheduler/owner"

	// These are annotations because, unlike a label, an annotation can hold any text.
	idAnnotation     = "scheduler/task-id"
	nameAnnotation   = "scheduler/task"
	poolAnnotation   = "scheduler/pool"
	commitAnnotation = "scheduler/commit"

	// taskContainer runs the runner, and with it the task.
	taskContainer = "task"
	// installContainer is the init container that copies the runner from Options.RunnerImage.
	installContainer = "scheduler-runner"
	// volume holds that copy and the runner's data folder, and is mounted at mountPath.
	volume    = "scheduler"
	mountPath = "/scheduler"
)

func builtInSelectors() map[types.Dimension]map[string]string {
	return map[types.Dimension]map[string]string{
		"os:Linux": {corev1.LabelOSStable: "linux"}, "cpu:x86-64": {corev1.LabelArchStable: "amd64"}, "cpu:arm64": {corev1.LabelArchStable: "arm64"},
	}
}

func ownerOf(o Options) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(o.ServerURL))) }

var plainID = regexp.MustCompile(`^[a-z0-9-]{0,57}[a-z0-9]$`)

// podName derives a pod's name from its task's ID, so that a repeated create cannot make a second pod. An
// ID that is not a valid name is hashed.
func podName(id types.TaskID) string {
	if plainID.MatchString(string(id)) {
		return "task-" + string(id)
	}
	return fmt.Sprintf("task.%.20x", sha256.Sum256([]byte(id)))
}

// selectorFor returns the node labels for a task's dimensions, and the dimensions that the pool does not
// offer. Of a dimension's alternatives, it takes the first that the pool offers.
func (o Options) selectorFor(dimensions types.Dimensions) (labels map[string]string, lacking types.Dimensions) {
	labels = map[string]string{}
	for _, d := range dimensions {
		alternatives := d.Alternatives()
		if i := slices.IndexFunc(alternatives, func(one types.Dimension) bool { return o.NodeSelectors[one] != nil }); i >= 0 {
			maps.Copy(labels, o.NodeSelectors[alternatives[i]])
		} else if !slices.Contains(alternatives, types.Dimension("pool:"+o.Pool)) {
			lacking = append(lacking, d)
		}
	}
	return labels, lacking
}

func merged(base, overrides map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, overrides)
	return all
}

// podFor returns a task's pod, which is the template with the task's own settings applied.
func (o Options) podFor(r *types.TaskRequest, credential string) *corev1.Pod {
	template := cmp.Or(o.Template.DeepCopy(), &corev1.PodTemplateSpec{})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name = podName(r.ID)
	pod.GenerateName, pod.Namespace = "", ""
	pod.Labels = merged(pod.Labels, map[string]string{"app.kubernetes.io/managed-by": "scheduler", ownerLabel: ownerOf(o)})
	pod.Annotations = merged(pod.Annotations, map[string]string{
		idAnnotation: string(r.ID), nameAnnotation: string(r.Name), poolAnnotation: string(o.Pool), commitAnnotation: r.Tags["scheduler_revision"],
	})
	spec := &pod.Spec
	labels, _ := o.selectorFor(r.Dimensions)
	spec.NodeSelector = merged(spec.NodeSelector, labels)
	spec.RestartPolicy = corev1.RestartPolicyNever
	// A task gets credentials for the cluster only if the template asks for them, or names a service
	// account.
	spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(spec.ServiceAccountName != ""))
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(false))
	if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	at := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == taskContainer })
	if at < 0 {
		at = 0
		spec.Containers = slices.Insert(spec.Containers, 0, corev1.Container{Name: taskContainer})
	}
	task := &spec.Containers[at]
	o.configureTaskContainer(task, r, credential)
	if o.RunnerImage != "" {
		// The init container asks for the task's own resources. That adds nothing to the pod's
		// total, and satisfies a quota that requires every container to state some.
		spec.InitContainers = append(spec.InitContainers, corev1.Container{
			Name: installContainer, Image: o.RunnerImage, Command: []string{"scheduler", "runner", "--install", mountPath + "/scheduler"},
			Resources: task.Resources, SecurityContext: task.SecurityContext, ImagePullPolicy: task.ImagePullPolicy,
			VolumeMounts: task.VolumeMounts[len(task.VolumeMounts)-1:], TerminationMessagePolicy: task.TerminationMessagePolicy,
		})
		task.Command[0] = mountPath + "/scheduler"
	}
	addServices(pod, takeServiceBase(spec, task), r.Services)
	return pod
}

func (o Options) configureTaskContainer(c *corev1.Container, r *types.TaskRequest, credential string) {
	c.Image = cmp.Or(r.Image, o.Image)
	c.Command = []string{"scheduler", "runner", "--data", mountPath + "/data"}
	c.Args = nil
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mountPath})
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	for _, variable := range [][2]string{{"SCHEDULER_RUNNER_SERVER", o.ServerURL}, {"SCHEDULER_RUNNER_TOKEN", credential}, {"SCHEDULER_RUNNER_CA", o.ServerCA}} {
		c.Env = append(c.Env, corev1.EnvVar{Name: variable[0], Value: literal(variable[1])})
	}
	c.Env = append(c.Env, corev1.EnvVar{Name: "SCHEDULER_RUNNER_NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}})
	stated := corev1.ResourceList{}
	if r.Resources.MilliCPU > 0 {
		stated[corev1.ResourceCPU] = *resource.NewMilliQuantity(r.Resources.MilliCPU, resource.DecimalSI)
	}
	if r.Resources.MemoryBytes > 0 {
		stated[corev1.ResourceMemory] = *resource.NewQuantity(r.Resources.MemoryBytes, resource.BinarySI)
	}
	for _, list := range []*corev1.ResourceList{&c.Resources.Requests, &c.Resources.Limits} {
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		maps.Copy(*list, stated)
	}
}
