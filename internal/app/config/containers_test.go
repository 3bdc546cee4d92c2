package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/types"
)

// readWithExecutors reads a configuration whose first line defines the executors "k" on Kubernetes and "s" on Swarming.
func readWithExecutors(t *testing.T, text string) (*Config, error) {
	const executors = `executors: {k: {kubernetes: {image: base, server_url: "https://ci.example.com"}}, s: {swarming: {host: h}}}`
	file := filepath.Join(t.TempDir(), "c.yaml")
	assert.Equal(t, "writing", os.WriteFile(file, []byte(executors+"\n"+text), 0o600), nil)
	return Read(file)
}

func TestEachPoolHasItsRulesForContainers(t *testing.T) {
	c := assert.Must(readWithExecutors(t, `worker: {containers: docker}
pools:
  plain: {network: true, require_containers: false}
  tools: {image: "golang:1.26", require_containers: true}
  forks: {network: false, embedded: false}
  cloud: {executor: k, image: rust}
  lab: {executor: s}
`))
	got := map[types.Pool]spec.Containers{}
	for _, p := range c.Pools {
		got[p.Name] = c.ContainersOf(p)
	}
	assert.Equal(t, "the rules", got, map[types.Pool]spec.Containers{
		"plain": {Support: spec.SomeContainerWorkers},
		"tools": {Support: spec.SomeContainerWorkers, Image: "golang:1.26", Required: true},
		"forks": {Support: spec.NoContainerWorkers, Required: true, NoNetwork: true},
		"cloud": {Support: spec.OnlyContainers, Image: "rust"},
		"lab":   {Support: spec.NoContainers},
	})
	assert.Equal(t, "the warnings", len(c.Warnings), 0)
}

func TestKeysForContainersThatCannotBeHonoured(t *testing.T) {
	const preparing = "\nrepos: [{url: u, try_refs: [refs/pull/*/head], prepare: make, prepare_try: true}]"
	for text, want := range map[string]string{
		"worker: {containers: true}":                                `containers must be podman or docker, not "true"`,
		"pools: {p: {image: 'oci:/images/x'}}":                      "would be read from a worker's own files",
		"pools: {p: {network: none}}":                               "network must be",
		"pools: {p: {network: false, require_containers: false}}":   "which only a container can do",
		"pools: {p: {executor: s, image: i}}":                       "cannot have image: Swarming runs no containers",
		"pools: {p: {executor: s, require_containers: true}}":       "cannot have require_containers",
		"pools: {p: {executor: s, network: false}}":                 "cannot turn the network off",
		"pools: {p: {executor: k, network: false}}":                 "NetworkPolicy",
		"pools: {p: {executor: k, require_containers: true}}":       "require_containers has no effect",
		"pools: {p: {allow_try: true, network: false}}" + preparing: "prepare_try still runs it directly",
	} {
		c, err := readWithExecutors(t, text)
		if got := fmt.Sprint(err, c.Warnings); !strings.Contains(got, "c.yaml:2: ") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", text, got, want)
		}
	}
}
