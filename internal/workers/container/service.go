package container

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/scheduler/scheduler/internal/workers/process"
	"github.com/scheduler/scheduler/types"
)

const (
	// maxServiceLogBytes is where the log of a service is cut. Its end is kept too.
	maxServiceLogBytes = 1 << 20
	// The pause between two tries of a service's readiness command doubles from the first of these to the second.
	firstReadyPause = 100 * time.Millisecond
	maxReadyPause   = time.Second
)

// service is one service of a pod.
type service struct {
	types.Service
	// container is the name of the service's container.
	container string
	// client is nil until the container is started. It writes to filter, which writes to log and lastOutput.
	client     *client
	filter     *process.LogFilter
	log        bytes.Buffer
	lastOutput tail
}

// hostsFile returns the path of the file that the services get as /etc/hosts, or "" if they need none. They usually share
// that of the command's container, but Podman does not share the file of a container that has no network.
func (p *Pod) hostsFile() string {
	if p.host.engine.program != Podman || !p.spec.NoNetwork || len(p.services) == 0 {
		return ""
	}
	return filepath.Join(p.spec.ScratchDir, "hosts")
}

func (p *Pod) writeHostsFile() error {
	path := p.hostsFile()
	if path == "" {
		return nil
	}
	hosts := "127.0.0.1 localhost\n::1 localhost\n"
	for _, s := range p.services {
		// Many servers look up their own host name, which serviceArgs sets to the service's name.
		hosts += "127.0.0.1 " + string(s.Name) + "\n"
	}
	// A service's user must be able to read the file, whatever the umask.
	return cmp.Or(os.WriteFile(path, []byte(hosts), 0o644), os.Chmod(path, 0o644))
}

// startService starts a service, and waits until it is ready.
func (p *Pod) startService(ctx context.Context, s *service) error {
	err := p.create(p.serviceArgs(s))
	if err == nil {
		s.filter = process.NewLogFilter(&s.log, &s.lastOutput, maxServiceLogBytes, p.spec.Secrets)
		command := p.host.engine.command(context.Background(), p.host.engine.startArgs(s.container)...)
		command.Stdout, command.Stderr = s.filter, s.filter
		s.client, err = startClient(command)
	}
	if err != nil {
		return fmt.Errorf("the service %s cannot be started: %w", s.Name, err)
	}
	return p.awaitReady(ctx, s)
}

func (p *Pod) awaitReady(ctx context.Context, s *service) error {
	ctx, cancel := context.WithTimeout(ctx, p.spec.ReadyTimeout)
	defer cancel()
	// answer is what the last readiness command that ran to its end has printed.
	var answer string
	for pause := firstReadyPause; ; pause = min(2*pause, maxReadyPause) {
		select {
		case <-s.client.ended:
			return fmt.Errorf("the service %s exited with code %d before it was ready%s", s.Name, s.client.command.ProcessState.ExitCode(), s.lastWords())
		case <-ctx.Done():
			return fmt.Errorf("the service %s was not ready after %v%s%s", s.Name, p.spec.ReadyTimeout, quote("its readiness command printed", answer), s.lastWords())
		case <-time.After(pause):
		}
		ready, printed := p.isReady(ctx, s)
		if ready {
			return nil
		}
		if ctx.Err() == nil {
			answer = printed
		}
	}
}

// isReady checks a service once. It also returns the first lines that the check has printed.
func (p *Pod) isReady(ctx context.Context, s *service) (bool, string) {
	if len(s.Ready) == 0 {
		state, err := p.host.engine.stateOf(ctx, s.container)
		return err == nil && state.Running, ""
	}
	// A program that is called wrongly says why at the start, before its usage.
	var printed bytes.Buffer
	filter := process.NewLogFilter(&printed, io.Discard, maxServiceLogBytes, p.spec.Secrets)
	command := p.host.engine.command(ctx, append([]string{"exec", s.container}, s.Ready...)...)
	command.Stdout, command.Stderr = filter, filter
	err := command.Run()
	_ = filter.Close() // A write to memory never fails.
	lines := linesOf(printed.Bytes()[:min(printed.Len(), maxQuotedBytes)])
	return err == nil, strings.Join(lines[:min(len(lines), maxQuotedLines)], " | ")
}

func (s *service) lastWords() string { return quote("its log ends with", s.lastOutput.lastLines()) }

// quote returns a clause for the end of an error, or "" if there is no text to quote.
func quote(introduction, text string) string {
	if text == "" {
		return ""
	}
	return "; " + introduction + ": " + text
}

// CheckServices returns an error if a service has ended, or if the engine cannot tell. Call it before Remove.
func (p *Pod) CheckServices(ctx context.Context) error {
	for _, s := range p.services {
		// The engine is asked, because the client learns of the end later than the command may have.
		state, err := p.host.engine.stateOf(ctx, s.container)
		if err != nil {
			return fmt.Errorf("the service %s cannot be found: %w", s.Name, err)
		}
		if !state.Running {
			s.client.stop(exitTimeout)
			return fmt.Errorf("the service %s exited with code %d while the task ran%s", s.Name, state.ExitCode, s.lastWords())
		}
	}
	return nil
}

// ServiceLogs returns the log of each service that was started, with the secrets masked. Call it once, after Remove.
func (p *Pod) ServiceLogs() map[types.ServiceName][]byte {
	logs := map[types.ServiceName][]byte{}
	for _, s := range p.services {
		if s.client != nil {
			_ = s.filter.Close() // A write to memory never fails.
			logs[s.Name] = s.log.Bytes()
		}
	}
	return logs
}
