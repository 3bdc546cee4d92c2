package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/scheduler/scheduler/executor/quota"
	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// readText reads a configuration, and returns its problems without the file's name.
func readText(t *testing.T, text string) (*Config, []string) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	assert.Equal(t, "writing", os.WriteFile(path, []byte(text), 0o600), nil)
	c, err := Read(path)
	return c, strings.Split(strings.ReplaceAll(fmt.Sprint(err), path+":", ""), "\n")
}

func TestAPoolOverridesItsExecutorsSettings(t *testing.T) {
	c, problems := readText(t, `
pools:
  plain: {executor: cloud}
  big:
    namespace: big
    image: rust
    executor: cloud
    max_running: 5
    quota_backoff: {base: 3s}
    memory_retry: {multiplier: 1.5, max: 16Gi, error_keys: [Full], dimensions: {32Gi: ["type:l"], 8Gi: ["type:m"]}}
    pod_template:
      metadata: {labels: {version: 1.10}}
      spec:
        containers: [{name: task, resources: {limits: {nvidia.com/gpu: 1, cpu: 0.5}}, env: [{name: A, value: no}]}]
        volumes: [{name: v, secret: {secretName: s, defaultMode: 0400}}]
  bare: {executor: cloud, quota_backoff: false, memory_retry: off}
executors:
  cloud: {kubernetes: {namespace: ci, image: "golang:1.26", node_selectors: {"gpu:t4": {accelerator: t4}}}}
public_url: https://ci.example.com`)
	assert.Equal(t, "problems", problems, []string{"<nil>"})
	plain, big, bare := c.Pools[0], c.Pools[1], c.Pools[2]
	assert.Equal(t, "the plain pool", []any{plain.Kubernetes.Namespace, plain.Limits.Containers.Image, plain.Kubernetes.ServerURL, *plain.Quota, plain.ListInterval},
		[]any{"ci", "golang:1.26", "https://ci.example.com", quota.Defaults(), time.Duration(0)})
	template := big.Kubernetes.Template
	limits := template.Spec.Containers[0].Resources.Limits
	assert.Equal(t, "the big pool", []any{
		big.Kubernetes.Namespace, big.Limits.Containers.Image, big.Kubernetes.MaxRunning, big.Quota.Base, big.Kubernetes.NodeSelectors["gpu:t4"]["accelerator"],
		template.Labels["version"], limits.Cpu().String(), template.Spec.Containers[0].Env[0].Value, *template.Spec.Volumes[0].Secret.DefaultMode,
	}, []any{"big", "rust", 5, 3 * time.Second, "t4", "1.10", "500m", "no", int32(0o400)})
	assert.Equal(t, "its memory", big.Limits.Memory, spec.MemoryRetry{Multiplier: 1.5, Max: 16 << 30, ErrorKeys: []string{"Full"}, Classes: []spec.SizeClass{
		{MemoryBytes: 8 << 30, Dimensions: types.Dimensions{"type:m"}}, {MemoryBytes: 32 << 30, Dimensions: types.Dimensions{"type:l"}},
	}})
	assert.Equal(t, "the bare pool", []any{bare.Quota == nil, bare.Limits.Memory}, []any{true, spec.MemoryRetry{}})
}

func TestErrorsInKubernetesAndResources(t *testing.T) {
	_, problems := readText(t, `executors:
  cloud: {kubernetes: {namespace: CI}}
pools:
  a: {max_running: 5, memory_retry: {multiplier: 0.5, max: 100, error_keys: [""]}}
  b: {executor: cloud, quota_backoff: {base: 10ms}, memory_retry: {multiplier: .nan}}
  c:
    executor: cloud
    image: two words
    pod_template:
      spec:
        nodeSelectors: {}
        containers: [{resources: {limits: {cpu: lots}}}]`)
	for i, want := range []string{
		"2: namespace must be", `4: pool "a" cannot have max_running`, "4: multiplier must be at least 1", "4: max: 100 is less than 1Mi", "4: error_keys has",
		"5: quota_backoff needs a base", "5: multiplier must be a number", `5: pool "b" needs an image`, `5: the executor of pool "b" needs server_url`, `6: the executor of pool "c"`,
		`8: "two words" is not the name of an image`, `11: unknown key "nodeSelectors" in spec; did you mean "nodeSelector"?`, `12: cpu cannot be "lots"`,
	} {
		if i >= len(problems) || !strings.HasPrefix(problems[i], want) {
			t.Fatalf("want %q as problem %d of\n%s", want, i, strings.Join(problems, "\n"))
		}
	}
}
