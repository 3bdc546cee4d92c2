package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/scheduler/scheduler/internal/workers/process"
)

// Everything in this file runs in a container. Taking over in init lets any program that links this package be the
// first process there.
func init() {
	if len(os.Args) == 2 && os.Args[1] == supervisorArgument {
		supervise()
		os.Exit(0)
	}
}

func supervise() {
	var hello greeting
	hello.Network, _ = os.Readlink("/proc/self/ns/net") // Every engine mounts /proc.
	listener, err := prepareSupervisor()
	if err == nil {
		hello.RelayAddress = listener.Addr().String()
		go forwardToRelay(listener)
	} else {
		hello.Problem = err.Error()
	}
	if json.NewEncoder(os.Stdout).Encode(hello) == nil && err == nil {
		process.SuperviseContainer()
	}
}

// prepareSupervisor checks what an engine's own settings can spoil, and returns the listener for the relay.
func prepareSupervisor() (net.Listener, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the engine is set up to let containers see other processes than their own")
	}
	if kit, err := os.Stat(kitDir); err != nil || ownerOf(kit).user != os.Getuid() {
		return nil, errors.New("the engine is set up to map users, so that the task would not own its folder")
	}
	// The command has the same user. This keeps it from this process's memory, and from its pipes to the worker.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("shield the supervisor: %w", err)
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// forwardToRelay joins each connection to the relay's socket. The command thus needs no network but loopback, and can
// use any HTTP client.
func forwardToRelay(listener net.Listener) {
	for {
		task, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer task.Close()
			relay, err := net.Dial("unix", path.Join(kitDir, socketName))
			if err != nil {
				return
			}
			// The end of either direction, with or without an error, ends both.
			go func() {
				defer relay.Close()
				_, _ = io.Copy(relay, task)
			}()
			_, _ = io.Copy(task, relay)
		}()
	}
}
