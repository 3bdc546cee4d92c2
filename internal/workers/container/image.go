package container

import (
	"context"
	// The package that parses an image's name accepts only digests whose hash is linked into the program.
	_ "crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"

	"github.com/scheduler/scheduler/internal/base/retry"
)

// pullTimeout limits the pull of one image.
const pullTimeout = 30 * time.Minute

// ErrNoImage is wrapped by the errors that say that an image is not on this machine and could not be pulled.
var ErrNoImage = errors.New("cannot get the image")

var imageID = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Image is an image on this machine.
type Image struct {
	// ID is "sha256:" and a digest that covers the image's files and settings. It can be used as the image's name on a
	// machine that has the image, but cannot be pulled.
	ID string
	// Environment holds the variables that the image sets, as NAME=value.
	Environment []string
	// Architecture is the kind of CPU that the image is for, named as GOARCH does.
	Architecture string
}

// Variables returns the variables that the image sets, with the usual PATH if it sets none.
func (i Image) Variables() map[string]string {
	variables := map[string]string{"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	for _, variable := range i.Environment {
		if name, value, found := strings.Cut(variable, "="); found {
			variables[name] = value
		}
	}
	return variables
}

// Resolve returns the image that a name stands for on this machine, and pulls it if there is none. An image that is here
// already is never pulled again, so a tag keeps its meaning until somebody pulls or removes it.
func (e *Engine) Resolve(ctx context.Context, name string) (Image, error) {
	image, err := e.Find(ctx, name)
	if !errors.Is(err, ErrNoImage) || retry.IsPermanent(err) || imageID.MatchString(name) {
		return image, err
	}
	fullNames, err := e.fullNames(name)
	if err != nil {
		return Image{}, err
	}
	fullName := fullNames[len(fullNames)-1]
	pulling, cancel := context.WithTimeoutCause(ctx, pullTimeout, fmt.Errorf("the pull took more than %v", pullTimeout))
	defer cancel()
	if _, err := e.output(e.command(pulling, "pull", "--quiet", fullName)); err != nil {
		if pulling.Err() != nil {
			err = context.Cause(pulling)
		}
		return Image{}, fmt.Errorf("%w %q: %w", ErrNoImage, name, err)
	}
	return e.inspectImage(ctx, fullName)
}

// Find is like Resolve, but never pulls.
func (e *Engine) Find(ctx context.Context, name string) (image Image, _ error) {
	fullNames, err := e.fullNames(name)
	if err != nil {
		return Image{}, err
	}
	for _, fullName := range fullNames {
		image, err = e.inspectImage(ctx, fullName)
		if err == nil {
			return image, nil
		}
	}
	// The programs have no exit code that tells a missing image from another failure. A pull then shows which it was.
	return Image{}, fmt.Errorf("%w %q: %w", ErrNoImage, name, err)
}

// fullNames returns the names under which an image may be on this machine. The last is the one to pull.
//
// A name is never given to the program as it was written. Podman would read "oci-archive:/some/file" from this
// machine's disk, and would take any registry's "postgres" that it happens to have for Docker Hub's.
func (e *Engine) fullNames(name string) ([]string, error) {
	if imageID.MatchString(name) {
		return []string{name}, nil
	}
	parsed, err := reference.ParseDockerRef(name)
	if err != nil {
		return nil, retry.Permanent(fmt.Errorf("%w %q: %w", ErrNoImage, name, err))
	}
	const hub = "docker.io"
	if e.program == Podman && reference.Domain(parsed) == hub && !strings.Contains(name, hub+"/") {
		// This is the name that "podman build -t NAME" gives.
		return []string{"localhost/" + reference.FamiliarString(parsed), parsed.String()}, nil
	}
	return []string{parsed.String()}, nil
}

func (e *Engine) inspectImage(ctx context.Context, fullName string) (Image, error) {
	var found []struct {
		ID, Architecture string
		Config           struct{ Env []string }
	}
	if err := e.callForJSON(ctx, &found, "image", "inspect", fullName); err != nil {
		return Image{}, err
	}
	if len(found) != 1 {
		return Image{}, fmt.Errorf("%s has %d images named %q", e.program, len(found), fullName)
	}
	return Image{ID: "sha256:" + strings.TrimPrefix(found[0].ID, "sha256:"), Environment: found[0].Config.Env, Architecture: found[0].Architecture}, nil
}
