package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/testing/gittest"
	"github.com/scheduler/scheduler/internal/testing/kubetest"
	"github.com/scheduler/scheduler/internal/testing/proctest"
	"github.com/scheduler/scheduler/types"
)

var realNode = flag.Bool("real-node", false, "run a real kubelet; this needs root, cgroup v1, containerd, runc, containernetworking-plugins, busybox-static and iproute2")

// insideVariable is set when the test runs again inside the Linux namespaces that testdata/isolate.sh has made.
const insideVariable = "SCHEDULER_TEST_ISOLATED"

func tarOf(contents files, links map[string]string) string {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for name, content := range contents {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}) // writing to a buffer cannot fail
		assert.Must(w.Write([]byte(content)))
	}
	for name, target := range links {
		_ = w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}) // as above
	}
	_ = w.Close() // as above
	return data.String()
}

// imageOf returns a container image of one layer, in the format of "docker save".
func imageOf(name, layer string) string {
	return tarOf(files{
		"layer.tar": layer, "manifest.json": fmt.Sprintf(`[{"Config": "config.json", "RepoTags": ["%s:latest"], "Layers": ["layer.tar"]}]`, name),
		"config.json": fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {"Env": ["PATH=/bin", "IMAGE=%s"], "Cmd": ["sleep", "9999"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, name, sha256.Sum256([]byte(layer))),
	}, nil)
}

func writeImages(t *testing.T, dir string) {
	build := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-o", dir, "../../../cmd/scheduler")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	assert.Must(build.Output())
	links := map[string]string{}
	for _, name := range strings.Fields("sh sleep head tail cat nc touch test echo false") {
		links["bin/"+name] = "busybox"
	}
	read := func(path string) string { return string(assert.Must(os.ReadFile(path))) }
	gittest.WriteFiles(t, dir, files{
		"task.tar":   imageOf("task", tarOf(files{"bin/busybox": read(assert.Must(exec.LookPath("busybox")))}, links)),
		"runner.tar": imageOf("runner", tarOf(files{"bin/scheduler": read(filepath.Join(dir, "scheduler"))}, nil)),
	})
}

// awaitEndings is like awaitTasks, but allows for any number of retries, since a mishap is retried again and again. It
// returns the ID of an attempt of each task that has ended.
func (s *podSite) awaitEndings(want ...string) map[string]string {
	t := s.t
	t.Helper()
	ids, got := map[string]string{}, map[string]bool{}
	slices.Sort(want)
	defer func() { assert.Equal(t, "endings", slices.Sorted(maps.Keys(got)), want) }()
	proctest.Eventually(t, "the tasks have ended", func() bool {
		for _, task := range s.tasks() {
			if types.TaskStatus(task.Status).Done() {
				ids[task.Name] = task.Id
				got[fmt.Sprint(task.Name, " ", task.MemoryBytes>>20, " ", task.Status, " ", task.Reason)] = true
			}
		}
		return len(got) >= len(want)
	})
	return ids
}

func TestOnARealNode(t *testing.T) {
	if !*realNode {
		t.Skip("it is opt-in: give -real-node")
	} else if os.Getenv(insideVariable) == "" {
		inside := exec.Command("sh", "testdata/isolate.sh", os.Args[0], "-test.run=^TestOnARealNode$", "-test.v", "-real-node")
		inside.Env, inside.Stdout, inside.Stderr = append(os.Environ(), insideVariable+"=1"), t.Output(), t.Output()
		assert.Equal(t, "the test inside", inside.Run(), nil)
		return
	}
	dir := t.TempDir()
	writeImages(t, dir)
	if out, err := exec.Command("sh", "testdata/node.sh", dir, kubetest.Shared(t).Kubeconfig).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s := newPodSite(t, `
tasks:
  build: {command: 'echo 300000000 >size; scheduler report image "$IMAGE"', outputs: [size], resources: {memory: 256Mi}}
  eats: {command: 'n=$(cat size); { head -c $n /dev/zero; sleep 1; } | tail -c $n >/dev/null', dependencies: [build], resources: {memory: 256Mi}, max_attempts: 1}
  quotes: {command: [sh, -c, 'printf "[%s]" "$ODD" "$@"', sh, "$$ $(HOME)", ""], environment: {ODD: "$$ $(PATH)"}}
  absent: {command: "true", image: absent}
  served:
    command: 'test "$(nc db 5432)" = "\$\$ \$(HOME)"'
    services:
      db:
        image: task
        environment: {ODD: "$$ $(HOME)"}
        command: [sh, -c, 'echo "$ODD $0"; touch "/$0"; exec nc -ll -p 5432 -e sh -c "echo \"\$ODD\""', "$$ $(ODD)"]
        ready: [sh, -c, 'test -e "/$0" && nc 127.0.0.1 5432', "$$ $(ODD)"]
  crashed: {command: 'nc db 5432; exit 1', services: {db: {image: task, command: [sh, -c, 'echo bye; nc -l -p 5432 -e echo; exit 3']}}}
  stillborn: {command: "true", services: {db: {image: task, command: [sh, -c, 'echo no password; exit 3'], ready: "false"}}}
  unserved: {command: "true", services: {db: {image: absent}}}`,
		`runner_image: runner, pod_template: {spec: {nodeName: node, terminationGracePeriodSeconds: 1, containers: [{name: task, imagePullPolicy: Never}]}}`)
	// The pods reach the service at the node's address.
	config := strings.Replace(read(s.dir+"/config.yaml"), "http://127.0.0.1", "http://192.0.2.1", 1)
	gittest.WriteFiles(t, s.dir, files{"config.yaml": config})
	s.service = s.start("serve", "--config", "config.yaml", "--data", "data", "--listen", strings.TrimPrefix(s.address, "127.0.0.1"))
	ended := s.awaitEndings("build 256 SUCCESS exit", "eats 256 MISHAP out_of_memory", "eats 512 SUCCESS exit", "quotes 0 SUCCESS exit", "absent 0 MISHAP image_pull_failed",
		"served 0 SUCCESS exit", "crashed 0 MISHAP machine_failed", "stillborn 0 MISHAP setup_failed", "unserved 0 MISHAP image_pull_failed")
	for task, want := range map[string]string{"served": "$$ $(HOME) $$ $(ODD)\n", "crashed": "bye\n", "stillborn": "no password\n"} {
		if log := s.runClient("logs", ended[task], "--service", "db"); !strings.HasPrefix(log, want) {
			t.Errorf("the service of %s has the log %q, want %q at its start", task, log, want)
		}
	}
	assert.Equal(t, "what they said", []string{s.runClient("logs", "quotes"), s.runClient("watch", "build", "image")}, []string{"[$$ $(PATH)][$$ $(HOME)][]", "task\n"})
	for _, task := range s.tasks() {
		t.Log(task.Name, task.Machine, task.PeakMemoryBytes>>20, task.Detail)
	}
	proctest.Eventually(t, "no pod is left", func() bool { return len(s.Pods()) == 0 })
}
