package container

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

const (
	// supervisorArgument, as the only argument, makes this program the supervisor of a container.
	supervisorArgument = "scheduler-container-supervisor"
	// answerTimeout is how late a supervisor may be with the end of its command before it is given up.
	answerTimeout = 2 * time.Minute
	// exitTimeout is how long a call that follows a container may go on after that container has ended.
	exitTimeout = 10 * time.Second
)

// Spec describes the containers of one attempt.
type Spec struct {
	// Image is the image of the command's container.
	Image Image
	// Folders and ReadOnlyFiles are all that the command's container has of this machine. They have the same paths in
	// it, so that an absolute symlink means the same on both sides.
	Folders, ReadOnlyFiles []string
	// ScratchDir is a folder in which the pod may write a file of its own. No container may have it.
	ScratchDir string
	// Resources limits the command's container.
	Resources types.Resources
	// NoNetwork leaves the containers with only the loopback interface that they share.
	NoNetwork bool
	// Services have the IDs of their images in place of the names.
	Services []types.Service
	// ReadyTimeout is how long each service may take to become ready.
	ReadyTimeout time.Duration
	// Secrets are texts to mask in the services' logs.
	Secrets []string
}

// greeting is the line of JSON with which a container's supervisor says that it runs.
type greeting struct {
	// Problem, if set, says why no command can run in this container.
	Problem string
	// Network identifies the container's network namespace.
	Network string
	// RelayAddress is the address in the container that leads to the relay's socket.
	RelayAddress string
}

// Pod is the containers of one attempt. Call Start, then Run if that succeeds, and in any case Remove.
type Pod struct {
	// RelayAddress is set by Start. It is the TCP address at which the command reaches the host's listener.
	RelayAddress string

	host *Host
	spec Spec
	// name is that of the command's container.
	name     string
	services []*service
	// reaper is nil as long as no container may exist.
	reaper *reaper
	// client is the call that is attached to the command's container, or nil.
	client *client
	// input and output are this side of the supervisor's standard input and output.
	input, output *os.File
	// messages is what the client and the supervisor have printed to standard error.
	messages tail
}

// NewPod returns a pod that has no containers yet.
func (h *Host) NewPod(spec Spec) *Pod {
	p := &Pod{host: h, spec: spec, name: "scheduler-" + strings.ToLower(rand.Text())}
	for _, s := range spec.Services {
		p.services = append(p.services, &service{Service: s, container: p.name + "-" + string(s.Name)})
	}
	return p
}

