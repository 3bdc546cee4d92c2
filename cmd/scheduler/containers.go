package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/pflag"

	"github.com/scheduler/scheduler/internal/app/config"
	"github.com/scheduler/scheduler/internal/workers/container"
)

// containersFlag is the value of --containers. It is empty if the flag is not given.
type containersFlag container.Program

func (f *containersFlag) addTo(set *pflag.FlagSet) {
	set.Var(f, "containers", "run the images and services of tasks with this `program`: podman or docker")
}

func (f *containersFlag) String() string { return string(*f) }

func (f *containersFlag) Type() string { return "string" }

func (f *containersFlag) Set(text string) error {
	if program := container.Program(text); program != container.Podman && program != container.Docker {
		return errors.New("it must be podman or docker")
	}
	*f = containersFlag(text)
	return nil
}

// installedContainerProgram returns the program that --image uses if none is named. Podman comes first, because a
// "docker" beside it is often only a script that calls it.
func installedContainerProgram() (container.Program, error) {
	for _, program := range []container.Program{container.Podman, container.Docker} {
		if _, err := exec.LookPath(string(program)); err == nil {
			return program, nil
		}
	}
	return "", errors.New("--image needs podman or docker, and neither is installed")
}

// useImage makes an image the default of the embedded worker's pools, and has all their tasks run in containers.
//
// The pools get the image's ID, and not its name. So all commits are tested in the same image, and earlier results are
// discarded once a tag has moved.
func useImage(ctx context.Context, c *config.Config, name string) (err error) {
	if !c.HasEmbeddedWorker(c.Pools[0]) {
		return fmt.Errorf("--image is for tasks on this machine, and pool %q runs none here", c.Pools[0].Name)
	}
	if c.Worker.Containers == "" {
		c.Worker.Containers, err = installedContainerProgram()
		if err != nil {
			return err
		}
	}
	engine, err := container.Open(ctx, c.Worker.Containers)
	if err != nil {
		return err
	}
	image, err := engine.Find(ctx, name)
	if err != nil {
		fmt.Fprintf(os.Stderr, "Pulling %s.\n", name)
		image, err = engine.Resolve(ctx, name)
	}
	if err != nil {
		return err
	}
	for i, p := range c.Pools {
		if c.HasEmbeddedWorker(p) {
			c.Pools[i].Limits.Containers.Image = image.ID
			c.Pools[i].Limits.Containers.Required = true
		}
	}
	return nil
}
