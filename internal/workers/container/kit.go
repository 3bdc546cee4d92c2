package container

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The kit is a folder that every command's container has, read-only. These are the paths of its contents there.
const (
	kitDir = "/.scheduler"
	// BinDir is the folder of a container that has this program, named "scheduler".
	BinDir = kitDir + "/bin"
	// libDir has the loader and the libraries of a dynamically linked program, since an image may have others or none.
	libDir = kitDir + "/lib"
	// socketName is the socket in kitDir to which the container's relay address leads.
	socketName = "relay.sock"
)

// ownProgram works even after the program's file was replaced or deleted.
const ownProgram = "/proc/self/exe"

// writeKit copies this program into a folder, and returns the command that runs the copy in a container. A mount of the
// program's own file would not do, because an upgrade replaces that file while this process runs.
func writeKit(dir string) (argv []string, _ error) {
	onMachine := func(path string) string { return filepath.Join(dir, strings.TrimPrefix(path, kitDir)) }
	const command = BinDir + "/scheduler"
	loader, err := loaderOf(ownProgram)
	if err != nil {
		return nil, err
	}
	if loader == "" {
		return []string{command}, copyFile(ownProgram, onMachine(command))
	}
	libraries, err := loadedLibraries()
	if err != nil {
		return nil, err
	}
	libraries["loader"], libraries["scheduler"] = loader, ownProgram
	for name, path := range libraries {
		if err := copyFile(path, filepath.Join(onMachine(libDir), name)); err != nil {
			return nil, err
		}
	}
	argv = []string{libDir + "/loader", "--library-path", libDir, libDir + "/scheduler"}
	script := fmt.Sprintf("#!/bin/sh\nLD_PRELOAD= exec %s \"$@\"\n", strings.Join(argv, " "))
	return argv, writeProgram(onMachine(command), strings.NewReader(script))
}

// loaderOf returns the path of the dynamic loader that a program needs, or "" if it is linked statically.
func loaderOf(program string) (string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer file.Close()
	i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return "", nil
	}
	path, err := io.ReadAll(file.Progs[i].Open())
	return strings.TrimRight(string(path), "\x00"), err
}

// loadedLibraries returns the paths of this process's shared libraries, by the names under which a loader looks for them.
func loadedLibraries() (map[string]string, error) {
	maps, err := os.ReadFile("/proc/self/maps")
	libraries := map[string]string{}
	for line := range strings.Lines(string(maps)) {
		// A line has an address range, permissions, three more fields and a path.
		if _, path, found := strings.Cut(line, " /"); found && strings.Contains(strings.Fields(line)[1], "x") {
			// A library that was upgraded meanwhile has its successor at the same path.
			path = "/" + strings.TrimSuffix(strings.TrimSpace(path), " (deleted)")
			if name := libraryName(path); name != "" {
				libraries[name] = path
			}
		}
	}
	return libraries, err
}

// libraryName returns the name of a shared library, or "" for any other file.
func libraryName(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	names, _ := file.DynString(elf.DT_SONAME) // After an error there are none.
	return cmp.Or(names...)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return writeProgram(to, source)
}

func writeProgram(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