// Start starts the containers, and waits until the services are ready.
func (p *Pod) Start(ctx context.Context) error {
	if err := p.startSupervisor(ctx); err != nil {
		return fmt.Errorf("start the task's container: %w", err)
	}
	if err := p.writeHostsFile(); err != nil {
		return fmt.Errorf("name the services' hosts: %w", err)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range p.services {
		group.Go(func() error { return p.startService(ctx, s) })
	}
	return group.Wait()
}

func (p *Pod) serviceContainers() (names []string) {
	for _, s := range p.services {
		names = append(names, s.container)
	}
	return names
}

// create runs a call that creates a container. Nothing cancels it, since a call that is killed can leave half a container.
func (p *Pod) create(args []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	command := p.host.engine.command(ctx, args...)
	command.Stdin = p.reaper.lifeline
	_, err := p.host.engine.output(command)
	return err
}

func (p *Pod) startSupervisor(ctx context.Context) error {
	program, err := p.host.ownProgram()
	if err != nil {
		return err
	}
	p.reaper, err = p.host.engine.startReaper(append(p.serviceContainers(), p.name))
	if err != nil {
		return err
	}
	if err := p.create(p.taskArgs(program)); err != nil {
		return err
	}
	if err := p.attach(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, p.disconnect)
	defer stop()
	// The supervisor sends nothing more until it has a command, so the buffer takes only this line.
	line, err := bufio.NewReader(p.output).ReadSlice('\n')
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var hello greeting
	if err != nil || json.Unmarshal(line, &hello) != nil {
		return p.clientFailure()
	}
	if own, _ := os.Readlink("/proc/self/ns/net"); hello.Network == own {
		return fmt.Errorf("%s is set up to give containers this machine's own network, in which a task is not kept apart", p.host.engine.program)
	}
	if hello.Problem != "" {
		return errors.New(hello.Problem)
	}
	p.RelayAddress = hello.RelayAddress
	return nil
}

// attach starts the command's container, with pipes to its supervisor.
func (p *Pod) attach() error {
	stdin, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	p.input = input
	output, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	p.output = output
	command := p.host.engine.command(context.Background(), p.host.engine.startArgs(p.name, "--interactive")...)
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, &p.messages
	p.client, err = startClient(command)
	return err
}

// disconnect ends any wait for the supervisor. It may be called more than once.
func (p *Pod) disconnect() {
	// Closing a file that is closed, or was never opened, does nothing.
	_ = p.input.Close()
	_ = p.output.Close()
}

// clientFailure returns the error for a supervisor that has stopped answering.
func (p *Pod) clientFailure() error {
	p.disconnect()
	p.client.stop(exitTimeout)
	return p.host.engine.failure(p.client.command, errors.New(p.client.command.ProcessState.String()), &p.messages)
}

// Run runs a command in the pod until it and every process that it started are gone. The end of ctx stops it. An error
// means that the container has ended under the command, and the outcome is unknown.
func (p *Pod) Run(ctx context.Context, c process.Command) (process.Exit, error) {
	c.Memory = process.Memory{Kind: process.Container}
	if !p.host.engine.limitsMemory {
		c.Memory.Kind = process.Watching
	}
	// The supervisor keeps the time limits. These two are for one that its image has tampered with, or that is stuck.
	if c.Timeout > 0 {
		timer := time.AfterFunc(c.Timeout+c.Grace+answerTimeout, p.disconnect)
		defer timer.Stop()
	}
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(c.Grace+answerTimeout, p.disconnect) })
	defer stop()
	began := time.Now()
	exit, err := process.Remote{Input: p.input, Output: p.output}.Run(ctx, c)
	if err == nil {
		return exit, nil
	}
	ran := time.Since(began)
	failure := p.clientFailure()
	// When memory runs out, the kernel may choose the supervisor.
	if state, err := p.host.engine.stateOf(ctx, p.name); err == nil && state.OOMKilled {
		const killed = 128 + 9
		return process.Exit{Code: killed, Time: ran, OutOfMemory: "the kernel killed its container for want of memory"}, nil
	}
	return process.Exit{}, fmt.Errorf("the task's container ended under it: %w", failure)
}

// Remove kills and removes the containers. After an error, they may still run.
func (p *Pod) Remove() error {
	if p.reaper == nil {
		return nil
	}
	err := errors.Join(p.host.engine.remove(p.serviceContainers()...), p.host.engine.remove(p.name))
	p.disconnect()
	p.client.stop(0)
	for _, s := range p.services {
		// The client may still have the end of the service's log.
		s.client.stop(exitTimeout)
	}
	if err != nil {
		p.reaper.release()
		return fmt.Errorf("remove the task's containers: %w", err)
	}
	p.reaper.dismiss()
	return nil
}

// remove kills and removes containers. It tries twice, since one may be in the middle of starting or ending.
func (e *Engine) remove(names ...string) error {
	if len(names) == 0 {
		return nil
	}
	_, err := e.call(context.Background(), e.removalArgs(names...)...)
	if err != nil {
		_, err = e.call(context.Background(), e.removalArgs(names...)...)
	}
	return err
}

// state is the part of an engine's record of a container that says whether it runs, and how it has ended.
type state struct {
	Running, OOMKilled bool
	ExitCode           int
}

func (e *Engine) stateOf(ctx context.Context, name string) (s state, err error) {
	err = e.callForJSON(ctx, &s, "container", "inspect", "--format", "{{json .State}}", name)
	return s, err
}

// client is a call of the program that lasts as long as a container runs.
type client struct {
	command *exec.Cmd
	// ended is closed when the call has ended, and all its output is written.
	ended chan struct{}
}

func startClient(command *exec.Cmd) (*client, error) {
	if err := command.Start(); err != nil {
		return nil, err
	}
	c := &client{command: command, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		_ = command.Wait() // The outcome is in the command's ProcessState.
	}()
	return c, nil
}

// stop waits for the call to end, and kills it if that takes too long. The client may be nil.
func (c *client) stop(patience time.Duration) {
	if c == nil {
		return
	}
	select {
	case <-c.ended:
	case <-time.After(patience):
		_ = c.command.Process.Kill() // The process may have just ended.
		<-c.ended
	}
}
