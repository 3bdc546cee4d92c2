package container_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/scheduler/scheduler/internal/base/retry"
	"github.com/scheduler/scheduler/internal/testing/podmantest"
	"github.com/scheduler/scheduler/internal/workers/container"
)

func TestResolve(t *testing.T) {
	t.Parallel()
	podman := podmantest.New(t)
	engine := podman.Engine(t)
	if got := podman.Run(t, "info", "--format", `{{(index .Registries "docker.io").Blocked}}`); got != "true" {
		t.Fatalf("a test could pull from Docker Hub: blocked is %q", got)
	}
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

// serveImage returns a registry on loopback that has one of Podman's images under every name.
func serveImage(t *testing.T, podman *podmantest.Podman, image string) *httptest.Server {
	dir := t.TempDir()
	podman.Run(t, "push", "--quiet", image, "dir:"+dir)
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch kind, name := path.Split(r.URL.Path); path.Base(kind) {
		case "manifests":
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			http.ServeFile(w, r, filepath.Join(dir, "manifest.json"))
		case "blobs":
			http.ServeFile(w, r, filepath.Join(dir, strings.TrimPrefix(name, "sha256:")))
		}
	}))
	t.Cleanup(registry.Close)
	podman.AllowRegistry(t, registry.Listener.Addr().String())
	return registry
}

func TestAnImageIsPulledOnlyIfItIsMissing(t *testing.T) {
	t.Parallel()
	podman := podmantest.New(t)
	engine := podman.Engine(t)
	id := podman.MakeImage(t, "localhost/pushed:1", map[string]string{"new": "file"})
	registry := serveImage(t, podman, id)
	podman.Run(t, "rmi", id)
	name := registry.Listener.Addr().String() + "/team/tools:1"
	if _, err := engine.Find(t.Context(), name); !errors.Is(err, container.ErrNoImage) {
		t.Errorf("before the pull: %v", err)
	}
	for _, when := range []string{"with the registry", "without it"} {
		if image, err := engine.Resolve(t.Context(), name); err != nil || image.ID != id {
			t.Errorf("%s: got %+v, %v; want %s", when, image, err, id)
		}
		registry.Close()
	}
	// Whoever can name an image must not be able to put it in the place of one of Docker Hub's.
	if image, err := engine.Find(t.Context(), "team/tools:1"); !errors.Is(err, container.ErrNoImage) {
		t.Errorf("another registry's image answers to a short name: %+v, %v", image, err)
	}
}
