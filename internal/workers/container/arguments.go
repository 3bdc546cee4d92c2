package container

import (
	"encoding/csv"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/scheduler/scheduler/types"
)

// The least limits that a container gets. The engines refuse less CPU, and the supervisor needs some of the memory.
const (
	minMilliCPU    = 10
	minMemoryBytes = 32 << 20
)

// createArgs returns the start of the call that creates any of the host's containers.
func (h *Host) createArgs(name string) []string {
	args := []string{
		"create", "--name", name, "--label", h.label, "--pull=never", "--no-healthcheck",
		// The output is read as it comes, and an engine's own log would keep it unmasked and without a limit.
		"--log-driver=none",
		"--security-opt=no-new-privileges",
	}
	if h.engine.program == Podman {
		// Podman would otherwise pass on this process's proxy variables, which can hold a password.
		return append(args, "--http-proxy=false", "--env-host=false")
	}
	// Docker would pass on the proxies from the user's settings, but only for the names that are not given.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY"} {
		args = append(args, "--env="+name+"=", "--env="+strings.ToLower(name)+"=")
	}
	return args
}

// taskArgs returns the call that creates the command's container, in which program is this program.
func (p *Pod) taskArgs(program []string) []string {
	args := append(p.host.createArgs(p.name), "--interactive", "--init=false", "--workdir=/",
		// SELinux would otherwise keep the container from its folders, and from the relay's socket.
		"--security-opt=label=disable",
		// These are for the supervisor only. The command gets the image's own values.
		"--env=GOMAXPROCS=1", "--env=LD_PRELOAD=",
		"--mount", mountOption(p.host.dir, kitDir, "readonly"))
	args = append(args, p.host.engine.userArgs()...)
	args = append(args, p.host.engine.limitArgs(p.spec.Resources)...)
	for _, folder := range p.spec.Folders {
		args = append(args, "--mount", mountOption(folder, folder))
	}
	for _, file := range p.spec.ReadOnlyFiles {
		args = append(args, "--mount", mountOption(file, file, "readonly"))
	}
	if p.spec.NoNetwork {
		args = append(args, "--network=none")
	}
	for _, service := range p.spec.Services {
		args = append(args, "--add-host", string(service.Name)+":127.0.0.1")
	}
	return slices.Concat(args, []string{"--entrypoint", program[0], "--", p.spec.Image.ID}, program[1:], []string{supervisorArgument})
}

// serviceArgs returns the call that creates a service's container.
func (p *Pod) serviceArgs(s *service) []string {
	args := append(p.host.createArgs(s.container), "--network=container:"+p.name, "--cap-drop=MKNOD", "--cap-drop=NET_RAW")
	if hosts := p.hostsFile(); hosts != "" {
		args = append(args, "--hostname", string(s.Name), "--mount", mountOption(hosts, "/etc/hosts", "readonly", "relabel=shared"))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Environment)) {
		args = append(args, "--env", name+"="+s.Environment[name])
	}
	return slices.Concat(args, []string{"--", s.Image}, s.Command)
}

// userArgs chooses the command's user so that its files belong to this process's user.
//
// Installing packages takes a root user who can give files to other users. The command is such a root user wherever
// Reclaim can take those files back.
func (e *Engine) userArgs() []string {
	switch {
	case os.Getuid() == 0, e.rootless && e.program == Podman:
		return []string{"--user=0:0", "--cap-drop=MKNOD", "--cap-drop=NET_RAW", "--cap-drop=SETFCAP"}
	case e.rootless:
		return []string{"--user=0:0", "--cap-drop=ALL"}
	}
	return []string{fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid()), "--cap-drop=ALL"}
}

func (e *Engine) limitArgs(resources types.Resources) (args []string) {
	if resources.MilliCPU > 0 && e.limitsCPU {
		// Docker refuses more cores than the machine has.
		milliCPU := min(max(resources.MilliCPU, minMilliCPU), int64(runtime.NumCPU())*1000)
		args = append(args, fmt.Sprintf("--cpus=%d.%03d", milliCPU/1000, milliCPU%1000))
	}
	if resources.MemoryBytes > 0 && e.limitsMemory {
		// The second limit is for memory and swap together, and so allows no swap.
		bytes := strconv.FormatInt(max(resources.MemoryBytes, minMemoryBytes), 10)
		args = append(args, "--memory="+bytes, "--memory-swap="+bytes)
	}
	return args
}

// mountOption returns the value of a --mount flag. Both programs read it as CSV, so a path may have a comma.
func mountOption(source, target string, options ...string) string {
	var line strings.Builder
	// A write to a builder never fails.
	_ = csv.NewWriter(&line).WriteAll([][]string{append([]string{"type=bind", "source=" + source, "target=" + target}, options...)})
	return strings.TrimSuffix(line.String(), "\n")
}

// startArgs returns the call that starts a container, and passes on its output until it ends.
func (e *Engine) startArgs(name string, flags ...string) []string {
	args := append([]string{"start", "--attach"}, flags...)
	if e.program == Podman {
		// Podman looks for the keys that detach a terminal even in input that is not from one.
		args = append(args, "--detach-keys=", "--sig-proxy=false")
	}
	return append(args, name)
}

// removalArgs returns the call that kills and removes containers with their volumes. Those that do not exist are skipped.
//
// Podman refuses to remove a command's container before its services, so a call for a whole pod has to be repeated. Its
// flag --depend would spare that, but can deadlock with a service that is just being started.
func (e *Engine) removalArgs(names ...string) []string {
	args := []string{"rm", "--force", "--volumes"}
	if e.program == Podman {
		args = append(args, "--time=0", "--ignore")
	}
	return append(args, names...)
}
