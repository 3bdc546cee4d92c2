package kubernetes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scheduler/scheduler/types"
)

const (
	ownerLabel = "scheduler/owner"
	// idNote and the like are annotations, which unlike labels can hold any name.
	idNote, nameNote, poolNote, commitNote = "scheduler/task-id", "scheduler/task", "scheduler/pool", "scheduler/commit"

	taskContainer, installContainer = "task", "scheduler-runner"
	volume, mountPath               = "scheduler", "/scheduler"
)

func builtInSelectors() map[types.Dimension]map[string]string {
	return map[types.Dimension]map[string]string{
		"os:Linux": {corev1.LabelOSStable: "linux"}, "cpu:x86-64": {corev1.LabelArchStable: "amd64"}, "cpu:arm64": {corev1.LabelArchStable: "arm64"},
	}
}

func ownerOf(o Options) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(o.ServerURL))) }

var plainID = regexp.MustCompile(`^[a-z0-9-]{0,57}[a-z0-9]$`)

func podName(id types.TaskID) string {
	if plainID.MatchString(string(id)) {
		return "task-" + string(id)
	}
	return fmt.Sprintf("task.%.20x", sha256.Sum256([]byte(id)))
}

// selectorFor takes, of a dimension's alternatives, the first that the pool offers.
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

func with(to, from map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, to)
	maps.Copy(all, from)
	return all
}

// podFor lays what a task needs over the template.
func (o Options) podFor(r *types.TaskRequest, credential string) *corev1.Pod {
	template := cmp.Or(o.Template.DeepCopy(), &corev1.PodTemplateSpec{})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.GenerateName, pod.Namespace = podName(r.ID), "", ""
	pod.Labels = with(pod.Labels, map[string]string{"app.kubernetes.io/managed-by": "scheduler", ownerLabel: ownerOf(o)})
	pod.Annotations = with(pod.Annotations, map[string]string{
		idNote: string(r.ID), nameNote: string(r.Name), poolNote: string(o.Pool), commitNote: r.Tags["scheduler_revision"],
	})
	spec := &pod.Spec
	labels, _ := o.selectorFor(r.Dimensions)
	spec.NodeSelector, spec.RestartPolicy = with(spec.NodeSelector, labels), corev1.RestartPolicyNever
	// A task gets the cluster's credentials only if the template means it to.
	spec.AutomountServiceAccountToken = cmp.Or(spec.AutomountServiceAccountToken, new(spec.ServiceAccountName != ""))
	spec.EnableServiceLinks = cmp.Or(spec.EnableServiceLinks, new(false))
	if !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume }) {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	at := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == taskContainer })
	if at < 0 {
		at, spec.Containers = 0, slices.Insert(spec.Containers, 0, corev1.Container{Name: taskContainer})
	}
	o.fill(&spec.Containers[at], r, credential)
	if task := &spec.Containers[at]; o.RunnerImage != "" {
		// With the task's own resources it adds nothing to the pod's, and meets a quota that wants some.
		spec.InitContainers = append(spec.InitContainers, corev1.Container{
			Name: installContainer, Image: o.RunnerImage, Command: []string{"scheduler", "runner", "--install", mountPath + "/scheduler"},
			Resources: task.Resources, SecurityContext: task.SecurityContext, ImagePullPolicy: task.ImagePullPolicy,
			VolumeMounts: task.VolumeMounts[len(task.VolumeMounts)-1:], TerminationMessagePolicy: task.TerminationMessagePolicy,
		})
		task.Command[0] = mountPath + "/scheduler"
	}
	return pod
}

func (o Options) fill(c *corev1.Container, r *types.TaskRequest, credential string) {
	c.Image, c.Command, c.Args = cmp.Or(r.Image, o.Image), []string{"scheduler", "runner", "--data", mountPath + "/data"}, nil
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: mountPath})
	c.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	for _, variable := range [][2]string{{"SCHEDULER_RUNNER_SERVER", o.ServerURL}, {"SCHEDULER_RUNNER_TOKEN", credential}, {"SCHEDULER_RUNNER_CA", o.ServerCA}} {
		// Kubernetes expands $(NAME) and $$ here.
		c.Env = append(c.Env, corev1.EnvVar{Name: variable[0], Value: strings.ReplaceAll(variable[1], "$", "$$")})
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
