// Package container runs a task's command in a container, with its services beside it. It drives the Podman or Docker
// program, and links neither's libraries.
//
// The engine never runs the command itself. The container's first process is a copy of this program (kit.go,
// supervisor_linux.go), which gets the command and its environment on its standard input, and supervises it as package
// process does on the machine. So a secret is in no argument list and in no record of the engine, a task's variables
// cannot affect the engine's program, and an exit code of the command cannot be mistaken for one of the engine.
//
// The containers of one attempt are a Pod. They share the network namespace of the command's container.
package container

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// Program is the name of a container engine's command.
type Program string

// The programs that can run containers.
const (
	Podman Program = "podman"
	Docker Program = "docker"
)

// callTimeout limits a call of the program that neither pulls an image nor waits for a container to end.
const callTimeout = 5 * time.Minute

// Engine is a container engine on this machine that is known to answer. It is safe for concurrent use.
type Engine struct {
	program Program
	// path is the program's file.
	path string
	// rootless is set if the engine maps a container's root user to this process's user.
	rootless bool
	// limitsCPU and limitsMemory are set if the engine has the cgroup controller for that limit.
	limitsCPU, limitsMemory bool
}

// Open finds a program in PATH, and checks that it works. The program always runs with this process's own environment.
func Open(ctx context.Context, program Program) (*Engine, error) {
	return OpenFile(ctx, program, string(program))
}

// OpenFile is like Open, but is told which file the program is.
func OpenFile(ctx context.Context, program Program, file string) (*Engine, error) {
	if program != Podman && program != Docker {
		return nil, fmt.Errorf("%q is not a container program: use %s or %s", program, Podman, Docker)
	}
	if runtime.GOOS != "linux" {
		return nil, errors.New("only a worker on Linux can run tasks in containers")
	}
	path, err := exec.LookPath(file)
	if err != nil {
		return nil, fmt.Errorf("containers need %s to be installed: %w", program, err)
	}
	e := &Engine{program: program, path: path}
	// Podman gives Host, and Docker the other fields.
	var info struct {
		Host struct {
			Security          struct{ Rootless bool }
			CgroupControllers []string
		}
		SecurityOptions, ServerErrors []string
		CPUCfsQuota, MemoryLimit      bool
	}
	if err := e.callForJSON(ctx, &info, "info", "--format", "{{json .}}"); err != nil {
		return nil, fmt.Errorf("%s does not work for this user: %w", program, err)
	}
	if len(info.ServerErrors) > 0 {
		return nil, fmt.Errorf("%s does not work for this user: %s", program, info.ServerErrors[0])
	}
	e.rootless = info.Host.Security.Rootless || slices.Contains(info.SecurityOptions, "name=rootless")
	e.limitsCPU = info.CPUCfsQuota || slices.Contains(info.Host.CgroupControllers, "cpu")
	e.limitsMemory = info.MemoryLimit || slices.Contains(info.Host.CgroupControllers, "memory")
	return e, nil
}

// Program returns the program that the engine was opened with.
func (e *Engine) Program() Program { return e.program }

// command returns a call of the program. Nothing of a task is ever in its environment or is its folder.
func (e *Engine) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, e.path, args...)
	command.Dir = "/"
	command.SysProcAttr = detached()
	command.Env = append(os.Environ(), "PODMAN_IGNORE_CGROUPSV1_WARNING=1")
	// A process that the program leaves behind must not hold up the call by keeping its output open.
	command.WaitDelay = time.Second
	return command
}

// call runs the program, and returns its standard output.
func (e *Engine) call(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return e.output(e.command(ctx, args...))
}

func (e *Engine) callForJSON(ctx context.Context, into any, args ...string) error {
	output, err := e.call(ctx, args...)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(output), into); err != nil {
		return fmt.Errorf("read the answer of %s %s: %w", e.program, args[0], err)
	}
	return nil
}

// output runs a call of the program. Its error has the last lines that the program printed to standard error.
func (e *Engine) output(command *exec.Cmd) (string, error) {
	var stdout bytes.Buffer
	var stderr tail
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", e.failure(command, err, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

func (e *Engine) failure(command *exec.Cmd, err error, stderr *tail) error {
	if said := stderr.lastLines(); said != "" {
		return fmt.Errorf("%s %s: %s", e.program, command.Args[1], said)
	}
	return fmt.Errorf("%s %s: %w", e.program, command.Args[1], err)
}
