package container

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"
)

// ownerLabel is the label of a container that says which worker has made it.
const ownerLabel = "scheduler.worker"

// Host runs the containers of one worker. It is safe for concurrent use.
type Host struct {
	engine *Engine
	// dir is where the kit is on this machine.
	dir string
	// label is ownerLabel with this worker's value.
	label string

	// mutex guards program.
	mutex sync.Mutex
	// program is the command that runs this program in a container. It is nil until the kit has been written.
	program []string
}

// NewHost returns a host that keeps its files in a folder of its own, which must be an absolute path. It removes the
// containers that an earlier host with that folder has left, and says how many there were.
func (e *Engine) NewHost(ctx context.Context, dir string) (_ *Host, strays int, _ error) {
	h := &Host{engine: e, dir: dir, label: fmt.Sprintf("%s=%.16x", ownerLabel, sha256.Sum256([]byte(dir)))}
	strays, err := h.removeStrays(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("remove the containers of an earlier worker: %w", err)
	}
	if err := os.RemoveAll(dir); err != nil {
		return nil, 0, err
	}
	return h, strays, os.MkdirAll(dir, 0o700)
}

// removeStrays tries more than once, because the earlier worker's reapers may be removing the same containers.
func (h *Host) removeStrays(ctx context.Context) (count int, _ error) {
	const maxTries = 5
	for try := 1; ; try++ {
		list, err := h.engine.call(ctx, "ps", "--all", "--quiet", "--filter", "label="+h.label)
		if err != nil || list == "" {
			return count, err
		}
		ids := strings.Fields(list)
		count = max(count, len(ids))
		err = h.engine.remove(ids...)
		if err == nil || try == maxTries {
			return count, err
		}
		time.Sleep(time.Second)
	}
}

// Listen returns the listener to which the RelayAddress of each of the host's pods leads. Call it only once.
func (h *Host) Listen() (net.Listener, error) {
	dir, err := os.Open(h.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// A socket's path may have only 107 bytes, which the folder's real path can exceed.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)})
	if err != nil {
		return nil, err
	}
	// By then the descriptor's number stands for another file.
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// ownProgram writes the kit if that has not been done, and returns the command that runs this program in a container.
func (h *Host) ownProgram() ([]string, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.program == nil {
		program, err := writeKit(h.dir)
		if err != nil {
			return nil, fmt.Errorf("copy this program for containers: %w", err)
		}
		h.program = program
	}
	return h.program, nil
}
