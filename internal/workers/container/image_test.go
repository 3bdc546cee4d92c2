package container_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/workers/container"
)

func TestResolve(t *testing.T) {
	t.Parallel()
	podman := podmantest.New(t)
	engine := podman.Engine(t)
	id := podman.MakeImage(t, "localhost/tools:1", nil, "ENV A=b")
	for _, name := range []string{"localhost/tools:1", "tools:1", id} {
		image, err := engine.Resolve(t.Context(), name)
		if err != nil || image.ID != id || !slices.Contains(image.Environment, "A=b") {
			t.Errorf("%s is %+v, %v; want %s", name, image, err, id)
		}
	}
	if _, err := engine.Resolve(t.Context(), podmantest.MissingImage(t)); !errors.Is(err, container.ErrNoImage) || retry.IsPermanent(err) {
		t.Errorf("a pull from a closed port gave %v", err)
	}
	for _, name := range []string{"", "--help", "oci-archive:" + t.TempDir(), "two words"} {
		if _, err := engine.Resolve(t.Context(), name); !errors.Is(err, container.ErrNoImage) || !retry.IsPermanent(err) {
			t.Errorf("the name %q gave %v", name, err)
		}
	}
}
