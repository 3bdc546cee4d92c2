// Package podmantest gives a test a real Podman with a storage and settings of its own, and a small image. It changes
// nothing in the user's home folder, and sets up no bridge on the machine.
package podmantest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/core/spec/shell"
	"github.com/scheduler/scheduler/internal/testing/assert"
	"github.com/scheduler/scheduler/internal/workers/container"
)

// Image is the name of the image that every Podman starts with. It has busybox's commands in /bin.
const Image = "localhost/busybox:test"

// registriesFile adds to the installed list of registries, since conda-forge's build lets nothing replace that list.
const registriesFile = "home/.config/containers/registries.conf.d/test.conf"

// blockedRegistries keeps a mistake in a test from reaching another host, or a server that is not the test's own.
const blockedRegistries = `unqualified-search-registries = []
[[registry]]
location = "docker.io"
blocked = true
[[registry]]
location = "localhost"
blocked = true
`

// Podman is a private installation of Podman.
type Podman struct {
	// Program is a script named "podman" that runs the real one with the private settings.
	Program string
	// dir holds the script, the settings and the storage.
	dir string
	// busybox is the path of a statically linked busybox.
	busybox string
}

// New sets up a Podman that has Image, or skips the test. When the test ends, it fails if a container is left.
// It does not change this process's environment, so the test may be parallel.
func New(t testing.TB) *Podman {
	t.Helper()
	installed, err := exec.LookPath("podman")
	busybox, busyboxErr := exec.LookPath("busybox")
	if err != nil || busyboxErr != nil || os.Getuid() != 0 {
		t.Skip("no Podman here: it takes podman, a static busybox, and root")
	}
	// Podman limits the length of its folders' paths, so t.TempDir will not do.
	dir := assert.Must(os.MkdirTemp("", "podman"))
	p := &Podman{Program: filepath.Join(dir, "bin", "podman"), dir: dir, busybox: busybox}
	p.install(t, assert.Must(filepath.EvalSymlinks(installed)))
	t.Cleanup(func() {
		p.CheckNothingLeft(t)
		p.Run(t, "rm", "--all", "--force", "--time=0")
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	p.MakeImage(t, Image, nil)
	return p
}

// install writes the settings, and the script that selects them.
func (p *Podman) install(t testing.TB, installed string) {
	// conda-forge's package keeps the programs that Podman needs beside it.
	prefix := filepath.Dir(filepath.Dir(installed))
	writeFiles(t, p.dir, map[string]string{
		"containers.conf": fmt.Sprintf(`[containers]
netns = "slirp4netns"
default_ulimits = []
[engine]
runtime = "runc"
helper_binaries_dir = ["%[1]s/bin", "%[1]s/lib/podman", "%[1]s/libexec/podman"]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
retry = 0
tmp_dir = "%[2]s/tmp"
[network]
network_config_dir = "%[2]s/networks"
`, prefix, p.dir),
		"storage.conf": fmt.Sprintf(`[storage]
driver = "overlay"
graphroot = "%[1]s/storage"
runroot = "%[1]s/run"
[storage.options.overlay]
skip_mount_home = "true"
`, p.dir),
		registriesFile:                        blockedRegistries,
		"override.conf":                       "",
		"home/.config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
		"bin/podman": fmt.Sprintf(`#!/bin/sh
dir=%s
export HOME="$dir/home" PATH=%s:"$PATH" PODMAN_IGNORE_CGROUPSV1_WARNING=1
export CONTAINERS_CONF="$dir/containers.conf" CONTAINERS_STORAGE_CONF="$dir/storage.conf"
export CONTAINERS_CONF_OVERRIDE="$dir/override.conf"
exec %s "$@"
`, shell.Quote(p.dir), shell.Quote(filepath.Dir(installed)), shell.Quote(installed)),
	})
}

// writeFiles writes executable files, which are given by their paths below dir.
func writeFiles(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		// If this process wrote the file, a fork in a parallel test could hold it open, and so keep it from running.
		write := exec.Command("sh", "-c", `cat >"$0" && chmod 755 "$0"`, path)
		write.Stdin = strings.NewReader(content)
		if output, err := write.CombinedOutput(); err != nil {
			t.Fatalf("write %s: %v\n%s", path, err, output)
		}
	}
}

// Configure overrides settings in the table "containers" of containers.conf, and undoes any earlier call.
func (p *Podman) Configure(t testing.TB, lines ...string) {
	t.Helper()
	writeFiles(t, p.dir, map[string]string{"override.conf": "[containers]\n" + strings.Join(lines, "\n")})
}

// AllowRegistry lets Podman use plain HTTP for a registry, which is given as HOST:PORT, and undoes any earlier call.
func (p *Podman) AllowRegistry(t testing.TB, address string) {
	t.Helper()
	writeFiles(t, p.dir, map[string]string{registriesFile: fmt.Sprintf("%s[[registry]]\nlocation = %q\ninsecure = true\n", blockedRegistries, address)})
}

// Env returns the variables, as NAME=value, with which another process finds this Podman in its PATH.
func (p *Podman) Env() []string { return []string{"PATH=" + p.searchPath()} }

// Setenv makes this process, and those that it starts, find this Podman. The test cannot be parallel.
func (p *Podman) Setenv(t testing.TB) { t.Setenv("PATH", p.searchPath()) }

func (p *Podman) searchPath() string { return filepath.Dir(p.Program) + ":" + os.Getenv("PATH") }

// Engine opens this Podman for a worker.
func (p *Podman) Engine(t testing.TB) *container.Engine {
	t.Helper()
	engine, err := container.OpenFile(context.Background(), container.Podman, p.Program)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

// Run runs a Podman command that must succeed, and returns its standard output without the last newline.
func (p *Podman) Run(t testing.TB, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command(p.Program, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("podman %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// MakeImage makes or replaces an image, and returns its ID. Its name should begin with "localhost/". It has what Image has,
// and the given files, which are executable. Each change is a line of a Dockerfile, such as "ENV A=b" or "USER 1000".
func (p *Podman) MakeImage(t testing.TB, name string, files map[string]string, changes ...string) string {
	t.Helper()
	root := assert.Must(os.MkdirTemp(p.dir, "image"))
	const pack = `cd "$0" && mkdir -p bin etc tmp && chmod 755 . && chmod 1777 tmp && cp "$1" bin/busybox &&
		bin/busybox --install bin && tar -cf "$0.tar" .`
	writeFiles(t, root, files)
	if output, err := exec.Command("sh", "-c", pack, root, p.busybox).CombinedOutput(); err != nil {
		t.Fatalf("pack the image: %v\n%s", err, output)
	}
	args := []string{"import", "--quiet"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	return p.Run(t, append(args, root+".tar", name)...)
}

// MissingImage returns the name of an image whose pull fails, because its registry is a closed port on loopback.
func MissingImage(t testing.TB) string {
	t.Helper()
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String() + "/missing:1"
}

// Containers returns the names of all containers, whether they run or not.
func (p *Podman) Containers(t testing.TB) []string {
	t.Helper()
	return strings.Fields(p.Run(t, "ps", "--all", "--external", "--format", "{{.Names}}"))
}

// CheckNothingLeft fails the test if there is a container or a volume.
func (p *Podman) CheckNothingLeft(t testing.TB) {
	t.Helper()
	if left := append(p.Containers(t), strings.Fields(p.Run(t, "volume", "ls", "--quiet"))...); len(left) > 0 {
		t.Errorf("these containers or volumes are left: %q", left)
	}
}
